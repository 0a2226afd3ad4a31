"""`mlpcls compare`: runs side by side, on their own rows or on a new table."""

from mlpcls.commands.compare.command import compare

__all__ = ["compare"]
