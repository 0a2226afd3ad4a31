"""Partial whitening of a table's numbers, for a network to train on.

In columns that are nearly copies of one another, such as a spectrum's, the classes often differ
along directions of little variance, which gradient descent is slow to find. Whitening enlarges
those directions. It is linear, so it is folded into the first layer, and the network that is
stored takes the usual inputs.
"""

from dataclasses import dataclass

import numpy as np

from mlpcls.cores import one_blas_thread
from mlpcls.data.splits import subsample
from mlpcls.model.architecture import Weights

MAX_ROWS = 10_000  # more would hardly change the components
CHUNK_ROWS = 10_000  # transformed at a time, which keeps the arrays of float64 small
MAX_NUMBERS = 2_000  # further ones stay as they are, since the time grows with the cube of this
# A component is divided by this power of its standard deviation. At 1, which is full whitening,
# noise becomes as large as the signal.
STRENGTH = 0.5
# Further components than one for so many rows vary more in new rows than in the training rows.
MIN_ROWS_PER_COMPONENT = 2
MIN_VARIANCE = 1e-9  # of the mean variance. Less is the rounding of float32.


@dataclass(frozen=True)
class Whitening:
    """Maps the numbers at the start of an encoded row to `(numbers - center) @ matrix`."""

    center: np.ndarray  # [numbers]
    matrix: np.ndarray  # [numbers, components], which is square

    def transform(self, inputs: np.ndarray) -> np.ndarray:
        """Return encoded rows with the components in place of the numbers."""
        n_numbers = len(self.center)
        whitened = inputs.copy()
        with one_blas_thread():  # so that the number of cores changes no bit
            for start in range(0, len(inputs), CHUNK_ROWS):
                numbers = whitened[start : start + CHUNK_ROWS, :n_numbers]
                numbers[...] = (numbers - self.center) @ self.matrix
        return whitened

    def fold_into(self, weights: Weights) -> Weights:
        """Return weights that give on the usual rows what `weights` give on whitened ones.

        The network must have biases, and neither periodic embeddings nor bins.
        """
        n_numbers = len(self.center)
        folded = {name: values.copy() for name, values in weights.items()}
        first_layer = folded["linears.0.weight"]
        on_components = first_layer[:, :n_numbers].astype(float)  # [units, components]
        if "embedding.scale" in folded:
            on_components *= folded["embedding.scale"][:n_numbers]
            folded["embedding.scale"][:n_numbers] = 1
        with one_blas_thread():
            on_numbers = on_components @ self.matrix.T
            folded["linears.0.bias"] -= on_numbers @ self.center
        first_layer[:, :n_numbers] = on_numbers
        return folded


def fit_whitening(inputs: np.ndarray, n_numbers: int, rows: np.ndarray) -> Whitening:
    """Fit the principal components of these rows' numbers, scaled to a mean variance of 1."""
    n_numbers = min(n_numbers, MAX_NUMBERS)
    rows = rows[subsample(len(rows), MAX_ROWS)]
    numbers = inputs[rows, :n_numbers].astype(float)
    center = numbers.mean(axis=0)
    variances, components = _principal_components(numbers - center)

    gains = np.zeros(n_numbers)  # nothing can be learnt about a component that never varies
    varies = variances > MIN_VARIANCE * variances.mean()
    if varies.any():
        n_reliable = min(n_numbers, len(rows) // MIN_ROWS_PER_COMPONENT)
        floor = variances[n_reliable - 1]
        deviations = np.sqrt(variances[varies].clip(min=floor))
        gains[varies] = deviations**-STRENGTH
        gains /= np.sqrt(np.mean(variances * gains**2))
    return Whitening(center, components * gains)


def _principal_components(centered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the variances, largest first, and the components as a matrix's columns."""
    with one_blas_thread():
        variances, components = np.linalg.eigh(centered.T @ centered / len(centered))
    # The signs are arbitrary, and a run that resumes on another machine needs the same ones.
    largest_entries = components[np.abs(components).argmax(axis=0), np.arange(len(variances))]
    components = components * np.sign(largest_entries)
    return variances[::-1], components[:, ::-1]
