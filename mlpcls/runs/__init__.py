"""The run folder: what a run stores while it trains and when it is done, and reading that back."""
