"""The progress of long work: a bar in a terminal or a notebook, and elsewhere a line at times."""

import contextlib
import html
import logging
import sys
import time
from collections.abc import Callable, Iterator

from mlpcls.notes import in_notebook, is_quiet

# The seconds between two updates of each kind of display.
TERMINAL_SECONDS = 0.1
NOTEBOOK_SECONDS = 0.25  # each update is a message to the browser
LOG_SECONDS = 10

# Takes the amount done, and a function that makes a status text only if that will be shown.
Advance = Callable[[int, Callable[[], str]], None]
# Takes the amount done, and the text to show beside it.
Show = Callable[[int, str], None]

log = logging.getLogger(__name__)


@contextlib.contextmanager
def progress(total: int, unit: str = "") -> Iterator[Advance]:
    """Yield a function that reports progress towards `total`. Call it as often as you like.

    With a `unit` such as "epoch", the status follows a count: "epoch 3 of 10, loss 0.4".
    """
    display, interval = _choose_display(total)
    next_update = time.monotonic() + interval
    with display as show:

        def advance(done: int, status: Callable[[], str]) -> None:
            """Show the amount done and the status, unless the last update was too recent."""
            nonlocal next_update
            now = time.monotonic()
            if now < next_update:
                return
            next_update = now + interval
            text = status()
            if unit:
                text = f"{unit} {done:,} of {total:,}, {text}"
            show(done, text)

        yield advance


def _choose_display(total: int) -> tuple[contextlib.AbstractContextManager[Show], float]:
    """Return the display that suits where output goes, and the seconds between its updates."""
    if log.isEnabledFor(logging.INFO) and not is_quiet.get():
        if in_notebook():
            return _notebook_bar(total), NOTEBOOK_SECONDS
        if sys.stderr.isatty():
            return _terminal_bar(total), TERMINAL_SECONDS
    return contextlib.nullcontext(_log_status), LOG_SECONDS


def _log_status(done: int, text: str) -> None:
    """Log the status as a line of its own, where no bar can be drawn."""
    log.info(text)


@contextlib.contextmanager
def _terminal_bar(total: int) -> Iterator[Show]:
    """Draw a bar on standard error during the block, and yield a function that updates it."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    bar = Progress(
        BarColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    )
    with bar:
        task = bar.add_task("", total=total)
        yield lambda done, text: bar.update(task, completed=done, description=text)


@contextlib.contextmanager
def _notebook_bar(total: int) -> Iterator[Show]:
    """Show a bar in the notebook's cell during the block, and yield a function that updates it.

    The bar is plain HTML in one output that is replaced, so it needs no widget extension.
    """
    from IPython.display import display

    output = display(_bar_by_mime_type(0, total, ""), raw=True, display_id=True)
    try:
        yield lambda done, text: output.update(_bar_by_mime_type(done, total, text), raw=True)
    finally:
        output.update({"text/plain": ""}, raw=True)


def _bar_by_mime_type(done: int, total: int, text: str) -> dict[str, str]:
    """Return a bar with its text as HTML, and the text alone for front ends without HTML."""
    bar = f'<progress value="{done}" max="{total}"></progress>'
    return {"text/html": f"{bar} {html.escape(text)}", "text/plain": text}
