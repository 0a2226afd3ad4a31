"""Looks inside the first member of a network, be it ours or a user's module: its gradients, weights and units."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from mlpcls.model import custom_module
from mlpcls.model.architecture import Architecture
from mlpcls.model.custom import CustomArchitecture, users_code
from mlpcls.model.mlp import build, row_losses
from mlpcls.training.encoded_dataset import EncodedDataset
from mlpcls.training.engines.threads import torch_threads
from mlpcls.training.fit import FitResult

MOST_FLOPS = 5e9  # for one look
MOST_VALUES = 2**20  # in the layers at a time
FEWEST_ROWS = 128
MOST_UNIT_ROWS = 2_000
FLAT = 1e-3  # a standard deviation


@dataclass(frozen=True)
class Layer:
    """What a hidden layer's units have come to at the end of training."""

    width: int
    copied: float  # the share of units that had the same incoming weights as another, at the start and at the end
    silent: float  # the share whose output is 0 on every training row
    flat: float  # the share whose output hardly differs from row to row
    straightness: np.ndarray  # per unit: the share of its output's variance that a line in its input explains
    weight_size: float  # the root mean square of the incoming weights
    turn: float  # how far those have turned since the start: the sine of the angle, which decay leaves at 0


def gradient_sizes(fitted: FitResult, encoded: EncodedDataset) -> np.ndarray:
    """The root mean square of the training loss's gradient for each weight matrix, `[snapshots, layers]`."""
    shape = fitted.recipe.shape
    snapshots = torch.tensor(fitted.lead.snapshots)
    rows = _training_rows(encoded, int(MOST_FLOPS / len(snapshots) / shape.cost_per_row))
    inputs = torch.tensor(encoded.inputs[rows])
    labels = torch.tensor(encoded.labels[rows]).long()
    row_weights = torch.tensor(fitted.experiment.class_weights)[labels] / len(rows)

    def sizes(logits: Tensor, matrices: Sequence[Tensor]) -> Tensor:
        losses = row_losses(logits, labels.expand(len(logits), -1), fitted.recipe.config.label_smoothing)
        gradients = torch.autograd.grad((losses * row_weights).sum(), matrices, materialize_grads=True)
        return torch.stack([each.double().reshape(len(logits), -1).square().mean(1).sqrt() for each in gradients], 1)

    with torch_threads(1), torch.enable_grad():
        if not isinstance(shape, CustomArchitecture):  # snapshots pass as members
            n_together = max(1, MOST_VALUES // (len(rows) * shape.values_per_row))
            networks = (build(shape, some) for some in snapshots.split(n_together))
            names = _matrix_names(shape)
            return torch.cat([sizes(each(inputs), list(map(each.get_parameter, names))) for each in networks]).numpy()
        flat = snapshots[0].clone()
        module = custom_module.restored(shape, flat).train()  # batch norm and dropout act as they do in a step
        matrices = [module.get_parameter(name) for name in _matrix_names(shape)]
        found = []
        with custom_module.seeded(0), users_code():
            for snapshot in snapshots:
                flat.copy_(snapshot)
                found.append(
                    sizes(custom_module.call(module, custom_module.widen(inputs, shape), shape)[None], matrices)
                )
        return torch.cat(found).numpy()


@torch.no_grad()
def hidden_layers(fitted: FitResult, encoded: EncodedDataset) -> list[Layer]:
    """Empty for a module that is no plain chain of layers."""
    shape = fitted.recipe.shape
    first, last = fitted.lead.snapshots[[0, -1]]
    rows = _training_rows(encoded, min(MOST_UNIT_ROWS, int(MOST_FLOPS / shape.cost_per_row)))
    weights = torch.tensor(last)
    inputs = torch.tensor(encoded.inputs[rows])
    with torch_threads(1):
        seen = (
            _own_units(shape, weights, inputs)
            if isinstance(shape, CustomArchitecture)
            else _our_units(shape, weights, inputs)
        )
    layers = []
    for units in seen:
        start, end = (units.incoming(shape, flat) for flat in (first, last))
        layer = Layer(
            width=units.z.shape[1],
            copied=min(_copied(start), _copied(end)),
            silent=float((units.a == 0).all(0).double().mean()),
            flat=float((units.a.std(0, correction=0) < FLAT).double().mean()),
            straightness=_straightness(units.z.double().numpy(), units.a.double().numpy()),
            weight_size=float(np.sqrt(np.mean(end**2))),
            turn=_turn(start, end),
        )
        layers.append(layer)
    return layers


@dataclass(frozen=True)
class _Units:
    """One hidden layer on some rows."""

    z: Tensor  # [rows, units], before the activation
    a: Tensor  # and what the next layer gets
    matrix: str
    is_transposed: bool = False  # nn.Linear keeps its weights as [out, in]

    def incoming(self, shape: Architecture, flat: np.ndarray) -> np.ndarray:
        weights = shape.unpack(flat[None])[self.matrix][0].astype(float)
        return weights.T if self.is_transposed else weights


def _our_units(shape: Architecture, flat: Tensor, inputs: Tensor) -> list[_Units]:
    network = build(shape, flat[None])
    outputs = [each[0] for each in (network.embed(inputs), *network.layer_outputs(inputs)[:-1])]
    units = []
    for layer, (x, a) in enumerate(itertools.pairwise(outputs)):
        bias = network.get_parameter(f"bias{layer}") if shape.bias else 0
        units.append(_Units(x @ network.get_parameter(f"weight{layer}")[0] + bias, a, f"weight{layer}"))
    return units


def _own_units(shape: CustomArchitecture, flat: Tensor, inputs: Tensor) -> list[_Units]:
    """Whatever lies between one weight matrix and the next counts as the activation."""
    module = custom_module.restored(shape, flat).eval()
    matrix_of = {module.get_submodule(name.rpartition(".")[0]): name for name in _matrix_names(shape)}
    calls = []

    def note(layer: nn.Module, given: tuple[object, ...], output: object) -> None:
        if len(given) == 1 and isinstance(given[0], Tensor) and isinstance(output, Tensor):
            calls.append((layer, given[0].clone(), output.clone()))  # an in-place activation would overwrite them

    for layer in matrix_of:
        layer.register_forward_hook(note)
    with custom_module.seeded(0):
        custom_module.call(module, custom_module.widen(inputs, shape), shape)
    units = []
    for (layer, x, z), (_, a, _) in itertools.pairwise(calls):
        size = shape.parameters()[matrix_of[layer]]
        if not (z.ndim == len(size) == 2 and a.shape == z.shape):
            return []
        is_transposed = isinstance(layer, nn.Linear) or size != (x.shape[1], z.shape[1])
        units.append(_Units(z, a, matrix_of[layer], is_transposed))
    return units


def _matrix_names(shape: Architecture) -> list[str]:
    if not isinstance(shape, CustomArchitecture):
        return [f"weight{layer}" for layer in range(len(shape.hidden) + 1)]
    return [name for name, size in shape.learnt if len(size) > 1] or [name for name, _ in shape.learnt]


def _training_rows(encoded: EncodedDataset, n_affordable: int) -> np.ndarray:
    """All of them where that is affordable. Uneven classes in a sample would add a gradient that training never had."""
    rows = encoded.member_rows(0)[0]
    most = max(FEWEST_ROWS, n_affordable)
    if len(rows) <= most:
        return rows
    shuffled = np.random.default_rng(0).permutation(rows)
    by_class = shuffled[np.argsort(encoded.labels[shuffled], kind="stable")]
    return np.sort(by_class[np.linspace(0, len(rows) - 1, most).round().astype(int)])


def _copied(incoming: np.ndarray) -> float:
    # Copies lie side by side once units are sorted by a random projection of their weights.
    incoming = incoming[:, np.argsort(np.random.default_rng(0).normal(size=len(incoming)) @ incoming)]
    alike = np.abs(np.diff(incoming)).max(axis=0) <= 1e-5 * np.abs(incoming).max()
    return float((np.append(alike, False) | np.append(False, alike)).mean())


def _straightness(z: np.ndarray, a: np.ndarray) -> np.ndarray:
    """The squared correlation of each unit's input and output. A constant output is a straight line too."""
    covariance = ((z - z.mean(0)) * (a - a.mean(0))).mean(0)
    variances = z.var(0) * a.var(0)
    return np.divide(covariance**2, variances, out=np.ones(len(variances)), where=variances > 0)


def _turn(start: np.ndarray, end: np.ndarray) -> float:
    lengths = np.linalg.norm(start) * np.linalg.norm(end)
    return float(np.sqrt(max(0, 1 - (np.vdot(start, end) / lengths) ** 2))) if lengths else float(end.any())
