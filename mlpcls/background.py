"""A second process for scikit-learn and matplotlib, whose imports then overlap with PyTorch's and with training."""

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

Value = TypeVar("Value")


@contextlib.contextmanager
def second_process(*libraries: str) -> Iterator[Executor]:
    """It starts by importing the `libraries`. Work that is left when the block ends is dropped."""
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=_start_worker)
    handler = signal.signal(
        signal.SIGINT, signal.SIG_IGN
    )  # the worker inherits this: Ctrl-C is the parent's to answer
    try:
        pool.submit(preload, *libraries)  # the first task starts the worker
    finally:
        signal.signal(signal.SIGINT, handler)
    workers = set(multiprocessing.active_children()) - others
    try:
        yield pool
    finally:
        for worker in workers:
            worker.kill()
        pool.shutdown(cancel_futures=True)


class SameProcess(Executor):
    """Does each task at once. It serves Python callers, whose script a second process would run again."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


def result_of(future: Future[Value]) -> Value:
    while wait(
        [future], timeout=0.2
    ).not_done:  # on Windows a wait without a timeout can't hear Ctrl-C
        pass
    return future.result()


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """For a command's large imports. What they make is never garbage, and looking through it costs a tenth more."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def preload(*libraries: str) -> None:
    with importing():
        for library in libraries:
            importlib.import_module(library)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")  # the cores belong to training
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """After `kill -9` of its parent, a pool's worker would otherwise wait for tasks for ever."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(0)
