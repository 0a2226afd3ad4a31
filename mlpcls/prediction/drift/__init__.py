"""Data drift: notes on new rows that are unlike training's.

Each check allows for the sampling noise of both the training rows and the new ones.
"""
