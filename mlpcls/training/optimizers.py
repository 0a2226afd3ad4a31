"""The update of the weights from their gradients, by PyTorch's own optimizer steps."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

# The functional steps: building a torch.optim object imports torch._dynamo, which takes as long as torch itself.
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from mlpcls.config.schema import Config
from mlpcls.model.custom import users_code
from mlpcls.planning.presets import DECOUPLED
from mlpcls.training.job import Job

EPSILON = 1e-8  # what Adam and RMSprop add to their divisor
NEWTON_SCHULZ = (
    3.4445,
    -4.7750,
    2.0315,
)  # Muon's polynomial, which moves each singular value towards 1
N_ITERATIONS = 5


class Optimizer:
    """Does what `torch.optim.SGD`, `Adam`, `AdamW`, `RMSprop` or `Muon` does. Its running averages are `moments`."""

    def __init__(self, job: Job, model: nn.Module, moments: Tensor, n_steps_taken: int) -> None:
        self.config = job.config
        self.zero_grad = model.zero_grad
        self.n_steps_taken = n_steps_taken
        moments_of = job.architecture.module_tensors(moments)
        self.groups = []
        for name in job.architecture.trained():
            path = job.architecture.module_path(name)
            first, second = moments_of[path]
            self.groups.append(
                (model.get_parameter(path), first, second, job.update_settings(name))
            )

    @torch.no_grad()
    def step(self, lr: float) -> None:
        for parameter, first, second, settings in self.groups:
            if (gradient := parameter.grad) is None:
                continue
            if settings.l1:
                gradient = gradient + settings.l1 * parameter.sign()
            if settings.weight_decay and self.config.optimizer in DECOUPLED:
                parameter.mul_(1 - lr * settings.weight_decay)
            elif settings.weight_decay:
                gradient = gradient + settings.weight_decay * parameter
            if settings.is_orthogonalized:
                first.lerp_(gradient, 1 - self.config.momentum)
                parameter.sub_(muon_step(gradient, first, self.config.momentum), alpha=lr)
            else:
                n_steps = torch.tensor(float(self.n_steps_taken))
                update(
                    self.config,
                    lr * settings.lr_factor,
                    [parameter],
                    [gradient],
                    [first],
                    [second],
                    [n_steps],
                )
        self.n_steps_taken += 1


class OwnOptimizer:
    """The user's optimizer, which sets its own learning rate."""

    def __init__(self, make: Callable[..., Any], model: nn.Module) -> None:
        self.parameters = [
            (parameter, parameter.data)
            for parameter in model.parameters()
            if parameter.requires_grad
        ]
        self.zero_grad = model.zero_grad
        with users_code():
            self.optimizer = make([parameter for parameter, _ in self.parameters])

    def step(self, lr: float) -> None:
        with users_code():
            self.optimizer.step()
        for (
            parameter,
            view,
        ) in self.parameters:  # `p.data = ...` would leave the vector that checkpoints are made of
            parameter.data = view.copy_(parameter.data)


def make_optimizer(
    job: Job, model: nn.Module, moments: Tensor, n_steps_taken: int
) -> Optimizer | OwnOptimizer:
    if job.functions.optimizer:
        return OwnOptimizer(job.functions.optimizer, model)
    return Optimizer(job, model, moments, n_steps_taken)


def update(
    config: Config,
    lr: float,
    parameters: list[Tensor],
    gradients: list[Tensor],
    firsts: list[Tensor],
    seconds: list[Tensor],
    n_steps: list[Tensor],
    **adam_options: Any,
) -> None:
    """One step, in place. `firsts` are the running means of the gradients, and `seconds` those of their squares."""
    options: dict[str, Any] = {"lr": lr, "weight_decay": 0.0, "maximize": False, "foreach": False}
    if config.optimizer == "sgd":
        # velocity = momentum · velocity + gradient, then parameter −= lr · velocity
        sgd(
            parameters,
            gradients,
            [*firsts],
            momentum=config.momentum,
            dampening=0.0,
            nesterov=False,
            **options,
        )
    elif config.optimizer == "rmsprop":
        options |= {
            "alpha": config.beta2,
            "eps": EPSILON,
            "momentum": config.momentum,
            "centered": False,
        }
        rmsprop(parameters, gradients, seconds, [], firsts, n_steps, **options)
    else:
        options |= {
            "beta1": config.momentum,
            "beta2": config.beta2,
            "eps": EPSILON,
            "amsgrad": False,
        }
        adam(parameters, gradients, firsts, seconds, [], n_steps, **options | adam_options)


def muon_step(gradient: Tensor, mean_gradient: Tensor, momentum: float) -> Tensor:
    """Nesterov momentum, orthogonalized (Jordan and others, 2024). Matrices are `[..., outputs, inputs]`."""
    x = gradient.lerp(mean_gradient, momentum)
    n_outputs, n_inputs = x.shape[-2:]
    x = x.mT if n_outputs > n_inputs else x  # so that x @ x.mT is the smaller square
    x = x / x.norm(dim=(-2, -1), keepdim=True).clamp(min=1e-7)
    a, b, c = NEWTON_SCHULZ
    for _ in range(N_ITERATIONS):
        gram = x @ x.mT
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x.mT * (n_outputs / n_inputs) ** 0.5 if n_outputs > n_inputs else x
