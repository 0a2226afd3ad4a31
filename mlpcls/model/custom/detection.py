"""Tries a user's model on made-up rows before training, to find what it takes and returns."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_hook

from mlpcls.config.schema import Config
from mlpcls.data.encoding import Encoder
from mlpcls.errors import InputError
from mlpcls.model.architecture import Architecture
from mlpcls.model.by_hand.module import HandModel, hand_layers
from mlpcls.model.custom import checks
from mlpcls.model.custom.architecture import CustomArchitecture
from mlpcls.model.custom.arguments import (
    constructor_arguments,
    leading_inputs_argument,
    takes_sizes_by_position,
)
from mlpcls.model.custom.gradients import check_model_gradients
from mlpcls.model.custom.images import ImageLayout, image_layouts
from mlpcls.model.custom.loading import Builder, ReadyMade, builder_name
from mlpcls.model.custom.loss import (
    OwnLoss,
    adapt_loss,
    describe_mismatch,
    describe_unscored_class,
    require_right_sign,
)
from mlpcls.model.custom.outputs import last_activation_of
from mlpcls.model.custom.wrapper import TwoOutputsNeeded, call_module
from mlpcls.model.torch_state import seeded, torch_threads

N_WEIGHT_DRAWS = 12  # enough for some logit to leave the range from 0 to 1
LARGE_WEIGHT_STD = 3.0


@np.errstate(all="ignore")  # a layer in NumPy may overflow under the made-up weights
def custom_architecture(
    builder: Builder, config: Config, ours: Architecture, encoder: Encoder, loss_fn: Any = None
) -> CustomArchitecture:
    """Describe the model that replaces `ours`, and refuse it if it can't be trained."""
    with torch_threads(1), seeded(0), torch.enable_grad():
        architecture = _first_layout_that_runs(builder, config, ours, encoder)
        module, rows = checks.module_and_rows(architecture)
        architecture = _with_tensors(architecture, module)
        checks.require_registered_layers(module, rows, architecture)
        architecture = replace(
            architecture,
            layers=_layer_summary(module),
            is_by_hand=bool(hand_layers(module)),
            last_activation=_find_last_activation(architecture),
        )
        loss, problems = check_loss(loss_fn, architecture.n_outputs, architecture.last_activation)
        problems += checks.find_problems(module, rows, architecture)
        gradients = check_model_gradients(module, rows, architecture, loss)
    if gradients.problem is not None:
        problems.append(gradients.problem)
    return replace(architecture, convention=gradients.convention, problems=tuple(problems))


def check_loss(
    loss_fn: Any, n_outputs: int, last_activation: str = "identity"
) -> tuple[OwnLoss | None, list[str]]:
    """The user's loss, if there is one, and messages on how it doesn't suit such outputs."""
    if loss_fn is None:
        return None, []
    loss = adapt_loss(loss_fn, n_outputs, last_activation, device="cpu")
    require_right_sign(loss, n_outputs, last_activation)
    for describe in (describe_mismatch, describe_unscored_class):
        problem = describe(loss, n_outputs, last_activation)
        if problem is not None:
            return loss, [problem]
    return loss, []


def _first_layout_that_runs(
    builder: Builder, config: Config, ours: Architecture, encoder: Encoder
) -> CustomArchitecture:
    """The model on flat rows, or else on images, if the rows are such.

    If it takes neither, the error is that of the layout that came through the most layers.
    """
    failures = []
    for layout in (ImageLayout(), *image_layouts(encoder)):
        architecture = _describe_call(builder, config, ours, layout)
        n_layers_passed, error = _try_forward(architecture)
        if error is None:
            return architecture
        if isinstance(error, TwoOutputsNeeded):
            raise error
        failures.append((n_layers_passed, error))
    _, furthest_error = max(failures, key=lambda failure: failure[0])
    raise furthest_error


def _try_forward(architecture: CustomArchitecture) -> tuple[int, InputError | None]:
    """Build the model and run it. Return how many layers gave an output, and the error if any."""
    passed: list[nn.Module] = []
    try:
        module, rows = checks.module_and_rows(architecture)
    except InputError as error:
        return 0, error
    try:
        with register_module_forward_hook(lambda layer, *_: passed.append(layer)):
            call_module(module.eval(), rows, architecture)
    except InputError as error:
        shape = [len(rows), *architecture.input_shape]
        return len(passed), type(error)(f"{error}\nforward was given the shape {shape}.")
    return len(passed), None


def _describe_call(
    builder: Builder, config: Config, ours: Architecture, layout: ImageLayout
) -> CustomArchitecture:
    """What is known before the model is built: its rows, and its builder's arguments."""
    architecture = CustomArchitecture(
        n_numbers=ours.n_numbers,
        levels=ours.levels,
        texts=ours.texts,
        hidden=(),
        n_outputs=ours.n_outputs,
        activation="identity",
        name=builder_name(builder),
        builder=builder,
        is_ready_made=isinstance(builder, ReadyMade),
        image_layout=layout,
    )
    arguments = constructor_arguments(builder, config, architecture.input_shape, ours.n_outputs)
    if takes_sizes_by_position(builder, arguments):
        return architecture
    first = leading_inputs_argument(builder)
    if first is not None and not layout.shape:
        del arguments[first]
        return replace(architecture, arguments=tuple(arguments.items()))
    return replace(architecture, arguments=tuple(arguments.items()), takes_inputs_first=False)


def _with_tensors(architecture: CustomArchitecture, module: nn.Module) -> CustomArchitecture:
    """The architecture with the names and shapes of the module's parameters and buffers."""
    learnt = []
    carried = []
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        if tensor.requires_grad:
            learnt.append((name, tuple(tensor.shape)))
        else:
            carried.append((name, tuple(tensor.shape)))
    if not learnt:
        raise InputError(
            f"{architecture.name} has no parameters to train. Make its layers in __init__ and keep "
            "them as attributes, in an nn.ModuleList if there is a list of them."
        )
    return replace(architecture, learnt=tuple(learnt), carried=tuple(carried))


def _layer_summary(module: nn.Module) -> str:
    """The innermost layers as a student writes them, such as "Linear(2, 8), ReLU()"."""
    layers = [module]
    if not isinstance(module, HandModel):
        layers = [layer for layer in module.modules() if not any(layer.children())]
    summary = ", ".join(map(repr, layers))
    return re.sub(r"(in|out)_features=|, (bias=True|inplace=False)", "", summary)


@torch.no_grad()
def _find_last_activation(architecture: CustomArchitecture) -> str:
    """The function that the model ends in, from its outputs under large random weights."""
    module, rows = checks.module_and_rows(architecture)
    draws = []
    for _ in range(N_WEIGHT_DRAWS):
        draws.append(call_module(module.eval(), torch.randn_like(rows), architecture))
        for parameter in module.parameters():
            parameter.normal_(0, LARGE_WEIGHT_STD)
    outputs = torch.cat(draws)
    outputs = outputs[outputs.isfinite().all(dim=1)]
    if not len(outputs):
        return "identity"
    if outputs.min() < outputs.max():
        return last_activation_of(outputs)
    message = f"{architecture.name} returns {outputs[0, 0].item():zg} for every row"
    if architecture.n_outputs == 1:
        raise TwoOutputsNeeded(
            f"{message}, as a softmax or log_softmax over one output would. "
            "Add --set loss=cross_entropy to have an output for each class."
        )
    raise InputError(f"{message}, whatever its weights are.")
