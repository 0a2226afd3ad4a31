"""The two ways a command fails."""

import errno
import re

OUT_OF_MEMORY = re.compile(
    r"out of memory|(can't|cannot) allocate memory|not enough memory|_ALLOC_FAILED|bad_alloc"
)


class InputError(ValueError):
    """A file, key or argument is at fault: exit status 2."""


class TrainingError(RuntimeError):
    """The input was fine, but training failed: exit status 1."""


def is_out_of_memory(error: BaseException) -> bool:
    """Whether memory ran out. PyTorch raises a RuntimeError for that, as for much else."""
    if isinstance(error, RuntimeError):
        return OUT_OF_MEMORY.search(str(error)) is not None
    return isinstance(error, MemoryError) or (
        isinstance(error, OSError) and error.errno == errno.ENOMEM
    )
