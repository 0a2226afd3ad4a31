"""The user's own model, optimizer, scheduler and loss, as the Runner of a member needs them."""

import contextlib
import dataclasses
import math
import numbers
from collections.abc import Callable

import torch
from torch import Tensor, nn

from mlpcls.errors import InputError
from mlpcls.model.architecture import Architecture
from mlpcls.model.by_hand.module import hand_layers, weights_in_layers
from mlpcls.model.custom.architecture import CustomArchitecture
from mlpcls.model.custom.loading import users_code
from mlpcls.model.custom.loss import adapt_loss
from mlpcls.model.custom.outputs import with_convention
from mlpcls.model.custom.own_functions import is_made
from mlpcls.model.custom.wrapper import CustomModule
from mlpcls.model.modules import trained_parameters
from mlpcls.training.job import Job, OptimizerState
from mlpcls.training.step_watcher import (
    StepWatcher,
    keeps_layer_gradients,
    keeps_parameter_gradients,
)

LR_ATTRIBUTES = ("lr", "learning_rate", "init_lr")  # of an optimizer that is written by hand

BatchLoss = Callable[[Tensor, Tensor, Tensor], Tensor]  # of the logits, labels and row weights


def architecture_to_train(job: Job) -> Architecture:
    """The job's architecture. For a ready-made model, it builds that very object and no copy."""
    model = job.functions.model
    if model is None:
        return job.architecture
    assert isinstance(job.architecture, CustomArchitecture)
    return dataclasses.replace(job.architecture, builder=lambda: model)


class OwnOptimizer:
    """The user's optimizer, with its scheduler. It needs only a method `step`."""

    def __init__(self, job: Job, model: nn.Module) -> None:
        self.model = model
        self.optimizer = job.functions.optimizer
        self.scheduler = job.functions.scheduler
        # One that was made for layers by hand updates their arrays, and not our parameters.
        self.updates_layers = is_made(self.optimizer) and bool(hand_layers(model))
        with users_code():
            if not is_made(self.optimizer):
                self.optimizer = self.optimizer(list(trained_parameters(model).values()))
            if self.scheduler is not None and not is_made(self.scheduler):
                self.scheduler = self.scheduler(self.optimizer)
        reads_parameters = isinstance(self.optimizer, torch.optim.Optimizer)
        self.reads_layers = self.updates_layers and not reads_parameters
        if job.config.clip is not None and self.reads_layers:
            raise InputError(
                "clip would have no effect, since your optimizer reads the gradients from your "
                "layers. Leave it out, and clip them in your optimizer."
            )
        self.has_stepped = False
        self.watcher = StepWatcher(model)
        job.functions.step_records.append(self.watcher.record)

    @property
    def lr(self) -> float:
        """The current learning rate of the first parameters, or NaN if the optimizer shows none."""
        settings = getattr(self.optimizer, "__dict__", {})
        if getattr(self.optimizer, "param_groups", None):
            settings = self.optimizer.param_groups[0]
        for name in LR_ATTRIBUTES:
            if isinstance(settings.get(name), numbers.Real | Tensor):
                return float(settings[name])
        return math.nan

    def set_lr(self, lr: float) -> None:
        """The config's learning rate doesn't apply."""

    def zero_grad(self) -> None:
        self.model.zero_grad()

    def step(self) -> None:
        context = weights_in_layers(self.model) if self.updates_layers else contextlib.nullcontext()
        with self.watcher.watching(self.lr), context:
            self.optimizer.step()
        if not self.has_stepped:
            self.watcher.record.keeps_gradients = self._keeps_gradients()
        self.has_stepped = True

    def _keeps_gradients(self) -> bool:
        """Whether the gradients would add up from step to step, if we didn't clear them."""
        if self.reads_layers:
            return keeps_layer_gradients(self.model, self.optimizer)
        return keeps_parameter_gradients(self.model, self.optimizer)

    def stored_state(self) -> OptimizerState:
        """Nothing is stored, so such a run can't be resumed."""
        return {}

    def load_stored_state(self, stored: OptimizerState) -> None:
        """There is none to load."""


def own_loss(job: Job, model: nn.Module) -> BatchLoss:
    """The user's loss. It gets what their model returns, which need not be the logits."""
    if (job.loss_weights != 1).any():
        raise InputError(
            "loss_fn takes the place of the weighted loss, so it goes with no class or row weights."
        )
    loss_fn = job.functions.loss_fn
    n_outputs = job.architecture.n_outputs
    if not isinstance(model, CustomModule):
        on_logits = adapt_loss(loss_fn, n_outputs, "identity", job.config.device)
        return lambda logits, labels, _: on_logits(logits, labels)

    architecture = model.architecture
    loss = adapt_loss(loss_fn, n_outputs, architecture.last_activation, job.config.device)
    latest: dict[str, Tensor] = {}
    model.outputs.register_forward_hook(lambda _, __, outputs: latest.update(outputs=outputs))

    def on_outputs(logits: Tensor, labels: Tensor, row_weights: Tensor) -> Tensor:
        outputs = latest.pop("outputs")
        if not loss.is_by_hand:  # which would itself pass on the gradient that its model expects
            outputs = with_convention(
                outputs, architecture.last_activation, architecture.convention
            )
        return loss(outputs, labels)

    return on_outputs
