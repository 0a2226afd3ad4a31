"""How a command ends: a message and an exit status for each kind of failure."""

import contextlib
import re
import sys
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import NamedTuple

import typer

from mlpcls.errors import InputError, TrainingError, is_out_of_memory
from mlpcls.messages import printable
from mlpcls.notes import notes

FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130  # what shells report after Ctrl-C

GPU_LIBRARY = re.compile(r"CUDA|CUBLAS|CUDNN")
GPU_FAULT = re.compile(r"CUDA (driver )?error|cuDNN error|CUBLAS_STATUS")
BAD_PATH_ERRORS = (PermissionError, FileNotFoundError, IsADirectoryError, NotADirectoryError)


class Failure(NamedTuple):
    """The exit status of a command that failed, and what to tell the user."""

    status: int
    message: str


@contextlib.contextmanager
def reported(quiet: bool = False, source: str | None = None) -> Iterator[None]:
    """Print a command's notes, and turn its expected errors into a message and an exit status.

    `source` is the config or table that the command was given. A bug keeps its traceback.
    """
    try:
        with notes(quiet):
            yield
        sys.stdout.flush()
    except (KeyboardInterrupt, Exception) as error:
        failure = _as_failure(error)
        if failure is None:
            raise
        lines = [_headline(failure, source), *getattr(error, "__notes__", [])]
        print(printable("\n".join(lines)), file=sys.stderr)
        raise typer.Exit(failure.status) from None


def _headline(failure: Failure, source: str | None) -> str:
    """Return the line to print for a failure, which names `source` if the input is at fault."""
    if failure.status == INTERRUPTED:
        return failure.message
    # The code that finds a fault in the data often doesn't know which file that came from.
    if failure.status == BAD_INPUT and source and Path(source).name not in failure.message:
        return f"Error: {source}: {failure.message}"
    return f"Error: {failure.message}"


def _as_failure(error: BaseException) -> Failure | None:
    """Return the exit status and the message for an exception, or None if it is a bug."""
    if isinstance(error, KeyboardInterrupt):
        return Failure(INTERRUPTED, "Interrupted.")
    if isinstance(error, InputError):
        return Failure(BAD_INPUT, str(error))
    if isinstance(error, TrainingError):
        return Failure(FAILED, str(error))
    if isinstance(error, BrokenExecutor):
        return Failure(
            FAILED,
            "The second process of mlpcls, which loads data sets and draws figures, "
            "was ended from outside.",
        )
    if is_out_of_memory(error):
        where = " on the GPU" if GPU_LIBRARY.search(str(error)) else ""
        advice = "Try a smaller batch_size or hidden_size, or fewer folds."
        return Failure(FAILED, f"Out of memory{where}. {advice}")
    if isinstance(error, OSError):
        return _system_failure(error)
    if isinstance(error, RuntimeError) and GPU_FAULT.search(str(error)):
        first_line = str(error).strip().splitlines()[0]
        advice = (
            "To train, try --device cpu. Any command leaves it alone under CUDA_VISIBLE_DEVICES=-1."
        )
        return Failure(FAILED, f"The GPU failed ({first_line}). {advice}")
    return None


def _system_failure(error: OSError) -> Failure:
    """Return the failure for an error of the operating system. A bad path counts as bad input."""
    status = BAD_INPUT if isinstance(error, BAD_PATH_ERRORS) else FAILED
    reason = error.strerror or error
    if error.filename:
        return Failure(status, f"{reason}: {error.filename}")
    return Failure(status, f"{reason}.")
