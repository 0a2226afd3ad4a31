"""PyTorch's threads, whose number is a setting of the whole process."""

import contextlib
import multiprocessing
import os
import threading
from collections.abc import Iterator

import torch

_found: dict[int, int] = {}  # for each thread that is training, the setting that it must leave behind
_lock = threading.Lock()


@contextlib.contextmanager
def torch_threads(most: int) -> Iterator[None]:
    """A fit that starts during another would find that one's setting, so it takes over what the other found."""
    with _lock:
        is_nested = threading.get_ident() in _found
        found = torch.get_num_threads() if is_nested else next(iter(_found.values()), torch.get_num_threads())
        _found.setdefault(threading.get_ident(), found)
        torch.set_num_threads(min(most, found))
    try:
        yield
    finally:
        with _lock:
            if not is_nested:
                _found.pop(threading.get_ident(), None)
            torch.set_num_threads(found)


def _after_fork() -> None:
    """OpenMP's threads don't survive a fork, and PyTorch would wait for them for ever."""
    global _lock
    _lock = threading.Lock()
    _found.clear()
    torch.set_num_threads(1)


def survive_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)
    if multiprocessing.parent_process() and multiprocessing.get_start_method(allow_none=True) == "fork":
        _after_fork()  # this process was forked before it imported mlpcls
