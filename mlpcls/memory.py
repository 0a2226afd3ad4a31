"""How much memory is free, and whether an error means that it ran out."""

import contextlib
import errno
import re
from collections.abc import Iterator
from pathlib import Path

OWN_GROUPS = Path("/proc/self/cgroup")
GROUPS = Path("/sys/fs/cgroup")
# For each version of Linux's control groups: their folder, the files of the limit and of the use, and the entry in
# memory.stat for the part of that use which is only a cache of files.
VERSIONS = (
    ("", "memory.max", "memory.current", "inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)
ALLOCATORS_WORDS = re.compile(r"out of memory|(can't|cannot) allocate memory|not enough memory|_ALLOC_FAILED|bad_alloc")


def free_bytes() -> int:
    """The machine's free memory, or less where a container or a batch system sets a limit."""
    import psutil

    return min([psutil.virtual_memory().available, *_room_in_groups()])


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch and CUDA raise a RuntimeError for it, as they do for "an illegal memory access" and much else."""
    if isinstance(error, RuntimeError):
        return ALLOCATORS_WORDS.search(str(error)) is not None
    return isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM)


def _room_in_groups() -> Iterator[int]:
    """What is left under the limit of this process's control group, and under that of each group around it."""
    if not OWN_GROUPS.exists():
        return
    own_paths = dict(line.split(":", 2)[1:] for line in OWN_GROUPS.read_text().splitlines())
    for top, limit_file, use_file, cache_entry in VERSIONS:
        own = Path(own_paths.get(top, "").lstrip("/"))
        for group in (own, *own.parents):
            folder = GROUPS / top / group
            with contextlib.suppress(OSError, ValueError):  # no such group, or "max" for no limit
                limit = int((folder / limit_file).read_text())
                used = int((folder / use_file).read_text())
                entries = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                yield max(0, limit - used + int(entries.get(cache_entry, 0)))
