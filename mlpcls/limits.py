"""Sizes past which input is refused. docs/limits.md states them."""

from mlpcls import memory
from mlpcls.errors import InputError

CONFIG_BYTES = 100_000
CONFIG_DEPTH = 8
CONFIG_VALUES = 50_000  # with YAML aliases expanded
ROWS = 20_000_000  # to train on; predict has no limit on rows
COLUMNS = 20_000
CELL_CHARACTERS = 100_000
LINE_CHARACTERS = 10_000_000
UNPACKED_BYTES = 2_000_000_000  # of a gzip or Excel file
SHEET_CELLS = 60_000_000
CLASSES = 1_000
LAYERS = 200
PARAMETERS = 500_000_000  # over all members
EPOCHS = 1_000_000
FOLDS = 256
RECIPES = 100
TRIALS = 10_000


def require_at_most(value: int, limit: int, what: str) -> None:
    if value > limit:
        raise InputError(f"{what}: {value:,} is past the limit of {limit:,}.")


def require_memory(n_bytes: int, what: str) -> None:
    """Refuse before allocating: the system would otherwise swap or kill the process."""
    free = memory.free_bytes()
    if n_bytes > free:
        raise InputError(f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free.")
