"""Hashes of encoded rows, which tell whether a row has been seen before."""

import numpy as np


def row_hashes(inputs: np.ndarray, ignored: range = range(0)) -> np.ndarray:
    """Return a 64-bit hash of each encoded row, leaving out the values at the `ignored` indices.

    It is the sum of the values' bit patterns, each times a fixed random factor.
    """
    # Runs store these hashes. Unlike a Generator's methods, the raw stream of PCG64 is the same in
    # every version of NumPy.
    factors = np.asarray(np.random.PCG64(0).random_raw(inputs.shape[1]))
    factors[ignored] = 0
    bit_patterns = inputs.view(np.uint32)
    return np.einsum("rc,c->r", bit_patterns, factors).view(np.int64)
