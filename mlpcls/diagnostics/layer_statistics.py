"""Measures the gradients, weights and units of a run's first member, whatever its module is."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import torch

from mlpcls.ensemble.fit_result import FitResult
from mlpcls.model.architecture import Architecture, Weights
from mlpcls.model.layers import layer_passes, layer_weights
from mlpcls.model.mlp import mean_loss
from mlpcls.model.modules import (
    build_module,
    load_weights,
    logits_of,
    restore_module,
    to_tensor,
    trained_parameters,
)
from mlpcls.model.torch_state import seeded, torch_threads
from mlpcls.planning.encoded_dataset import EncodedDataset

MAX_FLOPS = 5e9  # for each of the two measurements
MIN_ROWS = 128
MAX_UNIT_ROWS = 2_000
MAX_CONSTANT_DEVIATION = 1e-3  # a unit whose output varies less is constant
MAX_COPY_DIFFERENCE = 1e-5  # relative to the largest weight, which allows for rounding

# To find the range of a module's outputs. With large weights, all rows may get the same sign, so
# it takes many draws until a module that has no bound is sure to show both.
N_WEIGHT_DRAWS = 24
LARGE_WEIGHT_STD = 3.0
N_RANGE_ROWS = 16


@dataclass(frozen=True)
class Layer:
    """What a hidden layer's units have come to at the end of training."""

    width: int
    copied: float  # the share of units with another's incoming weights, at the start and the end
    dead: float  # the share whose activation turns their input into 0 on every training row
    constant: float  # the share whose output hardly differs from row to row
    r_squared: np.ndarray  # of a line from each unit's input to its output; 1 for a constant
    rotation: float  # the sine of the angle between first and last weights; decay leaves it at 0


def gradient_sizes(fitted: FitResult, encoded: EncodedDataset) -> np.ndarray:
    """The root mean square of the loss's gradient for each weight matrix, `[snapshots, layers]`."""
    architecture = dataclasses.replace(fitted.recipe.architecture, dropout=0.0)
    snapshots = fitted.main_result.snapshots
    rows = _training_rows(encoded, int(MAX_FLOPS / len(snapshots) / architecture.cost_per_row))
    labels = encoded.labels[rows]
    inputs = to_tensor(encoded.inputs[rows])
    targets = to_tensor(labels).long()
    row_weights = to_tensor(fitted.experiment.class_weights[labels] * encoded.weights[rows])
    smoothing = fitted.recipe.config.label_smoothing

    module = build_module(architecture).train()  # so that batch norm acts as it does in a step
    matrices = layer_weights(architecture, module)
    sizes = []
    with torch_threads(1), torch.enable_grad(), seeded(0):
        for snapshot in snapshots:
            load_weights(module, snapshot)
            loss = mean_loss(module(inputs), targets, row_weights, smoothing)
            gradients = torch.autograd.grad(loss, matrices, materialize_grads=True)
            sizes.append([_root_mean_square(gradient) for gradient in gradients])
    return np.array(sizes)


def hidden_layers(fitted: FitResult, encoded: EncodedDataset) -> list[Layer]:
    """The statistics of each hidden layer. Empty if the module's layers form no plain chain."""
    architecture = fitted.recipe.architecture
    n_affordable = int(MAX_FLOPS / architecture.cost_per_row)
    inputs = encoded.inputs[_training_rows(encoded, min(MAX_UNIT_ROWS, n_affordable))]
    at_start = layer_passes(architecture, fitted.main_result.snapshots[0], inputs[:2])
    at_end = layer_passes(architecture, fitted.main_result.snapshots[-1], inputs)
    return [
        _describe(layer.outputs, next_layer.inputs, start.weights, layer.weights)
        for start, layer, next_layer in zip(at_start, at_end, at_end[1:], strict=False)
    ]


@torch.no_grad()
def logit_range(fitted: FitResult, encoded: EncodedDataset) -> tuple[float, float]:
    """The lowest and the highest logit that the module gives under large random weights.

    A last linear layer then strays far in both directions, and an activation after it can't.
    """
    architecture = fitted.recipe.architecture
    unbounded = (-np.inf, np.inf)
    if architecture.runs_in_numpy:  # it was verified to be a plain MLP
        return unbounded
    inputs = encoded.inputs[_training_rows(encoded, MIN_ROWS)[:N_RANGE_ROWS]]
    if _has_relu_before_softmax(architecture, fitted.main_result.snapshots[-1], inputs):
        return (0.0, np.inf)
    module = build_module(architecture)
    draws = []
    with torch_threads(1), seeded(0):
        for _ in range(N_WEIGHT_DRAWS):
            for parameter in trained_parameters(module).values():
                parameter.normal_(0, LARGE_WEIGHT_STD)
            draws.append(logits_of(module, architecture, inputs))
    logits = np.concatenate(draws)
    logits = logits[~np.isnan(logits)]
    if len(logits) == 0:
        return unbounded
    return float(logits.min()), float(logits.max())


def _has_relu_before_softmax(
    architecture: Architecture, weights: Weights, inputs: np.ndarray
) -> bool:
    """Whether the logits come from the last layer's outputs through a ReLU.

    A softmax hides their range, since it shifts each row's logits by a constant.
    """
    passes = layer_passes(architecture, weights, inputs)
    logits = logits_of(restore_module(architecture, weights), architecture, inputs)
    if not passes or passes[-1].outputs.shape != logits.shape:
        return False
    last_outputs = torch.tensor(passes[-1].outputs)
    probabilities = torch.tensor(logits).double().softmax(dim=1)
    fits_with_relu = torch.allclose(last_outputs.relu().softmax(dim=1), probabilities, atol=1e-4)
    fits_without = torch.allclose(last_outputs.softmax(dim=1), probabilities, atol=1e-4)
    return fits_with_relu and not fits_without


def _root_mean_square(tensor: torch.Tensor) -> float:
    return tensor.double().square().mean().sqrt().item()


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


def _training_rows(encoded: EncodedDataset, n_affordable: int) -> np.ndarray:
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
