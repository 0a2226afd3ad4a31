"""Sets PyTorch's random generators and its number of threads for a block, and puts them back."""

import contextlib
import multiprocessing
import os
import threading
from collections.abc import Iterator

import numpy as np
import torch

# For each thread that is training, the number of PyTorch's threads that it must leave behind.
_original_counts: dict[int, int] = {}
_counts_lock = threading.Lock()
_generators_lock = threading.RLock()  # fits in other threads must not draw from them meanwhile


@contextlib.contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seeds the global generators of PyTorch and NumPy, which draw weights and dropout masks."""
    generators = [torch.default_generator]
    if device is not None and device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index])
    with _generators_lock:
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
def torch_threads(max_threads: int) -> Iterator[None]:
    """Limits the threads that PyTorch computes on during the block."""
    thread = threading.get_ident()
    with _counts_lock:
        # Always ask first. On its first use of PyTorch, a thread adopts the count that any thread
        # set last, which would replace our limit if that use came later.
        original_count = torch.get_num_threads()
        is_nested = thread in _original_counts
        if _original_counts and not is_nested:
            # A fit in another thread has changed the setting, and knows what it was before.
            original_count = next(iter(_original_counts.values()))
        _original_counts.setdefault(thread, original_count)
        torch.set_num_threads(min(max_threads, original_count))
    try:
        yield
    finally:
        with _counts_lock:
            if not is_nested:
                _original_counts.pop(thread, None)
            torch.set_num_threads(original_count)


def _after_fork() -> None:
    """OpenMP's threads don't survive a fork, and PyTorch would wait for them for ever."""
    global _counts_lock, _generators_lock
    _counts_lock = threading.Lock()
    _generators_lock = threading.RLock()
    _original_counts.clear()
    torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
if multiprocessing.parent_process() and multiprocessing.get_start_method(allow_none=True) == "fork":
    _after_fork()  # this process was forked before it imported mlpcls
