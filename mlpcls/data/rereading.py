"""`reread` has moved to load.py."""

from mlpcls.data.load import reread

__all__ = ["reread"]
