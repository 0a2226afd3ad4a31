"""Progress of long work: a bar on a terminal, and an occasional line in a log."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator

BAR_SECONDS, LOG_SECONDS = 0.1, 10

# Takes how much is done, and a status. That is a function, so that it is worked out only when it is shown.
Advance = Callable[[int, Callable[[], str]], None]

log = logging.getLogger(__name__)


@contextlib.contextmanager
def progress(total: int, unit: str) -> Iterator[Advance]:
    has_bar = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)
    pause = BAR_SECONDS if has_bar else LOG_SECONDS
    due = time.monotonic() + pause
    with _bar(total) if has_bar else contextlib.nullcontext(lambda done, text: log.info(text)) as show:

        def advance(done: int, status: Callable[[], str]) -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + pause
                show(done, f"{unit} {done:,} of {total:,}, {status()}")

        yield advance


@contextlib.contextmanager
def _bar(total: int) -> Iterator[Callable[[int, str], None]]:
    from rich import progress as widgets
    from rich.console import Console

    status = widgets.TextColumn("{task.description}", markup=False)
    columns = (widgets.BarColumn(), widgets.TimeRemainingColumn(), status)
    with widgets.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, text: bar.update(task, completed=done, description=text)
