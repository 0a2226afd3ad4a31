"""Finds out, by trying it, how a user's loss wants its arguments, and if it suits the model."""

import itertools
import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mlpcls.errors import InputError
from mlpcls.model.by_hand.layer_styles import Converter, mentions_torch, to_numpy, to_tensor
from mlpcls.model.by_hand.loss import hand_loss, is_hand_loss
from mlpcls.model.custom.loading import users_code
from mlpcls.model.custom.outputs import from_logits
from mlpcls.model.custom.wrapper import TwoOutputsNeeded

OUTPUT_NAMES = {
    "identity": "logits",
    "sigmoid": "probabilities",
    "softmax": "probabilities",
    "log_softmax": "log-probabilities",
}
SURE_LOGIT = 6.0  # whose probability is 0.998, and whose cross-entropy is next to nothing
MODERATE_LOGIT = 2.0  # outside the range of probabilities, but cheap even with label smoothing
SMALL_SHARE = 0.1  # of the loss of a guess. Right answers that are sure cost less than this.
MIN_CHANGE = 1e-6  # that rounding can't explain


@dataclass(frozen=True)
class OwnLoss:
    """A user's loss as a function of a model's outputs `[rows, outputs]` and integer labels."""

    loss_fn: Any
    label_form: str  # "column", "floats", "integers" or "one-hot"
    device: str
    convert: Converter | None = None  # for a loss written by hand: to its kind of array

    @property
    def is_by_hand(self) -> bool:
        return self.convert is not None

    def __call__(self, outputs: Tensor, labels: Tensor) -> Tensor:
        if self.label_form == "column":
            labels = labels[:, None]
        if self.label_form == "one-hot":
            labels = functional.one_hot(labels, outputs.shape[1])
        if self.label_form != "integers":
            labels = labels.to(outputs.dtype)
        if self.convert is not None:
            return hand_loss(self.loss_fn, self.convert, outputs, labels)
        return self.loss_fn(outputs.to(self.device), labels.to(self.device))


def adapt_loss(loss_fn: Any, n_outputs: int, last_activation: str, device: str) -> OwnLoss:
    """The user's loss, with its arguments in the form and on the device that it needs."""
    try:
        return _first_working_form(loss_fn, n_outputs, last_activation, device)
    except InputError as error:
        message = (
            f"loss_fn(outputs, labels) gets the model's {OUTPUT_NAMES[last_activation]}, "
            f"[rows, {n_outputs}]. It must return a tensor of one finite number that depends on "
            "which row has which label. A loss in NumPy must be an object with a method backward."
        )
        if last_activation == "identity" and _works(loss_fn, n_outputs, "sigmoid", device):
            raise InputError(_needs_probabilities(n_outputs)) from None
        if n_outputs == 1 and _works(loss_fn, 2, last_activation, device):
            message += ' For an output for each class, pass loss="cross_entropy".'
            raise TwoOutputsNeeded(message) from None
        raise InputError(f"{message}\n{error}".rstrip()) from None


def require_right_sign(loss: OwnLoss, n_outputs: int, last_activation: str) -> None:
    """Refuse a loss that rewards wrong answers."""
    right = _loss_of_answers(loss, n_outputs, MODERATE_LOGIT, last_activation)
    wrong = _loss_of_answers(loss, n_outputs, -MODERATE_LOGIT, last_activation)
    if right > wrong:
        raise InputError(
            f"loss_fn has the wrong sign: it is {right:.3g} for right answers and {wrong:.3g} for "
            "wrong ones, so lowering it would make the model worse. Is a minus sign missing?"
        )


def describe_mismatch(loss: OwnLoss, n_outputs: int, last_activation: str) -> str | None:
    """A message if the loss is written for other outputs than the model returns."""
    returned = OUTPUT_NAMES[last_activation]
    wanted = _wanted_outputs(loss, n_outputs)
    if wanted == "logits" and returned == "probabilities":
        return (
            f"The model ends in a {last_activation}, and loss_fn takes logits, so the "
            f"{last_activation} is applied twice. Remove it, and return the last layer's logits."
        )
    if wanted == "log-probabilities" and returned != wanted:
        return (
            f"loss_fn takes log-probabilities, and the model returns {returned}. End the model in "
            "a log_softmax, or give logits to a loss such as nn.CrossEntropyLoss."
        )
    # Among several outputs the largest still wins, but a lone one gets the wrong threshold.
    if wanted == "probabilities" and returned == "logits" and n_outputs == 1:
        return _needs_probabilities(n_outputs)
    return None


def describe_unscored_class(loss: OwnLoss, n_outputs: int, last_activation: str) -> str | None:
    """A message if errors in one of two classes cost nothing, as when half the BCE is missing."""
    if n_outputs > 1:  # there, weights of 0 and `ignore_index` leave classes out on purpose
        return None
    right = _loss_of_answers(loss, 1, MODERATE_LOGIT, last_activation)
    for label in (0, 1):
        partly_wrong = _loss_of_answers(loss, 1, MODERATE_LOGIT, last_activation, wrong_class=label)
        if partly_wrong <= right:
            return (
                f"loss_fn doesn't rise when the rows with the label {label} are predicted wrongly. "
                "Check that it has a term for each of the two labels, and the signs of both."
            )
    return None


