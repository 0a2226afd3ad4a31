"""Reading tables in a forked worker. polars' threads don't survive a fork, and it would wait for them for ever."""

import functools
import io
import logging
import logging.handlers
import multiprocessing
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import polars as pl

PROBE_SECONDS = 1.0
IMPORTED_IN = os.getpid()

Value = TypeVar("Value")


def with_working_polars(function: Callable[..., Value], *arguments: Any) -> Value:
    """Call it here or, if a fork has broken polars here, in a fresh process that lasts as long as this one."""
    if polars_works():
        return function(*arguments)
    return _reader(os.getpid()).call(function, arguments)


def polars_works() -> bool:
    return _polars_works_in(os.getpid())


@functools.cache
def _polars_works_in(process_id: int) -> bool:
    """It does after a fork too, if the parent never gave it work. Only a try can tell."""
    if process_id == IMPORTED_IN and multiprocessing.parent_process() is None:
        return True
    probe = threading.Thread(target=lambda: pl.DataFrame({"x": [1, 1]}).group_by("x").len(), daemon=True)
    probe.start()
    probe.join(PROBE_SECONDS)
    return not probe.is_alive()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """polars would use its threads to pickle a frame."""
        if isinstance(value, pl.DataFrame):
            return pl.DataFrame, (value.to_dict(as_series=False), dict(value.schema))
        return NotImplemented


class _Reader:
    """Started through `subprocess`, since `multiprocessing` lets no pool's worker have children."""

    def __init__(self) -> None:
        command = [sys.executable, "-c", f"from {__name__} import serve; serve()"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        self.lock = threading.Lock()

    def call(self, function: Callable[..., Value], arguments: tuple[Any, ...]) -> Value:
        assert self.process.stdin is not None and self.process.stdout is not None
        request = io.BytesIO()
        _Pickler(request).dump((function, arguments))
        with self.lock:
            try:
                pickle.dump(request.getvalue(), self.process.stdin)
                self.process.stdin.flush()
                outcome, records = pickle.load(self.process.stdout)
            except BaseException:  # the next call must not get this one's answer
                self.process.kill()
                _reader.cache_clear()
                raise
        for record in records:
            if (logger := logging.getLogger(record.name)).isEnabledFor(record.levelno):
                logger.handle(record)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


@functools.cache
def _reader(process_id: int) -> _Reader:
    return _Reader()


def serve() -> None:
    """The fresh process: it answers each call with its outcome and its notes, until the worker closes the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the worker's to answer
    notes: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    logging.getLogger("mlpcls").addHandler(logging.handlers.QueueHandler(notes))
    logging.getLogger("mlpcls").setLevel(logging.INFO)
    while True:
        try:
            request = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        try:
            function, arguments = pickle.loads(request)
            outcome = function(*arguments)
        except Exception as error:
            outcome = error
        pickle.dump((outcome, [notes.get() for _ in range(notes.qsize())]), sys.stdout.buffer)
        sys.stdout.buffer.flush()
