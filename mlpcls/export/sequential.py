"""Our MLP as an `nn.Sequential` and its source code, for use without mlpcls."""

import torch
from torch import Tensor, nn

from mlpcls.errors import InputError
from mlpcls.model.architecture import Architecture, Weights
from mlpcls.model.modules import load_weights, restore_module, to_tensor
from mlpcls.model.probe import probe_module


def as_sequential(architecture: Architecture, weights: Weights) -> nn.Sequential:
    """Return the module's layers after its embedding, in the order in which it calls them.

    A module that also computes something between its layers is refused.
    """
    probe = probe_module(architecture)
    module = restore_module(architecture, probe.weights).eval()
    inputs = to_tensor(probe.inputs)
    called = _called_layers(module, inputs)
    layers = nn.Sequential(*filter(_does_something, called))
    if not _gives_the_same(layers, module, inputs):
        raise InputError(
            "This module's forward computes more than its layers do, so nn.Sequential can't hold "
            "it. Export it with --out model.onnx."
        )
    load_weights(module, weights)  # into the very layers that the Sequential holds
    return layers


def source_code(layer: nn.Module) -> str:
    """Return the call that makes a layer, as a student would write it."""
    if isinstance(layer, nn.Linear):
        no_bias = ", bias=False" if layer.bias is None else ""
        return f"nn.Linear({layer.in_features}, {layer.out_features}{no_bias})"
    if isinstance(layer, nn.Dropout):
        return f"nn.Dropout({layer.p})"
    if isinstance(layer, nn.BatchNorm1d | nn.LayerNorm) and layer.weight is not None:
        width = len(layer.weight)
        has_defaults = repr(layer) == repr(type(layer)(width))
        if has_defaults:
            return f"nn.{type(layer).__name__}({width})"
    return f"nn.{layer!r}"


@torch.no_grad()
def _called_layers(module: nn.Module, inputs: Tensor) -> list[nn.Module]:
    """Run the module, and list each call of an innermost layer outside the embedding."""
    called: list[nn.Module] = []

    def record(layer: nn.Module, arguments: object, output: object) -> None:
        called.append(layer)

    layers = set(module.modules()) - set(module.get_submodule("embedding").modules())
    hooks = [layer.register_forward_hook(record) for layer in layers if not any(layer.children())]
    module(inputs)
    for hook in hooks:
        hook.remove()
    return called


@torch.no_grad()
def _gives_the_same(layers: nn.Sequential, module: nn.Module, inputs: Tensor) -> bool:
    embedded = module.get_submodule("embedding")(inputs)
    try:
        return torch.allclose(layers(embedded), module(inputs))
    except RuntimeError:  # the layers' sizes don't follow one another
        return False


def _does_something(layer: nn.Module) -> bool:
    if isinstance(layer, nn.Dropout):
        return layer.p > 0
    return not isinstance(layer, nn.Identity)
