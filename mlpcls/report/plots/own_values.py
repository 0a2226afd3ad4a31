"""The rows' values in the table's own units, for figures.

Most are found by undoing their scaling. That fails for values that scaling has clipped: a fee of 50
and one of 35 may give the same input. So a run stores the columns that have such values.
"""

from collections.abc import Mapping

import numpy as np

from mlpcls.data.encoding import NumericFeature

# The stored columns, by their index among the encoder's numbers. Each has a value for each row.
Unclipped = Mapping[int, np.ndarray]


def own_values(
    number: NumericFeature, index: int, inputs: np.ndarray, unclipped: Unclipped
) -> np.ndarray:
    """Return the encoded rows' values in the numeric column that has this index.

    A clipped value that wasn't stored, as in an older run, is unknown and becomes NaN.
    """
    if index in unclipped:
        return unclipped[index].astype(float)
    values = number.unscale(inputs[:, index])
    scaled_limits = number.scale(np.array([-np.inf, np.inf])).astype(inputs.dtype)
    low, high = number.unscale(scaled_limits)
    if low < high:  # they are equal where an older model took a column as constant
        values[(values <= low) | (values >= high)] = np.nan
    return values
