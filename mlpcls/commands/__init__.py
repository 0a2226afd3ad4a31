"""One module for each command, and the terminal that they print to."""
