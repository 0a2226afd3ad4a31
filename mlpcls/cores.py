"""How many cores a run may use."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor

from threadpoolctl import ThreadpoolController


class _BlasHold:
    """BLAS has one thread count for the whole process, so of overlapping fits the last to end puts it back."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.n_holders = 0
        self.undo = contextlib.ExitStack()
        self.limit_before: int | None = None


_hold = _BlasHold()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_hold, "lock", threading.RLock()))


def usable_cores(threads: int | None) -> int:
    """`threads` if it is set. Otherwise what affinity, a CPU quota, OMP_NUM_THREADS and threadpoolctl allow."""
    if threads:
        return threads
    import joblib

    outermost = (
        os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    )  # it may list nested levels
    with _hold.lock:
        by_pools = (
            _hold.limit_before if _hold.n_holders else _limit_of(_loaded_pools(len(sys.modules)))
        )
    limits = [joblib.cpu_count(), int(outermost) if outermost.isdecimal() else None, by_pools]
    return min(limit for limit in limits if limit)


@contextlib.contextmanager
def thread_pool(n_threads: int) -> Iterator[Executor]:
    """The package's only pool of threads. Its tasks call BLAS side by side, and never start another pool."""
    with one_blas_thread(), ThreadPoolExecutor(n_threads) as pool:
        yield pool


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """For code that has threads of its own, each of which calls BLAS."""
    with _hold.lock:
        if not _hold.n_holders:
            pools = _loaded_pools(len(sys.modules))
            _hold.limit_before = _limit_of(pools)
            blas = pools.select(user_api="blas")
            _hold.undo.callback(_let_other_threads_set, blas)
            _hold.undo.callback(blas.limit(limits=1).restore_original_limits)
            _let_other_threads_set(blas)
        _hold.n_holders += 1
    try:
        yield
    finally:
        with _hold.lock:
            _hold.n_holders -= 1
            if not _hold.n_holders:
                _hold.undo.close()


def _let_other_threads_set(pools: ThreadpoolController) -> None:
    """Once a thread has set a limit, threadpoolctl ignores all others until that thread leaves a block like this."""
    with pools.limit(limits=None):
        pass


@functools.lru_cache(maxsize=1)
def _loaded_pools(n_modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, so they are looked for again only when more has been imported."""
    return ThreadpoolController()


def _limit_of(pools: ThreadpoolController) -> int | None:
    """The fewest threads that a loaded library is held to."""
    import psutil

    n_physical = psutil.cpu_count(logical=False) or 1
    limits = [pool["num_threads"] for pool in pools.select(user_api="blas").info()]
    # Left alone, PyTorch gives OpenMP a thread for each physical core, so only fewer than that is a limit.
    limits += [
        pool["num_threads"]
        for pool in pools.select(user_api="openmp").info()
        if pool["num_threads"] < n_physical
    ]
    return min(limits, default=None)
