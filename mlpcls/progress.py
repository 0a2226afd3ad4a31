"""Notes, and the progress of long work: a bar on a terminal or in a notebook, and an occasional line in a log."""

import contextlib
import html
import logging
import sys
import time
from collections.abc import Callable, Iterator

from mlpcls.errors import printable

BAR_SECONDS = 0.1
NOTEBOOK_SECONDS = 0.25
LOG_SECONDS = 10

# Takes how much is done, and a status. That is a function, so that it is worked out only when it is shown.
Advance = Callable[[int, Callable[[], str]], None]
Show = Callable[[int, str], None]

log = logging.getLogger(__name__)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        is_plain = record.levelno < logging.WARNING and _is_notebook()  # there, standard error is painted as an alarm
        print(printable(record.getMessage()), file=sys.stdout if is_plain else sys.stderr, flush=True)


@contextlib.contextmanager
def notes(quiet: bool) -> Iterator[None]:
    """Print what the package logs during the block: only its warnings, if `quiet`."""
    package = logging.getLogger("mlpcls")
    handler = _Notes()
    with contextlib.ExitStack() as undo:
        undo.callback(package.setLevel, package.level)
        undo.callback(setattr, package, "propagate", package.propagate)
        undo.callback(package.removeHandler, handler)
        package.setLevel(logging.WARNING if quiet else logging.INFO)
        package.propagate = False  # the caller's own handlers, such as Colab's, would print each note again
        package.addHandler(handler)
        yield


@contextlib.contextmanager
def progress(total: int, unit: str) -> Iterator[Advance]:
    display, pause = _choose_display()
    due = time.monotonic() + pause
    with display(total) as show:

        def advance(done: int, status: Callable[[], str]) -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + pause
                show(done, f"{unit} {done:,} of {total:,}, {status()}")

        yield advance


def _choose_display() -> tuple[Callable[[int], contextlib.AbstractContextManager[Show]], float]:
    """With the seconds between its updates."""
    if log.isEnabledFor(logging.INFO):
        if _is_notebook():
            return _notebook_bar, NOTEBOOK_SECONDS
        if sys.stderr.isatty():
            return _terminal_bar, BAR_SECONDS
    return _log_lines, LOG_SECONDS


def _is_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@contextlib.contextmanager
def _log_lines(total: int) -> Iterator[Show]:
    yield lambda done, text: log.info(text)


@contextlib.contextmanager
def _terminal_bar(total: int) -> Iterator[Show]:
    from rich import progress as widgets
    from rich.console import Console

    status = widgets.TextColumn("{task.description}", markup=False)
    columns = (widgets.BarColumn(), widgets.TimeRemainingColumn(), status)
    with widgets.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, text: bar.update(task, completed=done, description=text)


@contextlib.contextmanager
def _notebook_bar(total: int) -> Iterator[Show]:
    """One output that is updated in place, which needs no widgets, and is emptied at the end."""
    from IPython.display import display

    def bundle(done: int, text: str) -> dict[str, str]:
        bar = f'<progress value="{done}" max="{total}"></progress>'
        return {"text/html": f"{bar} {html.escape(text)}", "text/plain": text}

    output = display(bundle(0, ""), raw=True, display_id=True)
    try:
        yield lambda done, text: output.update(bundle(done, text), raw=True)
    finally:
        output.update({"text/plain": ""}, raw=True)
