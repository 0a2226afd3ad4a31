"""Looks inside the first member of a network, be it ours or a user's module: its gradients, weights and units."""

import itertools
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from mlpcls.ensemble.fit import FitResult
from mlpcls.model.architecture import Architecture
from mlpcls.model.mlp import mean_loss
from mlpcls.model.modules import build
from mlpcls.model.torch_state import seeded, torch_threads
from mlpcls.planning.encoded_dataset import EncodedDataset

MAX_FLOPS = 5e9  # for one look
MIN_ROWS = 128
MAX_UNIT_ROWS = 2_000
CONSTANT = 1e-3  # a standard deviation


@dataclass(frozen=True)
class Layer:
    """What a hidden layer's units have come to at the end of training."""

    width: int
    copied: float  # the share of units that had the same incoming weights as another, at the start and at the end
    dead: float  # the share whose output is 0 on every training row
    constant: float  # the share whose output hardly differs from row to row
    r_squared: np.ndarray  # of a line from each unit's input to its output. It is 1 for a constant.
    rotation: float  # the sine of the angle between the first and the last weights, which decay leaves at 0


def gradient_sizes(fitted: FitResult, encoded: EncodedDataset) -> np.ndarray:
    """The root mean square of the training loss's gradient for each weight matrix, `[snapshots, layers]`."""
    shape = fitted.recipe.architecture
    snapshots = torch.tensor(fitted.main_result.snapshots)
    rows = _training_rows(encoded, int(MAX_FLOPS / len(snapshots) / shape.cost_per_row))
    inputs = torch.tensor(encoded.inputs[rows])
    labels = torch.tensor(encoded.labels[rows]).long()
    row_weights = torch.tensor(
        fitted.experiment.class_weights[encoded.labels[rows]] * encoded.weights[rows]
    )
    weights = snapshots[0].clone()
    module = build(
        shape, weights
    ).train()  # a user's batch norm and dropout act as they do in a step
    matrices = [module.get_parameter(shape.module_path(name)) for name in _matrix_names(shape)]
    sizes = []
    with torch_threads(1), torch.enable_grad(), seeded(0):
        for snapshot in snapshots:
            weights.copy_(snapshot)
            loss = mean_loss(
                module(inputs), labels, row_weights, fitted.recipe.config.label_smoothing
            )
            gradients = torch.autograd.grad(loss, matrices, materialize_grads=True)
            sizes.append(
                [gradient.double().square().mean().sqrt().item() for gradient in gradients]
            )
    return np.array(sizes)


def hidden_layers(fitted: FitResult, encoded: EncodedDataset) -> list[Layer]:
    shape = fitted.recipe.architecture
    inputs = encoded.inputs[
        _training_rows(encoded, min(MAX_UNIT_ROWS, int(MAX_FLOPS / shape.cost_per_row)))
    ]
    first = layer_passes(shape, fitted.main_result.snapshots[0], inputs[:2])
    last = layer_passes(shape, fitted.main_result.snapshots[-1], inputs)
    return [
        _describe(z, a, start, end)
        for (_, start, _), (_, end, z), (a, _, _) in zip(first, last, last[1:], strict=False)
    ]


@torch.no_grad()
def layer_passes(
    shape: Architecture, flat: np.ndarray, inputs: np.ndarray
) -> list[tuple[np.ndarray, ...]]:
    """Each layer's input, its weights `[inputs, units]` and its output. Empty if the layers make no plain chain.

    Whatever lies between two weight matrices counts as the activation.
    """
    module = build(shape, torch.tensor(flat)).eval()
    paths = map(shape.module_path, _matrix_names(shape))
    matrix_of = {
        module.get_submodule(path.rpartition(".")[0]): module.get_parameter(path) for path in paths
    }
    passes: list[tuple[np.ndarray, ...]] = []

    def note(layer: nn.Module, given: tuple[object, ...], output: object) -> None:
        if len(given) == 1 and isinstance(given[0], Tensor) and isinstance(output, Tensor):
            # Copies, since an in-place activation would overwrite them.
            x, weights, z = (
                each.numpy().astype(float) for each in (given[0], matrix_of[layer], output)
            )
            is_transposed = (
                isinstance(layer, nn.Linear) or weights.shape != x.shape[1:] + z.shape[1:]
            )
            passes.append((x, weights.T if is_transposed else weights, z))

    for layer in matrix_of:
        layer.register_forward_hook(note)
    with torch_threads(1), seeded(0):
        module(torch.tensor(inputs, dtype=torch.float32))
    is_chain = all(z.shape == a.shape for (_, _, z), (a, _, _) in itertools.pairwise(passes))
    return (
        passes if is_chain and all(x.ndim == weights.ndim == 2 for x, weights, _ in passes) else []
    )


def _describe(z: np.ndarray, a: np.ndarray, start: np.ndarray, end: np.ndarray) -> Layer:
    """From `[rows, units]` before and after the activation, and the first and last weights `[inputs, units]`."""
    covariance = ((z - z.mean(0)) * (a - a.mean(0))).mean(0)
    variances = z.var(0) * a.var(0)
    norms = np.linalg.norm(start) * np.linalg.norm(end)
    return Layer(
        width=z.shape[1],
        copied=min(_copied(start), _copied(end)),
        dead=float((a == 0).all(0).mean()),
        constant=float((a.std(0) < CONSTANT).mean()),
        r_squared=np.divide(
            covariance**2, variances, out=np.ones(len(variances)), where=variances > 0
        ),
        rotation=float(
            np.sqrt(max(0, 1 - (np.vdot(start, end) / norms) ** 2)) if norms else end.any()
        ),
    )


def _matrix_names(shape: Architecture) -> list[str]:
    """Of the layers' weights, without an embedding's."""
    names = [
        name for name in shape.trained() if not shape.module_path(name).startswith("embedding.")
    ]
    return [name for name in names if len(shape.parameters()[name]) > 1] or names


def _training_rows(encoded: EncodedDataset, n_affordable: int) -> np.ndarray:
    """All of them where that is affordable. Uneven classes in a sample would add a gradient that training never had."""
    rows = encoded.member_rows(0)[0]
    most = max(MIN_ROWS, n_affordable)
    if len(rows) <= most:
        return rows
    shuffled = np.random.default_rng(0).permutation(rows)
    by_class = shuffled[np.argsort(encoded.labels[shuffled], kind="stable")]
    return np.sort(by_class[np.linspace(0, len(rows) - 1, most).round().astype(int)])


def _copied(incoming: np.ndarray) -> float:
    # Copies lie side by side once units are sorted by a random projection of their weights.
    incoming = incoming[
        :, np.argsort(np.random.default_rng(0).normal(size=len(incoming)) @ incoming)
    ]
    alike = np.abs(np.diff(incoming)).max(axis=0) <= 1e-5 * np.abs(incoming).max()
    return float((np.append(alike, False) | np.append(False, alike)).mean())
