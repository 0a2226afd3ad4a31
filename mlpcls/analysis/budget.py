"""How many rows a look at a network can afford."""

import numpy as np

from mlpcls.model.shape import Shape

MOST_FLOPS = 2e10


def rows_within_budget(shape: Shape, n_passes: int) -> int:
    return int(np.clip(MOST_FLOPS / n_passes / shape.cost_per_row, 50, 1_000))
