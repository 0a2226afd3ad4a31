"""`mlpcls sweep`: a grid of variants -> groups that train as members -> trials -> a ranking."""
