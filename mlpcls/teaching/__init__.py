"""Tools for courses: a traced step, the gradient check, layers written by hand, and files to start from."""
