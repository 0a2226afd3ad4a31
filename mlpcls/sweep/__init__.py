"""Sweeps: a grid of variants, trained as trials and ranked. Start reading at `run.py`."""
