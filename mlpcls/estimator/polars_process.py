"""Calls functions that use polars, in a helper process if a fork has broken polars in this one.

The helper is a `multiprocessing` manager, started by joblib's loky: `spawn` would run the user's
script again, and `fork` would pass the broken polars on. It is no executor, since an executor's
semaphores leak, with a warning, when a pool terminates its worker or that calls `os._exit`.
"""

import contextlib
import functools
import logging
import logging.handlers
import multiprocessing
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from multiprocessing.managers import BaseManager
from typing import Any, NamedTuple, TypeVar

import polars as pl

IMPORTING_PID = os.getpid()
PROBE_SECONDS = 1.0  # a query on two rows that takes longer than this has deadlocked
PARENT_CHECK_SECONDS = 0.2

Value = TypeVar("Value")


@functools.cache
def polars_works(pid: int) -> bool:
    """Return whether polars can run a query in this process, whose `pid` is the cache's key.

    Its threads don't survive a fork, so it deadlocks in a child whose parent has used it.
    """
    is_main_process = pid == IMPORTING_PID and multiprocessing.parent_process() is None
    if is_main_process or not hasattr(os, "fork"):
        return True
    probe = threading.Thread(target=_run_tiny_query, daemon=True)
    probe.start()
    probe.join(PROBE_SECONDS)
    return not probe.is_alive()


def _run_tiny_query() -> None:
    """Run a query that needs polars' threads, and takes no time if they are there."""
    pl.DataFrame({"x": [1, 1]}).group_by("x").len()


def call_with_polars(function: Callable[..., Value], X: Any, *arguments: Any) -> Value:
    """Return `function(X, *arguments)`, computed here if polars works, and else by the helper."""
    if polars_works(os.getpid()):
        return function(X, *arguments)
    if isinstance(X, pl.DataFrame):
        X = _PlainFrame(X.to_dict(as_series=False), dict(X.schema))

    manager, helper = _start_helper(os.getpid())
    try:
        result, log_records = helper.call(function, X, arguments)
    except BaseException:
        # The helper has died, or still works on this call. The next call gets a new one.
        _start_helper.cache_clear()
        manager.shutdown()
        raise

    for record in log_records:
        logger = logging.getLogger(record.name)
        if logger.isEnabledFor(record.levelno):
            logger.handle(record)
    if isinstance(result, Exception):
        raise result
    return result


class _PlainFrame(NamedTuple):
    """A polars frame as Python lists. The frame itself can't be pickled without polars' threads."""

    columns: dict[str, list[Any]]
    schema: dict[str, pl.DataType]


class _Helper:
    """Lives in the helper process, where it runs one call at a time and collects what that logs."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
        logger = logging.getLogger("mlpcls")
        logger.addHandler(logging.handlers.QueueHandler(self.records))
        logger.setLevel(logging.INFO)

    def call(
        self, function: Callable[..., Any], X: Any, arguments: tuple[Any, ...]
    ) -> tuple[Any, list[logging.LogRecord]]:
        """Return the result of `function(X, *arguments)` or its exception, and its log records."""
        with self.lock:
            try:
                if isinstance(X, _PlainFrame):
                    X = pl.DataFrame(X.columns, X.schema)
                result = function(X, *arguments)
            except Exception as error:
                result = error
            records = [self.records.get() for _ in range(self.records.qsize())]
        return result, records


class _Manager(BaseManager):
    """Starts the helper process, and stops it when this process exits."""


_Manager.register("Helper", _Helper)


@functools.cache
def _start_helper(pid: int) -> tuple[BaseManager, Any]:
    """Start the helper process for the process `pid`. Return its manager, and a proxy to call."""
    from joblib.externals.loky.backend import get_context

    manager: Any = _Manager(ctx=get_context("loky"))
    with _allowing_children():
        manager.start(_set_up_helper, (pid,))
    return manager, manager.Helper()


@contextlib.contextmanager
def _allowing_children() -> Iterator[None]:
    """Let this process start a child during the block, even if it is a pool's daemonic worker.

    `multiprocessing` forbids that so as to leave no orphans, but the helper exits with its parent.
    """
    process = multiprocessing.current_process()
    was_daemon = process.daemon
    process.daemon = False
    try:
        yield
    finally:
        process.daemon = was_daemon


def _set_up_helper(parent_pid: int) -> None:
    """Make the helper process ignore Ctrl-C, and exit cleanly on SIGTERM or with its parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that it deletes its socket file
    threading.Thread(target=_exit_with_parent, args=[parent_pid], daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    """Wait until the parent process has ended, and then send this one SIGTERM."""
    while os.getppid() == parent_pid:
        time.sleep(PARENT_CHECK_SECONDS)
    os.kill(os.getpid(), signal.SIGTERM)
