"""Looks inside a trained network: gradient sizes, and the state of its units."""

import numpy as np
import torch

from mlpcls.analysis.budget import rows_within_budget
from mlpcls.model.network import build, row_losses
from mlpcls.model.shape import Shape
from mlpcls.training.fit import Fit
from mlpcls.training.problem import Problem


def probe_rows(problem: Problem) -> np.ndarray:
    """Some of the first member's training rows, on which to look inside it."""
    return np.random.default_rng(0).permutation(problem.member_rows(0)[0])[:1_000]


def gradient_sizes(fitted: Fit, problem: Problem) -> np.ndarray:
    """The root mean square of each layer's weight gradient, `[snapshots, layers]`. Snapshots pass as members."""
    shape, snapshots = fitted.recipe.shape, fitted.lead.snapshots
    if fitted.classifier.is_own:
        return np.zeros((len(snapshots), 1))
    rows = probe_rows(problem)[: min(128, rows_within_budget(shape, len(snapshots)))]
    module = build(shape, torch.tensor(snapshots))
    weights = [module.get_parameter(f"weight{layer}") for layer in range(len(shape.hidden) + 1)]
    labels = torch.tensor(problem.labels[rows]).long().expand(len(snapshots), -1)
    losses = row_losses(module(torch.tensor(problem.inputs[rows])), labels)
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
