"""The settings of a run: their schema, and how they come from YAML files and arguments."""
