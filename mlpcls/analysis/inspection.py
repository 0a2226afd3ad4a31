"""Looks inside a trained network: gradient sizes, the state of its units, and which columns it leans on."""

import itertools

import numpy as np
import torch

from mlpcls import metrics
from mlpcls.model.classifier import Classifier
from mlpcls.model.network import build, row_losses
from mlpcls.model.shape import Shape

MOST_FLOPS = 2e10  # for each of these, which sets how many rows it looks at
MOST_RANKED_COLUMNS = 1_000


def rows_within_budget(shape: Shape, n_passes: int) -> int:
    return int(np.clip(MOST_FLOPS / n_passes / shape.cost_per_row, 50, 1_000))


def gradient_sizes(shape: Shape, snapshots: np.ndarray, inputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The root mean square of each layer's weight gradient, `[snapshots, layers]`. Snapshots pass as members."""
    module, n = build(shape, torch.tensor(snapshots)), min(128, rows_within_budget(shape, len(snapshots)))
    weights = [module.get_parameter(f"weight{layer}") for layer in range(len(shape.hidden) + 1)]
    losses = row_losses(module(torch.tensor(inputs[:n])), torch.tensor(labels[:n]).long().expand(len(snapshots), -1))
    gradients = torch.autograd.grad(losses.mean(1).sum(), weights)
    return torch.stack([gradient.double().square().mean((1, 2)).sqrt() for gradient in gradients], dim=1).numpy()


def copied_units(shape: Shape, weights: np.ndarray) -> np.ndarray:
    """Per hidden layer, the share of units that have the same incoming weights as another."""
    shares = []
    for layer in range(len(shape.hidden)):
        incoming = weights[shape.spans()[f"weight{layer}"]].reshape(shape.widths[layer], -1).astype(float)
        # Copies lie side by side once units are sorted by a random projection of their weights.
        incoming = incoming[:, np.argsort(np.random.default_rng(0).normal(size=len(incoming)) @ incoming)]
        alike = np.abs(np.diff(incoming)).max(axis=0) <= 1e-5 * np.abs(incoming).max()
        shares.append((np.append(alike, False) | np.append(False, alike)).mean())
    return np.array(shares)


@torch.no_grad()
def silent_units(shape: Shape, weights: np.ndarray, inputs: np.ndarray) -> list[float]:
    """Per hidden layer, the share of units that none of these rows makes positive."""
    rows = torch.tensor(inputs[: rows_within_budget(shape, 1)])
    outputs = build(shape, torch.tensor(weights[None])).layer_outputs(rows)[:-1]
    return [float((output[0] <= 0).all(0).double().mean()) for output in outputs]


def importances(classifier: Classifier, inputs: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> dict[str, float]:
    """How much the loss on these dev rows rises when one column is shuffled. Each row goes to its own fold's member."""
    sources, names = np.array(classifier.encoder.sources), list(classifier.encoder.formats)
    if len(names) > MOST_RANKED_COLUMNS:
        return {}
    rng = np.random.default_rng(0)
    rows = np.lexsort((rng.random(len(folds)), folds))[: rows_within_budget(classifier.module.shape, len(names))]
    rises = np.zeros(len(names))
    for fold in np.unique(folds[rows]):
        member, own = classifier.member(fold), rows[folds[rows] == fold]
        intact, others = inputs[own], inputs[rng.choice(len(inputs), len(own), replace=False)]
        versions = itertools.chain([intact], (np.where(sources == name, others, intact) for name in names))
        losses = np.array([metrics.mean_loss(member.log_probabilities(each), labels[own]) for each in versions])
        rises += (losses[1:] - losses[0]) * len(own) / len(rows)
    return dict(zip(names, rises.tolist(), strict=True))
