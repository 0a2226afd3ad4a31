"""Our MLP as an `nn.Sequential` and its source code, for use without mlpcls."""

import torch
from torch import nn

from mlpcls.errors import InputError
from mlpcls.model.architecture import Architecture, Weights
from mlpcls.model.modules import load_weights, restore_module, to_tensor
from mlpcls.model.probe import probe_module


def as_sequential(architecture: Architecture, weights: Weights) -> nn.Sequential:
    """The module's layers after its embedding, in the order in which it calls them.

    A module that also computes something between its layers is refused.
    """
    probe = probe_module(architecture)
    module = restore_module(architecture, probe.weights).eval()
    embedding = module.get_submodule("embedding")
    called: list[nn.Module] = []
    hooks = [
        layer.register_forward_hook(lambda layer, *_: called.append(layer))
        for layer in set(module.modules()) - set(embedding.modules())
        if not any(layer.children())
    ]
    inputs = to_tensor(probe.inputs)
    with torch.no_grad():
        logits = module(inputs)
        for hook in hooks:
            hook.remove()
        layers = nn.Sequential(*filter(_does_something, called))
        try:
            is_same = torch.allclose(layers(embedding(inputs)), logits)
        except RuntimeError:  # the layers' sizes don't follow one another
            is_same = False
    if not is_same:
        raise InputError(
            "This module's forward computes more than its layers do, so nn.Sequential can't hold "
            "it. Export it with --out model.onnx."
        )
    load_weights(module, weights)
    return layers


def source_code(layer: nn.Module) -> str:
    """The call that makes a layer, as a student would write it."""
    if isinstance(layer, nn.Linear):
        no_bias = ", bias=False" if layer.bias is None else ""
        return f"nn.Linear({layer.in_features}, {layer.out_features}{no_bias})"
    if isinstance(layer, nn.Dropout):
        return f"nn.Dropout({layer.p})"
    return f"nn.{layer!r}"


def _does_something(layer: nn.Module) -> bool:
    if isinstance(layer, nn.Dropout):
        return layer.p > 0
    return not isinstance(layer, nn.Identity)
