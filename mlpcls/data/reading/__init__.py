"""From a file's bytes to rows, from rows to named columns, and from text to values."""
