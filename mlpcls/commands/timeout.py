"""`train --timeout`: ends a run that takes too long, and says where the user's code was.

An exception would not do, since the user's code may catch it, and Windows has no alarm signal. So
a second thread reads the other threads' stacks, and then ends the whole process. A run's files are
written atomically, so its last checkpoint survives that.
"""

import contextlib
import faulthandler
import linecache
import os
import sys
import sysconfig
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import TextIO

import psutil
from rich.console import Console

from mlpcls.commands.exit_status import FAILED
from mlpcls.errors import InputError
from mlpcls.messages import printable
from mlpcls.runs.failures import record_failure

MAX_SECONDS = 1_000_000  # Windows can't wait for much longer
GRACE_SECONDS = 5  # for the thread to end the process, before faulthandler does
STANDARD_ERROR = 2  # its file descriptor, which the user's code doesn't replace
MAX_SHOWN_FRAMES = 5

NOT_USERS_FOLDERS = (Path(__file__).parents[1], Path(sysconfig.get_path("stdlib")))
LIBRARY_FOLDER_NAMES = {"site-packages", "dist-packages"}


@contextlib.contextmanager
def time_limit(seconds: float, out: Path | None) -> Iterator[None]:
    """End the process with status 1 if the block takes longer than this.

    The reason is printed, and recorded in the run's folder `out`.
    """
    if not 0 < seconds <= MAX_SECONDS:
        raise InputError(f"--timeout {seconds:g}: must be above 0, and at most {MAX_SECONDS:,}.")
    timer = threading.Timer(seconds, _end_process, [seconds, out, sys.stderr])
    timer.daemon = True
    timer.start()
    # No Python thread can run during one long call, such as 9 ** 9 ** 9. This timer is in C. It
    # prints each thread's stack, and exits with status 1.
    faulthandler.dump_traceback_later(seconds + GRACE_SECONDS, exit=True, file=STANDARD_ERROR)
    try:
        yield
    finally:
        timer.cancel()
        faulthandler.cancel_dump_traceback_later()


def _end_process(seconds: float, out: Path | None, stderr: TextIO) -> None:
    """Say where the user's code is, and exit at once."""
    try:
        message = f"Timed out after {seconds:g} s, {_whereabouts()}"
        record_failure(out, message)
        if stderr.isatty():  # a progress bar may have left a line open, and the cursor hidden
            print(file=stderr)
            Console(file=stderr).show_cursor()
        print(printable(f"Error: {message}"), file=stderr, flush=True)
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                child.kill()
        sys.stdout.flush()
    finally:
        os._exit(FAILED)


def _whereabouts() -> str:
    """Return the end of a sentence that names the running line of the user's code, with a trace."""
    frames = _users_frames()
    if not frames:
        return "while no code of yours was running. The run needs more time, or fewer epochs."
    innermost = frames[-1]
    trace = "".join(traceback.format_list(frames[-MAX_SHOWN_FRAMES:])).rstrip()
    return f"at line {innermost.lineno} of {Path(innermost.filename).name}:\n{trace}"


def _users_frames() -> list[traceback.FrameSummary]:
    """Return the calls in the user's files, the innermost last, of a thread that is in any."""
    innermost_frames = sys._current_frames()
    for thread in threading.enumerate():  # the main thread is first
        summaries = []
        frame = innermost_frames.get(thread.ident or 0)
        while frame is not None:
            file = frame.f_code.co_filename
            if _is_users_file(file):
                line_number = _line_number(frame)
                line = linecache.getline(file, line_number)
                name = frame.f_code.co_name
                summaries.append(traceback.FrameSummary(file, line_number, name, line=line))
            frame = frame.f_back
        if summaries:
            return summaries[::-1]
    return []


def _is_users_file(file: str) -> bool:
    """Return whether code from this file is neither Python's, a library's nor ours."""
    path = Path(file)
    is_launcher = file == getattr(sys.modules["__main__"], "__file__", None)
    if path.suffix != ".py" or is_launcher or LIBRARY_FOLDER_NAMES.intersection(path.parts):
        return False
    return not any(path.is_relative_to(folder) for folder in NOT_USERS_FOLDERS)


def _line_number(frame: FrameType) -> int:
    """Return the line that a frame is at."""
    # Threads switch at the jump that ends a loop's body, which may have no line of its own.
    line_number = frame.f_code.co_firstlineno
    for start, _, line in frame.f_code.co_lines():
        if start <= frame.f_lasti and line is not None:
            line_number = line
    return line_number
