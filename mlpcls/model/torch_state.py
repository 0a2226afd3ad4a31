"""What PyTorch keeps for the whole process: its random generators and its number of threads. Both are put back."""

import contextlib
import multiprocessing
import os
import threading
from collections.abc import Iterator

import numpy as np
import torch

_found: dict[
    int, int
] = {}  # for each thread that is training, the setting that it must leave behind
_lock = threading.Lock()
_generators = threading.RLock()  # fits in other threads must not draw from them meanwhile


@contextlib.contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Modules draw their weights and dropout masks from the global generators of PyTorch and NumPy."""
    generators = [torch.default_generator]
    if device is not None and device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index])
    with _generators:
        states = [generator.get_state() for generator in generators]
        numpy_state = np.random.get_state()
        for generator in generators:
            generator.manual_seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(numpy_state)
            for generator, state in zip(generators, states, strict=True):
                generator.set_state(state)


@contextlib.contextmanager
def torch_threads(most: int) -> Iterator[None]:
    """A fit that starts during another would find that one's setting, so it takes over what the other found."""
    with _lock:
        is_nested = threading.get_ident() in _found
        found = (
            torch.get_num_threads()
            if is_nested
            else next(iter(_found.values()), torch.get_num_threads())
        )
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
    global _lock, _generators
    _lock = threading.Lock()
    _generators = threading.RLock()
    _found.clear()
    torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
if multiprocessing.parent_process() and multiprocessing.get_start_method(allow_none=True) == "fork":
    _after_fork()  # this process was forked before it imported mlpcls
