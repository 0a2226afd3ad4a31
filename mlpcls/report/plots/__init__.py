"""One file for each family of figures, and the data that they are drawn from."""
