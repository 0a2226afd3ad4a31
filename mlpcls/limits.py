"""The largest inputs that are accepted. docs/limits.md states each of these limits."""

from mlpcls.errors import InputError

CONFIG_BYTES = 100_000
CONFIG_DEPTH = 8
CONFIG_VALUES = 50_000  # with YAML aliases expanded
ROWS = 20_000_000  # to train on; predict has no limit on rows
COLUMNS = 100_000
CELL_CHARACTERS = 100_000
LINE_CHARACTERS = 10_000_000
UNPACKED_BYTES = 2_000_000_000  # of a gzip or Excel file
SHEET_CELLS = 60_000_000
FILES = 200_000  # in a folder
IMAGE_PIXELS = 64_000_000
VECTOR_WIDTH = 100_000
CLASSES = 1_000
LAYERS = 200
PARAMETERS = 500_000_000  # over all members
EPOCHS = 1_000_000
FOLDS = 256
RECIPES = 100
TRIALS = 10_000


def require_at_most(value: int, limit: int, what: str) -> None:
    """Raise an InputError if `value` is above `limit`. `what` says what was counted."""
    if value > limit:
        raise InputError(f"{what}: {value:,} is past the limit of {limit:,}.")
