"""What each layer of a module takes and gives, which hooks record during a forward pass."""

import itertools

import numpy as np
import torch
from torch import Tensor, nn

from mlpcls.model.architecture import Architecture, LayerPass, Weights
from mlpcls.model.modules import restore_module, shapes_of, to_array, to_tensor, trained_parameters
from mlpcls.model.torch_state import seeded, torch_threads


def layer_weights(architecture: Architecture, module: nn.Module) -> list[Tensor]:
    """The weight matrix of each layer, or every trained parameter if the module has no matrix."""
    parameters = trained_parameters(module)
    names = architecture.weight_matrices(shapes_of(parameters)) or list(parameters)
    return [parameters[name] for name in names]


@torch.no_grad()
def layer_passes(
    architecture: Architecture, weights: Weights, inputs: np.ndarray
) -> list[LayerPass]:
    """The pass through each layer that has a weight matrix, or none if they form no plain chain.

    Whatever lies between two such layers counts as the activation.
    """
    module = restore_module(architecture, weights).eval()
    if len(inputs) > 1:
        _use_batch_statistics_if_untrained(module)
    matrices = set(layer_weights(architecture, module))
    matrix_of_layer = {}
    for layer in module.modules():
        for parameter in layer.parameters(recurse=False):
            if parameter in matrices:
                matrix_of_layer[layer] = parameter
    passes: list[LayerPass] = []

    def record(layer: nn.Module, arguments: tuple[object, ...], output: object) -> None:
        if len(arguments) == 1 and isinstance(arguments[0], Tensor) and isinstance(output, Tensor):
            passes.append(_layer_pass(layer, arguments[0], matrix_of_layer[layer], output))

    for layer in matrix_of_layer:
        layer.register_forward_hook(record)
    with torch_threads(1), seeded(0):
        module(to_tensor(inputs).float())
    return passes if _is_chain(passes) else []


def _use_batch_statistics_if_untrained(module: nn.Module) -> None:
    """Before its first step, batch norm has no running statistics, and would not normalise."""
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm1d) and layer.num_batches_tracked == 0:
            layer.train()


def _layer_pass(layer: nn.Module, inputs: Tensor, matrix: Tensor, outputs: Tensor) -> LayerPass:
    """Copies of the tensors, since an in-place activation would overwrite them."""
    weights = to_array(matrix).astype(float)
    maps_inputs_to_units = weights.shape == (*inputs.shape[1:], *outputs.shape[1:])
    if isinstance(layer, nn.Linear) or not maps_inputs_to_units:
        weights = weights.T
    return LayerPass(to_array(inputs).astype(float), weights, to_array(outputs).astype(float))


def _is_chain(passes: list[LayerPass]) -> bool:
    """Whether all layers are dense, and each takes as many values as the one before it gives."""
    if any(layer.inputs.ndim != 2 or layer.weights.ndim != 2 for layer in passes):
        return False
    pairs = itertools.pairwise(passes)
    return all(earlier.outputs.shape == later.inputs.shape for earlier, later in pairs)
