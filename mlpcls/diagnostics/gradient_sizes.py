"""Measures how large each layer's gradient was as a run's first member trained."""

import dataclasses
import functools

import numpy as np

from mlpcls.diagnostics.layer_statistics import MAX_FLOPS, training_rows
from mlpcls.engines.single_step import take_single_step
from mlpcls.engines.trainer import EngineTrainer
from mlpcls.ensemble.fit_result import FitResult
from mlpcls.model.architecture import Weights
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.planning.experiment import Recipe

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]  # their inputs, labels and weights in the loss
Gradients = list[list[np.ndarray]]  # by snapshot, and then by weight matrix


def measure_gradient_sizes(fitted: FitResult, encoded: EncodedDataset) -> np.ndarray:
    """The root mean square of the loss's gradient for each weight matrix, `[snapshots, layers]`."""
    recipe = fitted.recipe
    snapshots = fitted.main_result.snapshots
    n_affordable = int(MAX_FLOPS / len(snapshots) / recipe.architecture.cost_per_row)
    indices = training_rows(encoded, n_affordable)
    labels = encoded.labels[indices]
    weights = fitted.experiment.class_weights[labels] * encoded.weights[indices]
    rows = (encoded.inputs[indices], labels, weights)

    if recipe.config.engine == "backprop":  # such a run may not have loaded PyTorch
        gradients = _by_backprop(recipe, snapshots, rows)
    else:
        gradients = _by_autograd(recipe, snapshots, rows)
    return np.array([list(map(_root_mean_square, of_snapshot)) for of_snapshot in gradients])


def _by_backprop(recipe: Recipe, snapshots: list[Weights], rows: Rows) -> Gradients:
    from mlpcls.engines.compiled.engine import CompiledEngine

    architecture = recipe.architecture
    make_trainer = functools.partial(EngineTrainer, CompiledEngine)
    ends = take_single_step(make_trainer, recipe.config, architecture, snapshots, *rows)
    matrices = architecture.weight_matrices(architecture.parameter_shapes())
    return [[end.optimizer_state[name]["momentum_buffer"] for name in matrices] for end in ends]


def _by_autograd(recipe: Recipe, snapshots: list[Weights], rows: Rows) -> Gradients:
    import torch

    from mlpcls.model.layers import layer_weights
    from mlpcls.model.mlp import mean_loss
    from mlpcls.model.modules import build_module, load_weights, to_array, to_tensor
    from mlpcls.model.torch_state import seeded, torch_threads

    architecture = dataclasses.replace(recipe.architecture, dropout=0.0)
    inputs, labels, weights = map(to_tensor, rows)
    module = build_module(architecture).train()  # so that batch norm acts as it does in a step
    matrices = layer_weights(architecture, module)
    gradients = []
    with torch_threads(1), torch.enable_grad(), seeded(0):
        for snapshot in snapshots:
            load_weights(module, snapshot)
            loss = mean_loss(module(inputs), labels.long(), weights, recipe.config.label_smoothing)
            of_matrices = torch.autograd.grad(loss, matrices, materialize_grads=True)
            gradients.append(list(map(to_array, of_matrices)))
    return gradients


def _root_mean_square(values: np.ndarray) -> float:
    return float(np.sqrt(np.square(values, dtype=float).mean()))
