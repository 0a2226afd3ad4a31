"""Tools for courses: a traced step, the gradient check, and files to start from."""
