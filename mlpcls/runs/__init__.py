"""The run folder: what is stored while a run trains, what it writes when done, and reading both back."""
