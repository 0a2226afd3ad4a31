"""What a sweep trains: trials -> groups that train as members -> each trial's merit -> a ranking."""
