"""Threads that share the work on one member."""

from typing import NamedTuple

from numpy import ndarray

from mlpcls.training.engines.compiled.compiling import teamwork
from mlpcls.training.engines.compiled.intrinsics import atomic_add, atomic_read, yield_core

PATIENT_SPINS = 2000


class Team(NamedTuple):
    """The threads that work on one member at a time: usually just one.

    A batch's tiles are dealt to lanes, each with a gradient of its own, and the lanes are added in order. Tiles and
    lanes follow from the network and the batch size alone, so the team's size changes no bit of the result.
    """

    size: int
    gradients: ndarray  # [lanes, P]
    arrivals: ndarray  # [1], how often its threads have come to a meeting
    stop: ndarray  # [1], set from outside to cut the epoch short


@teamwork
def is_stopped(team: Team) -> bool:
    return atomic_read(team.stop) != 0


@teamwork
def meet(team: Team) -> None:
    """Wait for the rest of the team. A step is too short to sleep through, so this spins."""
    if team.size == 1:
        return
    meeting = atomic_add(team.arrivals, 1) // team.size
    everyone = (meeting + 1) * team.size
    spins = 0
    while atomic_read(team.arrivals) < everyone and not is_stopped(team):
        spins += 1
        if spins > PATIENT_SPINS:  # a teammate may be waiting for this very core
            yield_core()
