"""How threads share an epoch, without waiting for one that the system has paused.

Threads take members from a queue, and train each for a whole epoch. Only members that would leave
cores idle get a group of threads: a leader, and helpers.

A group works in stages, such as one batch's gradient. A stage has a part for each thread, but goes
on without a thread that is late, since the others claim its part. They must wait only for a part
that has been claimed. So a helper offers its core to other programs between parts, and on a busy
machine it is paused while it holds nothing.
"""

import sys
from typing import Any, NamedTuple

import numpy as np
from numba import types

from mlpcls.engines.compiled.jit import IntegerMatrix, Integers, compiled, inlined, intrinsic

# A counter is the first of so many values. The rest keep other counters off its cache line.
COUNTER_SIZE = 16

# A leader that waits so long suspects that its helper was paused, and needs this very core.
MAX_LEADER_SPINS = 200_000

# The columns of `Queue.assignments`. GROUP numbers the groups that have helpers.
MEMBER, RANK, GROUP_SIZE, GROUP = range(4)


class Queue(NamedTuple):
    """An epoch's assignments, each for one thread. Those of a group follow one another."""

    assignments: IntegerMatrix
    n_taken: Integers  # a counter of assignments
    n_trained: Integers  # a counter of members
    n_claimed: IntegerMatrix  # for each assignment, a counter of the stages of its part
    n_finished: IntegerMatrix  # for each leader's assignment, a counter of its group's parts


class Group(NamedTuple):
    """The threads that train one member, as one of them sees it. Most groups have only a leader."""

    rank: int  # 0 for the leader
    size: int
    first_assignment: int
    n_claimed: IntegerMatrix
    n_finished: Integers
    stop: Integers


def make_queue(members: list[int], n_threads: int, max_group_size: int) -> Queue:
    """Give each thread as many whole members as the others, and share those that are left over."""
    n_left_over = len(members) % n_threads
    n_whole = len(members) - n_left_over
    assignments = [(member, 0, 1, 0) for member in members[:n_whole]]
    for group, member in enumerate(members[n_whole:]):
        group_size = min(n_threads // n_left_over, max_group_size)
        assignments += [(member, rank, group_size, group) for rank in range(group_size)]
    return Queue(
        assignments=np.array(assignments, np.int64),
        n_taken=new_counter(),
        n_trained=new_counter(),
        n_claimed=np.zeros((len(assignments), COUNTER_SIZE), np.int64),
        n_finished=np.zeros((len(assignments), COUNTER_SIZE), np.int64),
    )


def new_counter() -> np.ndarray:
    return np.zeros(COUNTER_SIZE, np.int64)


# ---- Atomic operations on `counter.ctypes`
# A thread that sees a counter's new value also sees all that its writer wrote before.

_COUNTER = types.CPointer(types.int64)


@intrinsic
def increment(typing_context: Any, counter: Any) -> Any:
    """Add 1 to the counter, and return its old value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        one = context.get_constant(types.int64, 1)
        return builder.atomic_rmw("add", arguments[0], one, "seq_cst")

    return types.int64(_COUNTER), generate


@intrinsic
def raise_to(typing_context: Any, counter: Any, value: Any) -> Any:
    """Set the counter to this value unless it is higher, and return its old value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("max", arguments[0], arguments[1], "seq_cst")

    return types.int64(_COUNTER, types.int64), generate


@intrinsic
def read(typing_context: Any, counter: Any) -> Any:
    """Return the counter's value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(arguments[0], "acquire", align=8)

    return types.int64(_COUNTER), generate


# ---- A group's stages

# This returns at once if nothing else is ready to run on the core.
_YIELD_NAME = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
_yield_core = types.ExternalFunction(_YIELD_NAME, types.int32())


@inlined
def claim_part(group: Group, stage: int, part: int) -> bool:
    """Take one part of a stage. Return False if another thread has taken it."""
    n_claimed = group.n_claimed[group.first_assignment + part].ctypes
    if read(n_claimed) > stage:  # unlike a write, this leaves the counter in the others' caches
        return False
    return raise_to(n_claimed, stage + 1) <= stage


@compiled
def finish_part(group: Group) -> None:
    """Tell the group that a claimed part is done."""
    increment(group.n_finished.ctypes)
    if group.rank > 0:
        _yield_core()


@compiled
def wait_for_stage(group: Group, stage: int) -> None:
    """Wait until all parts of a stage are done. That is too short to sleep for, so this spins."""
    n_parts_so_far = (stage + 1) * group.size
    n_spins = 0
    while read(group.n_finished.ctypes) < n_parts_so_far and not read(group.stop.ctypes):
        n_spins += 1
        if group.rank > 0 or n_spins > MAX_LEADER_SPINS:
            _yield_core()
