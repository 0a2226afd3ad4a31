"""Until `lifecycle` imports it from `records`."""

from mlpcls.runs.records import read_summary

__all__ = ["read_summary"]
