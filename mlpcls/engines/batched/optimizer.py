"""Updates all members' flat weights at once, by PyTorch's functional optimizer steps."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from mlpcls.engines.layout import Layout
from mlpcls.training.job import Job
from mlpcls.training.muon import muon_direction
from mlpcls.training.update_settings import DECOUPLED, EPSILON

OPTIMIZERS = ("sgd", "adam", "adamw", "rmsprop", "muon")
MAX_PIECES = 32  # about as many tensors as CUDA's Adam takes in one launch
PIECE_MULTIPLE = 2048

# PyTorch's steps take one learning rate, and each member has its own. So they step from zero at
# rate 1, and each member scales that move.
UNIT_STEP: dict[str, Any] = {"lr": 1.0, "weight_decay": 0.0, "maximize": False, "foreach": False}


class BatchedOptimizer:
    """It never asks the device for a value, so its steps can be part of a CUDA graph."""

    def __init__(self, job: Job, weights: Tensor, moments: Tensor) -> None:
        self.config = job.config
        self.layout = Layout(job.architecture)
        n_trained = self.layout.n_trained
        self.weights = weights[:, :n_trained]
        self.first_moment, self.second_moment = moments[..., :n_trained]
        self.move = weights.new_empty(self.weights.shape)

        flat_gradient = torch.zeros_like(weights)
        views = self.layout.views(flat_gradient)
        self.gradient = flat_gradient[:, :n_trained]
        self.gradient_views = [views[name] for name in self.layout.trained]

        settings = job.update_settings(self.layout.trained)
        sizes = [math.prod(shape) for shape in self.layout.trained.values()]
        per_weight = np.array(list(settings.values()), np.float32).T.repeat(sizes, axis=1)
        self.lr_factor, self.decay, self.l1, _ = torch.from_numpy(per_weight).to(weights.device)
        self.orthogonalized = [name for name in settings if settings[name].is_orthogonalized]

        # CUDA's Adam gives a tensor one block of threads for 65,536 values, which leaves most of a
        # GPU idle. So each member's vector is cut into pieces.
        n_pieces = max(1, MAX_PIECES // len(weights)) if weights.is_cuda else 1
        self.piece_size = PIECE_MULTIPLE * math.ceil(n_trained / n_pieces / PIECE_MULTIPLE)

    def step(self, gradients: tuple[Tensor, ...], rates: Tensor, steps_taken: Tensor) -> None:
        """`rates` is `[members, 1]`, and `steps_taken` is `[members]`."""
        config = self.config
        for view, gradient in zip(self.gradient_views, gradients, strict=True):
            view.copy_(gradient)
        if config.l1:
            self.gradient.addcmul_(self.weights.sign(), self.l1)
        if config.weight_decay and config.optimizer in DECOUPLED:
            self.weights.mul_(1 - rates * self.decay)
        elif config.weight_decay:
            self.gradient.addcmul_(self.weights, self.decay)

        self.move.zero_()
        if config.optimizer == "sgd":
            self._sgd_move()
        elif config.optimizer == "rmsprop":
            self._rmsprop_move()
        else:
            self._adam_move(steps_taken)  # which keeps Muon's momentum too
            self._muon_move()
        self.weights.addcmul_(self.move, rates * self.lr_factor)

    def _sgd_move(self) -> None:
        sgd(
            [self.move],
            [self.gradient],
            [self.first_moment],
            momentum=self.config.momentum,
            dampening=0.0,
            nesterov=False,
            **UNIT_STEP,
        )

    def _rmsprop_move(self) -> None:
        rmsprop(
            [self.move],
            [self.gradient],
            square_avgs=[self.second_moment],
            grad_avgs=[],
            momentum_buffer_list=[self.first_moment],
            state_steps=[torch.zeros((), device="cpu")],
            alpha=self.config.beta2,
            eps=EPSILON,
            momentum=self.config.momentum,
            centered=False,
            **UNIT_STEP,
        )

    def _adam_move(self, steps_taken: Tensor) -> None:
        moves = self._pieces(self.move)
        pieces_per_member = len(moves) // len(self.move)
        steps = steps_taken[:, None].expand(-1, pieces_per_member).float().flatten()
        adam(
            moves,
            self._pieces(self.gradient),
            exp_avgs=self._pieces(self.first_moment),
            exp_avg_sqs=self._pieces(self.second_moment),
            max_exp_avg_sqs=[],
            state_steps=list(steps),
            beta1=self.config.momentum,
            beta2=self.config.beta2,
            eps=EPSILON,
            amsgrad=False,
            fused=True,
            capturable=self.move.is_cuda,
            **UNIT_STEP,
        )

    def _muon_move(self) -> None:
        """Replace Adam's move of each hidden matrix by Muon's."""
        for name in self.orthogonalized:
            span = self.layout.spans[name]
            shape = (len(self.move), *self.layout.stored_shape(name))
            gradient = self.gradient[:, span].view(shape).mT
            mean_gradient = self.first_moment[:, span].view(shape).mT
            direction = muon_direction(gradient, mean_gradient, self.config.momentum)
            self.move[:, span] = -direction.mT.flatten(1)

    def _pieces(self, stacked: Tensor) -> list[Tensor]:
        return [piece for vector in stacked for piece in vector.split(self.piece_size)]
