"""How many rows a look at a network can afford."""

from typing import Protocol

import numpy as np

MOST_FLOPS = 2e10


class Costly(Protocol):
    """A network's shape, or a whole classifier."""

    @property
    def cost_per_row(self) -> int: ...


def rows_within_budget(model: Costly, n_passes: int, effort: int = 1) -> int:
    """`effort` multiplies the budget, for a command that does nothing else."""
    return int(np.clip(effort * MOST_FLOPS / n_passes / model.cost_per_row, 50, effort * 1_000))
