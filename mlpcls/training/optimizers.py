"""The optimizer that a config describes, as the Runner of a member needs it."""

from typing import Any

import torch
from torch import Tensor, nn

from mlpcls.config.schema import Config
from mlpcls.model.modules import shapes_of, to_array, to_tensor, trained_parameters
from mlpcls.training.job import Job, OptimizerState
from mlpcls.training.muon import Muon
from mlpcls.training.sgd import SGD
from mlpcls.training.update_settings import ADAGRAD_EPSILON, DECOUPLED, EPSILON, UpdateSettings


def make_optimizer(config: Config, param_groups: list[dict[str, Any]]) -> Any:
    """The optimizer that the config names. Under Muon, the one for all but the hidden matrices."""
    betas = (config.momentum, config.beta2)
    match config.optimizer:
        case "sgd":
            return SGD(param_groups, config.momentum, config.nesterov)
        case "rmsprop":
            return torch.optim.RMSprop(
                param_groups, alpha=config.beta2, eps=EPSILON, momentum=config.momentum
            )
        case "adagrad":
            return torch.optim.Adagrad(param_groups, eps=ADAGRAD_EPSILON)
        case "adam":
            return torch.optim.Adam(param_groups, betas=betas, eps=EPSILON)
        case "adamw" | "muon":
            return torch.optim.AdamW(param_groups, betas=betas, eps=EPSILON)


class ConfiguredOptimizer:
    """Adds an L1 penalty, a learning rate for each parameter, and a state that can be stored."""

    def __init__(self, job: Job, model: nn.Module) -> None:
        self.parameters = trained_parameters(model)
        self.settings = job.update_settings(shapes_of(self.parameters))
        self.groups = {
            name: _param_group(job.config, parameter, self.settings[name])
            for name, parameter in self.parameters.items()
        }
        by_muon = [name for name in self.groups if self.settings[name].is_orthogonalized]
        others = [name for name in self.groups if name not in by_muon]
        self.muon = Muon([self.groups[name] for name in by_muon], job.config.momentum)
        self.optimizer = make_optimizer(job.config, [self.groups[name] for name in others])

    def set_lr(self, lr: float) -> None:
        for name, group in self.groups.items():
            group["lr"] = lr * self.settings[name].lr_factor

    def zero_grad(self) -> None:
        self.optimizer.zero_grad()
        self.muon.zero_grad()

    def step(self) -> None:
        for name, parameter in self.parameters.items():
            l1 = self.settings[name].l1
            if l1 and parameter.grad is not None:
                parameter.grad += l1 * parameter.detach().sign()
        self.optimizer.step()
        self.muon.step()

    def stored_state(self) -> OptimizerState:
        """A copy of each parameter's running averages."""
        stored = {}
        for name, parameter in self.parameters.items():
            state = self._optimizer_of(name).state.get(parameter, {})
            stored[name] = {key: to_array(tensor) for key, tensor in state.items()}
        return stored

    def load_stored_state(self, stored: OptimizerState) -> None:
        for name, arrays in stored.items():
            parameter = self.parameters[name]
            state = {}
            for key, array in arrays.items():
                device = "cpu" if key == "step" else parameter.device  # as torch.optim keeps them
                state[key] = to_tensor(array.copy(), device)
            if state:
                self._optimizer_of(name).state[parameter] = state

    def _optimizer_of(self, name: str) -> Any:
        return self.muon if self.settings[name].is_orthogonalized else self.optimizer


def _param_group(config: Config, parameter: Tensor, settings: UpdateSettings) -> dict[str, Any]:
    weight_decay = settings.weight_decay
    if config.optimizer in DECOUPLED:  # AdamW multiplies it by the group's rate, and not by `lr`
        weight_decay /= settings.lr_factor
    return {"params": [parameter], "lr": config.lr, "weight_decay": weight_decay}
