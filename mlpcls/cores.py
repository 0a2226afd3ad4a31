"""How many cores a run may use, and thread pools that stay within that number."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor

from threadpoolctl import ThreadpoolController


def usable_cores(threads: int | None) -> int:
    """Return `threads` if it is set, and otherwise the number of cores that we may use.

    That is the tightest of the CPU affinity, a CPU quota, OMP_NUM_THREADS and threadpoolctl.
    """
    if threads:
        return threads
    import joblib

    limits = [joblib.cpu_count(), _omp_num_threads(), _blas_limit.callers_limit()]
    return min(limit for limit in limits if limit)


@contextlib.contextmanager
def thread_pool(n_threads: int) -> Iterator[Executor]:
    """Yield a pool of threads, each of which runs BLAS on a single core.

    It is the package's only kind of thread pool, and its tasks never start another.
    """
    with one_blas_thread(), ThreadPoolExecutor(n_threads) as pool:
        yield pool


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread during the block, for code that has threads of its own."""
    _blas_limit.acquire()
    try:
        yield
    finally:
        _blas_limit.release()


class _SharedBlasLimit:
    """A limit of one BLAS thread, which lasts until the last of its holders releases it.

    BLAS has one thread count for the whole process, so fits that overlap must share the limit.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.n_holders = 0
        self.undo = contextlib.ExitStack()
        self.limit_before: int | None = None

    def acquire(self) -> None:
        """Add a holder. The first one sets the limit."""
        with self.lock:
            if self.n_holders == 0:
                libraries = _loaded_libraries()
                self.limit_before = _tightest_limit(libraries)
                blas = libraries.select(user_api="blas")
                self.undo.callback(_let_other_threads_set_limits, blas)
                limiter = blas.limit(limits=1)
                self.undo.callback(limiter.restore_original_limits)
                _let_other_threads_set_limits(blas)
            self.n_holders += 1

    def release(self) -> None:
        """Remove a holder. The last one restores the original thread counts."""
        with self.lock:
            self.n_holders -= 1
            if self.n_holders == 0:
                self.undo.close()

    def callers_limit(self) -> int | None:
        """Return the thread limit that was set outside mlpcls, ignoring this one."""
        with self.lock:
            if self.n_holders:
                return self.limit_before
            return _tightest_limit(_loaded_libraries())

    def replace_lock(self) -> None:
        """Make a new lock in a forked child, where no thread is left to release the old one."""
        self.lock = threading.RLock()


_blas_limit = _SharedBlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_blas_limit.replace_lock)


def _omp_num_threads() -> int | None:
    """Return the number in OMP_NUM_THREADS: the first, if it lists one for each nested level."""
    levels = os.environ.get("OMP_NUM_THREADS", "").split(",")
    outermost = levels[0].strip()
    if outermost.isdecimal():
        return int(outermost)
    return None


def _let_other_threads_set_limits(libraries: ThreadpoolController) -> None:
    """Give up this thread's claim on the libraries' limits, without changing them.

    Once a thread has set a limit, threadpoolctl ignores all others until it leaves such a block.
    """
    with libraries.limit(limits=None):
        pass


def _loaded_libraries() -> ThreadpoolController:
    """Return a controller for the BLAS and OpenMP libraries that are loaded now."""
    return _find_libraries(len(sys.modules))


@functools.lru_cache(maxsize=1)
def _find_libraries(n_modules: int) -> ThreadpoolController:
    """Search for the libraries. That takes milliseconds, so it is cached until the next import."""
    return ThreadpoolController()


def _tightest_limit(libraries: ThreadpoolController) -> int | None:
    """Return the lowest thread limit of any BLAS or OpenMP library, or None if there is none."""
    import psutil

    limits = [blas["num_threads"] for blas in libraries.select(user_api="blas").info()]
    n_physical_cores = psutil.cpu_count(logical=False) or 1
    for openmp in libraries.select(user_api="openmp").info():
        # PyTorch's default is a thread for each physical core, so only fewer is someone's limit.
        if openmp["num_threads"] < n_physical_cores:
            limits.append(openmp["num_threads"])
    return min(limits, default=None)
