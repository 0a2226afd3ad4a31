"""A second process for scikit-learn and matplotlib, whose imports then overlap with PyTorch's and with training."""

import importlib
import multiprocessing
import os
import pkgutil
import signal
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any


class Helper(Executor):
    """One worker, started on first use. Unlike a ProcessPoolExecutor's, it ends with its parent even after kill -9."""

    def __init__(self) -> None:
        self._courier = ThreadPoolExecutor(1)
        self._process: multiprocessing.process.BaseProcess | None = None

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
            handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # inherited: Ctrl-C is for the parent to answer
            try:
                self._process.start()
            finally:
                signal.signal(signal.SIGINT, handler)
            theirs.close()
        return self._courier.submit(self._call, (function, args, kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._courier.shutdown(wait=False, cancel_futures=True)
        if self._process is not None:
            self._process.kill()

    def _call(self, request: object) -> Any:
        try:
            self._pipe.send(request)
            result, error = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise MemoryError("the helper process was killed") from None
        if error is not None:
            raise error
        return result


def preload(module: str) -> None:
    importlib.import_module(module)


def call_by_name(name: str, *args: Any) -> Any:
    """Lets the parent ask for `module:function` without importing that module itself."""
    return pkgutil.resolve_name(name)(*args)


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")  # the cores belong to training
    try:
        while True:
            function, args, kwargs = pipe.recv()
            try:
                result = function(*args, **kwargs)
            except Exception as error:
                pipe.send((None, error))
            else:
                pipe.send((result, None))
    except (EOFError, ConnectionError):
        os._exit(0)
