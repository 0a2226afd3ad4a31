"""Measures the weights and units of a run's first member, whatever its module is."""

from dataclasses import dataclass

import numpy as np

from mlpcls.ensemble.fit_result import FitResult
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.prediction.ensemble import Ensemble

MAX_FLOPS = 5e9  # for a measurement of the units, and for one of the gradients
MIN_ROWS = 128
MAX_UNIT_ROWS = 2_000
MAX_CONSTANT_DEVIATION = 1e-3  # a unit whose output varies less is constant
MAX_COPY_DIFFERENCE = 1e-5  # relative to the largest weight, which allows for rounding


@dataclass(frozen=True)
class Layer:
    """What a hidden layer's units have come to at the end of training."""

    width: int
    copied: float  # the share of units with another's incoming weights, at the start and the end
    dead: float  # the share whose activation turns their input into 0 on every training row
    constant: float  # the share whose output hardly differs from row to row
    r_squared: np.ndarray  # of a line from each unit's input to its output; 1 for a constant
    rotation: float  # the sine of the angle between first and last weights; decay leaves it at 0


def hidden_layers(fitted: FitResult, encoded: EncodedDataset) -> list[Layer]:
    """The statistics of each hidden layer. Empty if the module's layers form no plain chain."""
    architecture = fitted.recipe.architecture
    n_affordable = int(MAX_FLOPS / architecture.cost_per_row)
    inputs = encoded.inputs[training_rows(encoded, min(MAX_UNIT_ROWS, n_affordable))]
    snapshots = fitted.main_result.snapshots
    at_start = Ensemble(architecture, [snapshots[0]]).layer_passes(inputs[:2])
    at_end = Ensemble(architecture, [snapshots[-1]]).layer_passes(inputs)
    return [
        _describe(layer.outputs, next_layer.inputs, start.weights, layer.weights)
        for start, layer, next_layer in zip(at_start, at_end, at_end[1:], strict=False)
    ]


def _describe(z: np.ndarray, a: np.ndarray, first: np.ndarray, last: np.ndarray) -> Layer:
    """`z` and `a` are `[rows, units]`, before and after the activation.

    `first` and `last` are the weights `[inputs, units]` before and after training.
    """
    covariances = ((z - z.mean(axis=0)) * (a - a.mean(axis=0))).mean(axis=0)
    variances = z.var(axis=0) * a.var(axis=0)
    r_squared = np.ones(len(variances))
    np.divide(covariances**2, variances, out=r_squared, where=variances > 0)
    is_dead = (a == 0).all(axis=0) & z.any(axis=0)  # an input of 0 gives 0 through a tanh too
    return Layer(
        width=z.shape[1],
        copied=min(_share_of_copies(first), _share_of_copies(last)),
        dead=float(is_dead.mean()),
        constant=float((a.std(axis=0) < MAX_CONSTANT_DEVIATION).mean()),
        r_squared=r_squared,
        rotation=_rotation(first, last),
    )


def _rotation(first: np.ndarray, last: np.ndarray) -> float:
    """The sine of the angle between two weight matrices. Leaving zero counts as a right angle."""
    norms = np.linalg.norm(first) * np.linalg.norm(last)
    if not norms:
        return float(last.any())
    cosine = np.vdot(first, last) / norms
    return float(np.sqrt(max(0, 1 - cosine**2)))


def _share_of_copies(weights: np.ndarray) -> float:
    """The share of units whose incoming weights, a column of `weights`, equal another unit's."""
    # Copies lie side by side once the units are sorted by a random projection of their weights.
    projection = np.random.default_rng(0).normal(size=len(weights)) @ weights
    ordered = weights[:, np.argsort(projection)]
    differences = np.abs(np.diff(ordered)).max(axis=0)
    equals_next = differences <= MAX_COPY_DIFFERENCE * np.abs(weights).max()
    is_copy = np.append(equals_next, False) | np.append(False, equals_next)
    return float(is_copy.mean())


def training_rows(encoded: EncodedDataset, n_affordable: int) -> np.ndarray:
    """The first member's training rows, or a stratified sample of them.

    Uneven classes in a sample would add a gradient that training never had.
    """
    rows, _ = encoded.member_rows(0)
    n_wanted = max(MIN_ROWS, n_affordable)
    if len(rows) <= n_wanted:
        return rows
    shuffled = np.random.default_rng(0).permutation(rows)
    by_class = shuffled[np.argsort(encoded.labels[shuffled], kind="stable")]
    evenly_spaced = np.linspace(0, len(rows) - 1, n_wanted).round().astype(int)
    return np.sort(by_class[evenly_spaced])
