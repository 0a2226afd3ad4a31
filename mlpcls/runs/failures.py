"""`error.txt`, in which a run that nobody watched says why it didn't finish."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from mlpcls import files
from mlpcls.runs import folders

ERROR = "error.txt"


@contextlib.contextmanager
def recording_failure(folder: Path | None) -> Iterator[None]:
    """Record an error of the block in the run's folder, and raise it again."""
    if folder is not None:  # so that even a process that is killed leaves a folder to be listed
        folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except Exception as error:
        record_failure(folder, str(error) or type(error).__name__)
        raise


def record_failure(folder: Path | None, message: str) -> None:
    """Write the message into the run's folder, unless the run has finished in spite of it."""
    if folder is None or (folder / folders.METRICS).exists():
        return
    with contextlib.suppress(OSError):  # which would hide the failure itself
        folder.mkdir(parents=True, exist_ok=True)
        files.write_bytes(folder / ERROR, f"{message}\n".encode(errors="backslashreplace"))


def read_failure(folder: Path) -> str | None:
    """Return why the run failed, if that was recorded."""
    if not (folder / ERROR).is_file():
        return None
    return (folder / ERROR).read_text(encoding="utf-8", errors="replace").strip()


def forget_failure(folder: Path) -> None:
    """Delete the record of a failure, once the run has been finished after all."""
    (folder / ERROR).unlink(missing_ok=True)
