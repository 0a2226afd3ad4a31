"""Finds out, by trying it, how a user's loss function wants its arguments."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mlpcls.errors import InputError
from mlpcls.model.custom.loading import users_code

LossFunction = Callable[[Tensor, Tensor], Tensor]  # of the logits, and of integer labels [rows]

TRIAL_LABELS = (0, 0, 0, 1, 0, 1, 1)


def adapt_loss(loss_fn: Callable[..., Any], n_outputs: int, device: str) -> LossFunction:
    """The user's loss, with its arguments in the form and on the device that it needs.

    With one logit, a loss is written for labels `[rows, 1]` or `[rows]`, and the wrong form may
    broadcast silently. So it gets the first form in which it matters which row has which label.
    A loss with class weights works only on the device that those are on.
    """
    label_forms = ["column", "floats"] if n_outputs == 1 else ["integers"]
    devices = [device, "cpu"]
    if torch.cuda.is_available():
        devices.append("cuda")
    errors = []
    for loss_device in dict.fromkeys(devices):
        for label_form in label_forms:
            adapted = functools.partial(_call_loss, loss_fn, label_form, loss_device)
            try:
                if _depends_on_labels(adapted, n_outputs):
                    return adapted
            except InputError as error:
                errors.append(error)

    message = (
        f"loss_fn(logits, labels) gets logits [rows, {n_outputs}], which are not probabilities. It "
        "must return a tensor of one finite number that depends on which row has which label."
    )
    if n_outputs == 1:
        message += ' For one logit per class, pass loss="cross_entropy".'
    if errors:
        message += f"\n{errors[0]}"
    raise InputError(message)


def _call_loss(
    loss_fn: Callable[..., Any], label_form: str, device: str, logits: Tensor, labels: Tensor
) -> Tensor:
    if label_form == "column":
        labels = labels[:, None]
    if label_form != "integers":
        labels = labels.to(logits.dtype)
    return loss_fn(logits.to(device), labels.to(device))


def _depends_on_labels(loss_fn: LossFunction, n_outputs: int) -> bool:
    """Whether the loss is finite, has a gradient, and changes when the rows swap their labels."""
    labels = torch.tensor(TRIAL_LABELS, device="cpu")
    values = torch.linspace(-1, 2, len(labels) * n_outputs, device="cpu", requires_grad=True)
    logits = values.reshape(len(labels), n_outputs).square() - 1
    with users_code():
        loss = loss_fn(logits, labels)
        change = abs(loss - loss_fn(logits, labels.flip(0))).item()
        return loss.requires_grad and change > 1e-6  # false for NaN too
