"""How much memory is free, also within the limit of a container or a batch job."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mlpcls.errors import InputError

PROCESS_CGROUPS = Path("/proc/self/cgroup")  # lists the control groups that this process is in
CGROUP_ROOT = Path("/sys/fs/cgroup")


class CgroupLayout(NamedTuple):
    """Where one version of Linux's control groups (cgroups) keeps its figures on memory."""

    controller: str  # also the name of its folder under CGROUP_ROOT
    limit_file: str
    usage_file: str
    cache_entry: str  # in memory.stat: the part of the usage that only caches files


CGROUP_LAYOUTS = (
    CgroupLayout("", "memory.max", "memory.current", "inactive_file"),
    CgroupLayout("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def require_memory(n_bytes: int, what: str) -> None:
    """Raise an InputError unless `n_bytes` are free. `what` says what needs them.

    Call it before allocating: the system would otherwise swap, or kill the process.
    """
    import psutil

    free = min([psutil.virtual_memory().available, *_free_bytes_in_cgroups()])
    if n_bytes > free:
        raise InputError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, "
            f"and {free / 1e9:,.1f} GB is free."
        )


def _free_bytes_in_cgroups() -> Iterator[int]:
    """Yield the bytes left under each memory limit of this process's cgroup and its ancestors."""
    if not PROCESS_CGROUPS.exists():
        return
    group_by_controller = {}
    for line in PROCESS_CGROUPS.read_text().splitlines():
        _, controller, path = line.split(":", 2)
        group_by_controller[controller] = Path(path.lstrip("/"))

    for layout in CGROUP_LAYOUTS:
        innermost = group_by_controller.get(layout.controller, Path())
        for group in (innermost, *innermost.parents):
            # The group may not be visible from here, or have "max" in place of a limit.
            with contextlib.suppress(OSError, ValueError):
                yield _free_bytes_in_group(CGROUP_ROOT / layout.controller / group, layout)


def _free_bytes_in_group(folder: Path, layout: CgroupLayout) -> int:
    """Return one cgroup's limit minus its usage. Cached files count as free."""
    limit = int((folder / layout.limit_file).read_text())
    usage = int((folder / layout.usage_file).read_text())
    lines = (folder / "memory.stat").read_text().splitlines()
    statistics = dict(line.split() for line in lines)
    cached = int(statistics.get(layout.cache_entry, 0))
    return max(0, limit - usage + cached)
