"""Reading tables in a forked worker. polars' threads don't survive a fork, and it would wait for them for ever."""

import functools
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
    if _polars_works(os.getpid()):
        return function(*arguments)
    return _reader(os.getpid()).call(function, arguments)


@functools.cache
def _polars_works(process_id: int) -> bool:
    """It does after a fork too, if the parent never gave it work. Only a try can tell."""
    if process_id == IMPORTED_IN and multiprocessing.parent_process() is None:
        return True
    probe = threading.Thread(target=lambda: pl.DataFrame({"x": [1, 1]}).group_by("x").len(), daemon=True)
    probe.start()
    probe.join(PROBE_SECONDS)
    return not probe.is_alive()


class _Reader:
    """Started through `subprocess`, since `multiprocessing` lets no pool's worker have children."""

    def __init__(self) -> None:
        command = [sys.executable, "-c", f"from {__name__} import serve; serve()"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        self.lock = threading.Lock()

    def call(self, function: Callable[..., Value], arguments: tuple[Any, ...]) -> Value:
        assert self.process.stdin is not None and self.process.stdout is not None
        request = pickle.dumps((function, arguments))
        with self.lock:
            try:
                pickle.dump(request, self.process.stdin)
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
    while sys.stdin.buffer.peek(1):
        request = pickle.load(sys.stdin.buffer)
        try:
            function, arguments = pickle.loads(request)
            outcome = function(*arguments)
        except Exception as error:
            outcome = error
        pickle.dump((outcome, [notes.get() for _ in range(notes.qsize())]), sys.stdout.buffer)
        sys.stdout.buffer.flush()
