"""The first step of training, taken on a few rows, with every number in it and its formula."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from mlpcls.config.schema import Config
from mlpcls.ensemble.members import initial_state, make_job
from mlpcls.model.mlp import mean_loss
from mlpcls.model.modules import shapes_of, to_array, to_tensor, trained_parameters, weights_of
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.planning.experiment import Experiment
from mlpcls.teaching.trace_passes import ModulePasses, Quantity, TextbookPasses
from mlpcls.teaching.update_formula import direction_formula, step_formula
from mlpcls.training.job import Job
from mlpcls.training.member_runner import DeviceRows, MemberRunner
from mlpcls.training.update_settings import DECOUPLED, UpdateSettings


@dataclass(frozen=True)
class Trace:
    rows: np.ndarray  # their indices in the dataset
    lr: float  # of this step, which a warm-up makes smaller
    has_layer_formulas: bool  # otherwise, each layer's output is only named
    start: list[Quantity]
    forward: list[Quantity]
    backward: list[Quantity]
    update: list[Quantity]


def trace(experiment: Experiment, encoded: EncodedDataset, n_rows: int) -> Trace:
    """Start the first member as training does, and record the step that its Runner takes."""
    rows = _some_of_each_class(encoded, n_rows)
    job = make_job([experiment], encoded)
    member = job.members[0]
    state = initial_state(job)
    runner = MemberRunner(job, member, DeviceRows(job), state.logs[0], state.checkpoints[0])
    exact_lr = job.learning_rates(member, epoch=0, n_epochs=job.config.epochs)[0]
    lr = float(f"{exact_lr:.6g}")  # as it is printed

    passes: TextbookPasses | ModulePasses
    if job.architecture.runs_in_numpy:
        passes = TextbookPasses(runner.model, job.architecture)
    else:
        passes = ModulePasses(runner.model)
    old_weights = weights_of(runner.model)
    with torch.enable_grad():
        runner.step_on(rows, lr)
        forward = passes.forward()
        delta, *backward = passes.backward()
    new_weights = weights_of(runner.model)

    labels = Quantity("y", "each row's class, counted from 0", encoded.labels[rows, None])
    start = [passes.inputs(), labels]
    update = []
    if job.config.clip is not None:
        update.append(_clipping_factor(job.config.clip, backward, passes, runner.model))
    trained = shapes_of(trained_parameters(runner.model))
    for name, settings in job.update_settings(trained).items():
        short_name = passes.short_name(name)
        formula = _update_formula(job.config, settings, short_name, passes.gradient_name(name), lr)
        old_values = passes.as_shown(name, old_weights[name])
        new_values = passes.as_shown(name, new_weights[name])
        start.append(Quantity(short_name, "initial values", old_values))
        update.append(Quantity(f"new_{short_name}", formula, new_values))

    loss, delta_formula = _loss(job, forward[-1], rows)
    return Trace(
        rows=rows,
        lr=lr,
        has_layer_formulas=isinstance(passes, TextbookPasses),
        start=start,
        forward=forward + loss,
        backward=[replace(delta, formula=delta_formula), *backward],
        update=update,
    )


def _some_of_each_class(encoded: EncodedDataset, n_rows: int) -> np.ndarray:
    """The first training row of each class, then the second of each, and so on."""
    rows, _ = encoded.member_rows(0)
    rank_in_class = np.empty(len(rows), int)
    for label in range(len(encoded.classes)):
        is_of_class = encoded.labels[rows] == label
        rank_in_class[is_of_class] = np.arange(is_of_class.sum())
    return rows[np.argsort(rank_in_class, kind="stable")[:n_rows]]


def _loss(job: Job, logits: Quantity, rows: np.ndarray) -> tuple[list[Quantity], str]:
    """The quantities from the logits to the loss, and the formula of the logits' gradient."""
    z = to_tensor(logits.values)
    labels = job.labels[rows]
    is_binary = z.shape[1] == 1
    smoothing = job.config.label_smoothing
    if is_binary:
        quantities = [Quantity("p", f"1 / (1 + exp(−{logits.name}))", to_array(z.sigmoid()))]
    else:
        formula = f"exp({logits.name}) / its sum over each row"
        quantities = [Quantity("p", formula, to_array(z.softmax(1)))]

    target = "y"
    if smoothing or not is_binary:
        target = "t"
        quantities.append(_targets(labels, len(job.class_weights), is_binary, smoothing))
    row_loss = "−sum(t log p)"
    if is_binary:
        row_loss = f"−({target} log p + (1 − {target}) log(1 − p))"

    weights = job.loss_weights[rows]
    factor = ""
    if (job.loss_weights != 1).any():
        quantities.append(Quantity("w", "each row's weight in the loss", weights[:, None]))
        factor = "w * "
    loss = mean_loss(z, to_tensor(labels).long(), to_tensor(weights), smoothing)
    quantities.append(
        Quantity("L", f"the mean over the rows of {factor}{row_loss}", to_array(loss))
    )
    return quantities, f"{factor}(p − {target}) / {len(labels)}"


def _targets(labels: np.ndarray, n_classes: int, is_binary: bool, smoothing: float) -> Quantity:
    """What the probabilities are compared with: the labels, one-hot or smoothed."""
    if is_binary:
        targets = labels[:, None]
        formula = "y"
    else:
        targets = np.eye(n_classes)[labels]
        formula = "one_hot(y)"
    if smoothing:
        targets = targets * (1 - smoothing) + smoothing / n_classes
        formula = f"{1 - smoothing:g} {formula} + {smoothing / n_classes:g}"
    return Quantity("t", formula, targets)


def _clipping_factor(
    clip: float, backward: list[Quantity], passes: TextbookPasses | ModulePasses, model: nn.Module
) -> Quantity:
    """What `clip` multiplies every parameter's gradient by."""
    names = {passes.gradient_name(name) for name in trained_parameters(model)}
    gradients = [quantity.values for quantity in backward if quantity.name in names]
    norm = np.linalg.norm(np.concatenate(gradients, axis=None))
    formula = f"min(1, {clip:g} / the norm of all parameters' gradients)"
    return Quantity("c", formula, np.asarray(clip / max(float(norm), clip)))


def _update_formula(
    config: Config, settings: UpdateSettings, weight: str, gradient: str, lr: float
) -> str:
    """The formula of one parameter's first update, with its own rate and penalties."""
    terms = [gradient]
    if config.clip is not None:
        terms = [f"c * {gradient}"]
    decoupled_decay = 0.0
    if settings.l1:
        terms.append(f"{settings.l1:g} sign({weight})")
    if config.optimizer in DECOUPLED:
        decoupled_decay = settings.weight_decay / settings.lr_factor
    elif settings.weight_decay:
        terms.append(f"{settings.weight_decay:g} {weight}")

    definition = ""
    if terms != [gradient]:
        gradient = "g"
        definition = f", where g = {' + '.join(terms)}"
    direction = direction_formula(config, gradient, settings.is_orthogonalized, is_first_step=True)
    rate = f"{lr * settings.lr_factor:g}"
    return step_formula(weight, rate, direction.formula, decoupled_decay) + definition
