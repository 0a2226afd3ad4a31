"""Train, explain and ship an MLP classifier from a YAML file or a table."""

__version__ = "0.1.0"
