"""From a file or a built-in data set to the network's inputs: table, splits, encoded rows."""
