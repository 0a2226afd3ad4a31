"""How an epoch's work is shared among cores. Nothing here changes a bit of the result, only who works it out.

Teams of threads take turns from one queue. A turn is some steps of some members, and when it is over their next turn
joins the back of the queue. So five members keep two cores busy to the end, and a slow core just takes fewer turns.
"""

import itertools
from typing import NamedTuple

import numpy as np
from numpy import ndarray

TURN_COST = 3e7  # in flops, about half a millisecond: handing out a shorter turn costs more than it evens out
MOST_TURNS = 8  # of one member in one epoch
TEAM_GAIN = 0.7  # a team of n is about n to this power times as fast as one thread, since its threads must meet


class Turn(NamedTuple):
    members: ndarray
    start: int  # the first of its steps, counted within the epoch
    stop: int


def form_teams(n_cores: int, n_members: int, n_lanes: int) -> tuple[int, int]:
    """How many teams, and of how many threads. A member's steps follow one another, so it has one team at a time."""
    sizes = [size for size in range(1, min(n_cores, n_lanes) + 1) if n_lanes % size == 0]
    best = max(sizes, key=lambda size: min(n_cores // size, n_members) * size**TEAM_GAIN)
    return min(n_cores // best, n_members), best


def plan_turns(members: ndarray, n_steps: int, step_cost: float, n_teams: int) -> list[list[Turn]]:
    """Lists of turns, each to be taken in order. Members with little to do share their turns."""
    n_affordable = int(len(members) * n_steps * step_cost / TURN_COST)
    if n_teams in (1, len(members)) or n_affordable < len(members):
        return [[Turn(members[team::n_teams].copy(), 0, n_steps)] for team in range(n_teams)]
    n_turns = min(n_affordable // len(members), n_steps, MOST_TURNS)
    edges = [n_steps * turn // n_turns for turn in range(n_turns + 1)]
    return [[Turn(np.array([k]), start, stop) for start, stop in itertools.pairwise(edges)] for k in members]
