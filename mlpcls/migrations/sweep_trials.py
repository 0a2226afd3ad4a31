"""The finished trials of a sweep that 0.2.0 left unfinished."""

import numpy as np


def one_value_per_block(values: np.ndarray, n_blocks: int) -> np.ndarray:
    """Return a trial's stored pseudo-values, as one for each block of dev rows.

    0.2.0 stored a score for each dev row, whose means over the blocks serve as pseudo-values.
    Those of later releases come back unchanged.
    """
    rows_per_block = max(1, len(values) // n_blocks)
    return np.resize(values, (rows_per_block, n_blocks)).mean(axis=0)