def _needs_probabilities(n_outputs: int) -> str:
    activation = "softmax"
    logits_loss = "nn.CrossEntropyLoss"
    if n_outputs == 1:
        activation = "sigmoid"
        logits_loss = "nn.BCEWithLogitsLoss"
    return (
        "loss_fn takes probabilities, and the model returns logits, which may be any number. End "
        f"a model of your own in a {activation}, or take a loss such as {logits_loss}."
    )


def _first_working_form(loss_fn: Any, n_outputs: int, last_activation: str, device: str) -> OwnLoss:
    """Try each form of the arguments. Raise the first error of the user's if none works.

    With one output, a loss is written for labels `[rows, 1]` or `[rows]`, and the wrong form may
    broadcast silently. So a form counts only if it matters in it which row has which label.
    """
    errors = []
    for loss in _forms(loss_fn, n_outputs, device):
        try:
            if _depends_on_labels(loss, n_outputs, last_activation):
                return loss
        except InputError as error:
            errors.append(str(error))
    raise InputError(errors[0] if errors else "")


def _works(loss_fn: Any, n_outputs: int, last_activation: str, device: str) -> bool:
    try:
        _first_working_form(loss_fn, n_outputs, last_activation, device)
    except InputError:
        return False
    return True


def _forms(loss_fn: Any, n_outputs: int, device: str) -> list[OwnLoss]:
    """Each way to call a loss. One with class weights works only on the device of those."""
    label_forms = ["column", "floats"] if n_outputs == 1 else ["integers", "one-hot"]
    losses = [OwnLoss(loss_fn, label_form, device) for label_form in label_forms]
    if is_hand_loss(loss_fn):
        # NumPy goes first, since its functions half work on tensors, and PyTorch's refuse arrays.
        converters: list[Converter] = [to_numpy, to_tensor]
        if mentions_torch(loss_fn.backward) or mentions_torch(getattr(loss_fn, "forward", loss_fn)):
            converters.reverse()
        pairs = itertools.product(converters, losses)
        return [replace(loss, convert=convert) for convert, loss in pairs]
    devices = [device, "cpu"]
    if torch.cuda.is_available():
        devices.append("cuda")
    placements = itertools.product(dict.fromkeys(devices), losses)
    return [replace(loss, device=loss_device) for loss_device, loss in placements]


def _trial_labels(n_outputs: int) -> Tensor:
    """Labels of unequal classes. There are more rows than outputs, so that no axis is mistaken."""
    n_classes = max(2, n_outputs)
    return torch.arange(2 * n_classes + 3, device="cpu") % n_classes


def _depends_on_labels(loss: OwnLoss, n_outputs: int, last_activation: str) -> bool:
    """Whether the loss is finite, has a gradient, and changes when the rows swap their labels."""
    labels = _trial_labels(n_outputs)
    values = to_tensor(np.random.default_rng(0).normal(size=(len(labels), n_outputs)))
    logits = values.float().requires_grad_()
    # A warning, such as NumPy's on being given a tensor, may be only about the form on trial.
    with users_code(), torch.enable_grad(), warnings.catch_warnings(action="ignore"):
        swapped = loss(from_logits(logits, last_activation), labels.roll(1))
        value = loss(from_logits(logits, last_activation), labels)
        if not isinstance(value, Tensor) or value.numel() != 1 or not value.requires_grad:
            return False
        value.backward()
        return abs(value - swapped).item() > MIN_CHANGE  # false for NaN too


def _wanted_outputs(loss: OwnLoss, n_outputs: int) -> str | None:
    """The kind of outputs for which right answers cost next to nothing, if that is clear."""
    to_probabilities = "sigmoid" if n_outputs == 1 else "softmax"
    of_guess = _loss_of_answers(loss, n_outputs, 0.0, to_probabilities)
    of_probabilities = _loss_of_answers(loss, n_outputs, SURE_LOGIT, to_probabilities)
    if 0 <= of_probabilities < SMALL_SHARE * of_guess:
        return "probabilities"
    # A loss for logits gains much from moderate ones, and next to nothing beyond sure ones.
    margin = SMALL_SHARE * (of_guess - of_probabilities)
    of_logits = _loss_of_answers(loss, n_outputs, MODERATE_LOGIT, "identity")
    of_sure_logits = _loss_of_answers(loss, n_outputs, SURE_LOGIT, "identity")
    of_surer_logits = _loss_of_answers(loss, n_outputs, 2 * SURE_LOGIT, "identity")
    if of_logits < of_probabilities - margin and of_surer_logits > of_sure_logits - margin:
        return "logits"
    of_log_probabilities = _loss_of_answers(loss, n_outputs, SURE_LOGIT, "log_softmax")
    if 0 <= of_log_probabilities < SMALL_SHARE * -of_guess:
        return "log-probabilities"
    return None


def _loss_of_answers(
    loss: OwnLoss,
    n_outputs: int,
    logit: float,
    last_activation: str,
    wrong_class: int | None = None,
) -> float:
    """The loss where each row's class has this logit, and the others its negative. NaN if none.

    The rows of `wrong_class` get the opposite logits.
    """
    labels = _trial_labels(n_outputs)
    is_labelled = functional.one_hot(labels)[:, -n_outputs:]  # a lone output is that of class 1
    logits = logit * (2.0 * is_labelled - 1)
    if wrong_class is not None:
        logits[labels == wrong_class] *= -1
    try:
        with warnings.catch_warnings(action="ignore"):
            return loss(from_logits(logits, last_activation), labels).item()
    except Exception:  # as nn.BCELoss raises for a logit
        return math.nan
