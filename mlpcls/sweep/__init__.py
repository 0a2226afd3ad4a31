"""Sweeps: a grid of variants, trained as trials and ranked. `run` is the way in."""
