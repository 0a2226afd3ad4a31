"""A second process, in which scikit-learn and matplotlib load while this one trains."""

import contextlib
import gc
import importlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, wait
from typing import Any, TypeVar

POLL_SECONDS = 0.2  # short enough that Ctrl-C seems to work at once

Value = TypeVar("Value")


@contextlib.contextmanager
def second_process(*libraries: str) -> Iterator[Executor]:
    """Yield an executor with one worker process, which starts by importing `libraries`.

    The worker is killed when the block ends, and its unfinished tasks are dropped.
    """
    earlier_children = set(multiprocessing.active_children())
    spawn = multiprocessing.get_context("spawn")
    executor = ProcessPoolExecutor(1, spawn, initializer=_set_up_worker)
    # The first task starts the worker. It inherits our signal handlers, and must ignore Ctrl-C.
    with _ignoring_interrupts():
        executor.submit(preload, *libraries)
    workers = set(multiprocessing.active_children()) - earlier_children
    try:
        yield executor
    finally:
        for worker in workers:
            worker.kill()
        executor.shutdown(cancel_futures=True)


class SameProcess(Executor):
    """An executor that runs each task at once, in the calling thread.

    It serves Python callers, whose script a spawned process would run again.
    """

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Call the function, and return a finished future with its result or its exception."""
        future: Future[Any] = Future()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


def result_of(future: Future[Value]) -> Value:
    """Wait for a future and return its result, in a way that Ctrl-C can interrupt."""
    # On Windows, a wait without a timeout can't be interrupted.
    while not future.done():
        wait([future], timeout=POLL_SECONDS)
    return future.result()


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Pause the garbage collector during large imports, and exempt their objects from it.

    Modules never become garbage, and scanning them makes the imports a tenth slower.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def preload(*libraries: str) -> None:
    """Import the named modules now, so that later tasks need not wait for them."""
    with importing():
        for library in libraries:
            importlib.import_module(library)


@contextlib.contextmanager
def _ignoring_interrupts() -> Iterator[None]:
    """Ignore Ctrl-C during the block."""
    previous_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def _set_up_worker() -> None:
    """Make the worker ignore Ctrl-C, compute on one thread, and exit when its parent does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")  # training needs the cores
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Wait until the parent process has ended, and then end this one.

    After `kill -9` of its parent, a worker would otherwise wait for tasks for ever.
    """
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(0)
