"""Sizes past which input is refused, free memory among them. docs/limits.md states them."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from mlpcls.errors import InputError

CONFIG_BYTES = 100_000
CONFIG_DEPTH = 8
CONFIG_VALUES = 50_000  # with YAML aliases expanded
ROWS = 20_000_000  # to train on; predict has no limit on rows
COLUMNS = 100_000
CELL_CHARACTERS = 100_000
LINE_CHARACTERS = 10_000_000
UNPACKED_BYTES = 2_000_000_000  # of a gzip or Excel file
SHEET_CELLS = 60_000_000
FILES = 200_000  # in a folder
IMAGE_PIXELS = 64_000_000
VECTOR_WIDTH = 100_000
CLASSES = 1_000
LAYERS = 200
PARAMETERS = 500_000_000  # over all members
EPOCHS = 1_000_000
FOLDS = 256
RECIPES = 100
TRIALS = 10_000

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
# For each version of Linux's control groups: their folder, the files of the limit and of the use, and the entry in
# memory.stat for the part of that use which is only a cache of files.
_CGROUP_VERSIONS = (
    ("", "memory.max", "memory.current", "inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def require_at_most(value: int, limit: int, what: str) -> None:
    if value > limit:
        raise InputError(f"{what}: {value:,} is past the limit of {limit:,}.")


def require_memory(n_bytes: int, what: str) -> None:
    """Refuse before allocating: the system would otherwise swap or kill the process."""
    import psutil

    free = min([psutil.virtual_memory().available, *_free_in_cgroups()])
    if n_bytes > free:
        raise InputError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free."
        )


def _free_in_cgroups() -> Iterator[int]:
    """Bytes left under a container's or batch job's limit: this process's control group's, and its parents'."""
    if not _OWN_CGROUPS.exists():
        return
    own_paths = dict(line.split(":", 2)[1:] for line in _OWN_CGROUPS.read_text().splitlines())
    for top, limit_file, use_file, cache_entry in _CGROUP_VERSIONS:
        own = Path(own_paths.get(top, "").lstrip("/"))
        for group in (own, *own.parents):
            folder = _CGROUPS / top / group
            with contextlib.suppress(OSError, ValueError):  # no such group, or "max" for no limit
                limit = int((folder / limit_file).read_text())
                used = int((folder / use_file).read_text())
                entries = dict(
                    line.split() for line in (folder / "memory.stat").read_text().splitlines()
                )
                yield max(0, limit - used + int(entries.get(cache_entry, 0)))
