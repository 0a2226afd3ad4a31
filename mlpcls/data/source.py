"""`start_loading` has moved to load.py."""

from mlpcls.data.load import start_loading

__all__ = ["start_loading"]
