"""Measures how the steps of a user's optimizer move the weights, and if it clears the gradients.

The real steps are watched, since an optimizer that holds the user's own objects can't be copied
for a trial.
"""

import contextlib
import logging
import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from mlpcls.model.by_hand.layer_slots import all_layers
from mlpcls.model.by_hand.module import hand_layers
from mlpcls.model.custom.step_record import Moves, StepRecord
from mlpcls.model.modules import trained_parameters

N_WATCHED_MOVES = 10  # of each parameter. Noise in an update won't point uphill so often in a row.
MIN_RELATIVE_CHANGE = 1e-5  # of a weight. Far smaller changes are lost to float32's rounding.
ASSUMED_LR = 1e-3  # of an optimizer that shows none
MIN_UPHILL_SHARE = 0.99  # of a step's effect on the loss

log = logging.getLogger(__name__)


class StepWatcher:
    """Fills in a `StepRecord`, and stops looking at a parameter once it has moved often enough."""

    def __init__(self, model: nn.Module) -> None:
        self.watched = trained_parameters(model)
        self.record = StepRecord({name: Moves() for name in self.watched})

    @contextlib.contextmanager
    def watching(self, lr: float) -> Iterator[None]:
        """Compare the parameters before and after the block, which takes one step."""
        before = {}
        for name, parameter in self.watched.items():
            if parameter.grad is not None:
                before[name] = (parameter.detach().clone(), parameter.grad.to_dense().clone())
        yield
        for name, (old_values, gradient) in before.items():
            moves = self.record.moves[name]
            _count_step(moves, old_values, self.watched[name].detach(), gradient, lr)
            if moves.n_moved == N_WATCHED_MOVES:
                del self.watched[name]


def _count_step(moves: Moves, old: Tensor, new: Tensor, gradient: Tensor, lr: float) -> None:
    """Count one step, which took a parameter from `old` to `new`."""
    if math.isnan(lr):
        lr = ASSUMED_LR
    if torch.equal(new, old):
        if (abs(lr) * gradient.abs() > MIN_RELATIVE_CHANGE * old.abs()).any():
            moves.n_missed += 1
        return

    rises = (new - old).double() * gradient  # of the loss, by each entry and to first order
    if not rises.isfinite().all():  # the run has diverged, and the direction can't be told
        return
    moves.n_moved += 1
    if rises.sum() > MIN_UPHILL_SHARE * rises.abs().sum():
        moves.n_uphill += 1
        moves.has_grown |= bool((new.abs() > old.abs()).any())


def keeps_parameter_gradients(model: nn.Module, optimizer: Any) -> bool:
    """After a step: whether the optimizer has a `zero_grad` that clears none of the gradients."""
    has_cleared = _try_zero_grad(optimizer)
    gradients = [parameter.grad for parameter in trained_parameters(model).values()]
    if any(gradient is None or not gradient.to_dense().any() for gradient in gradients):
        return False
    if not has_cleared:  # which is no mistake, since a loop may call the model's
        log.info(
            "Your optimizer doesn't clear the gradients, so mlpcls does that before each step. "
            "In a loop of your own, call model.zero_grad()."
        )
    return has_cleared


def keeps_layer_gradients(model: nn.Module, optimizer: Any) -> bool:
    """After a step: whether a layer by hand adds to gradients that no `zero_grad` clears."""
    accumulating = [layer for layer in hand_layers(model) if layer.accumulates_gradients()]
    if not accumulating:
        return False
    _try_zero_grad(optimizer)
    for layer in accumulating:
        for inner_layer in all_layers(layer.layer):
            _try_zero_grad(inner_layer)
    return any(layer.holds_gradients() for layer in accumulating)


def _try_zero_grad(owner: Any) -> bool:
    """Call an object's `zero_grad`, and return whether it has one that runs."""
    try:
        owner.zero_grad()
    except Exception:  # training doesn't need it, so this is no reason to stop
        return False
    return True
