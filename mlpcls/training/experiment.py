"""Config -> data -> members -> Runner -> classifier: the one path of the command line, sweeps and the estimator."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlpcls import limits
from mlpcls.config.schema import Config
from mlpcls.data.reading import spelling
from mlpcls.errors import InputError, TrainingError, brief, suggest
from mlpcls.model.classifier import Classifier
from mlpcls.model.network import build
from mlpcls.model.shape import Shape
from mlpcls.training import presets
from mlpcls.training.calibration import fit_temperature
from mlpcls.training.problem import Problem
from mlpcls.training.runner import Member, Runner, State


@dataclass(frozen=True)
class Experiment:
    config: Config  # resolved
    shape: Shape
    class_weights: np.ndarray
    n_train: int  # the most that one member has


def design(config: Config, problem: Problem, n_runs: int = 1) -> Experiment:
    """Settle every setting, and refuse what can't be trained before anything is allocated."""
    n_train = max(len(problem.member_rows(fold)[0]) for fold in range(problem.n_members))
    n_numbers, n_classes = len(problem.encoder.numbers), len(problem.classes)
    config = presets.resolve(
        config.model_copy(update={"folds": problem.n_members, "scaling": problem.scaling}),
        n_train,
        n_numbers,
        n_classes,
    )
    shape = Shape(
        n_numbers=n_numbers,
        levels=problem.encoder.levels,
        hidden=config.hidden_size,
        n_outputs=1 if config.loss == "bce" else n_classes,
        activation=config.activation,
        bias=config.bias,
        n_waves=config.embedding if n_numbers else 0,
        input_scale=config.input_scale,
    )
    experiment = Experiment(
        presets.place(config, shape, n_train, n_runs), shape, _class_weights(config, problem), n_train
    )
    what = f"hidden_size {brief(config.hidden_size)}"
    limits.require_at_most(
        shape.n_parameters * config.folds, limits.PARAMETERS, f"{what}: too large for memory; parameters"
    )
    limits.require_memory(memory_needed(experiment), f"{what}, at this batch_size and folds,")
    return experiment


def memory_needed(experiment: Experiment) -> int:
    """Bytes, roughly: weights, moments, gradients and copies of them; one batch's activations; the history."""
    config, shape = experiment.config, experiment.shape
    batch = min(config.batch_size, experiment.n_train) if isinstance(config.batch_size, int) else experiment.n_train
    batch = 512 if config.engine == "backprop" else max(batch, 64)
    return config.folds * (4 * (10 * shape.n_parameters + 3 * batch * shape.values_per_row) + 64 * config.epochs)


def make_runner(experiments: Sequence[Experiment], problem: Problem, state: State | None = None) -> Runner:
    """Experiments that differ only in seed and learning rate train together, each with a member per fold."""
    folds = [problem.member_rows(fold) for fold in range(problem.n_members)]
    members = [
        Member(*rows, seed=(each.config.seed, fold), lr=each.config.lr)
        for each in experiments
        for fold, rows in enumerate(folds)
    ]
    first = experiments[0]
    return Runner(first.config, first.shape, problem.inputs, problem.labels, first.class_weights, members, state)


def raise_if_diverged(config: Config, state: State) -> None:
    if state.diverged.any():
        raise TrainingError(
            f"Training diverged in epoch {state.epoch}: the loss blew up. "
            f"Try a lower lr, such as --set lr={min(config.lr / 10, 0.1):g}."
        )


def best_classifier(experiment: Experiment, problem: Problem, state: State, index: int = 0) -> Classifier:
    """Every member at its best checkpoint, uncalibrated. `index` picks among experiments that trained together."""
    weights = state.best_weights[index * problem.n_members : (index + 1) * problem.n_members]
    if not weights.isfinite().all():
        raise TrainingError("Training diverged: some weights are no longer numbers. Try a lower lr.")
    return Classifier(build(experiment.shape, weights.clone()), problem.encoder, problem.classes)


def calibrated(classifier: Classifier, experiment: Experiment, problem: Problem) -> Classifier:
    if not experiment.config.calibrate:
        return classifier
    logits, labels = classifier.split_log_probabilities(problem, "dev"), problem.labels[problem.rows["dev"]]
    n_members = 1 if problem.fold_of_dev_row is None else problem.n_members  # without folds, the mean itself is fitted
    temperature = fit_temperature(logits, labels, experiment.class_weights, n_members)
    return dataclasses.replace(classifier, temperature=temperature)


def _class_weights(config: Config, problem: Problem) -> np.ndarray:
    """Scaled to a mean of 1 over the training rows, so that `lr` keeps its meaning."""
    sizes = np.bincount(problem.labels[problem.rows["train"]], minlength=len(problem.classes))
    weights = 1 / np.maximum(sizes, 1) if config.class_weight == "balanced" else np.ones(len(sizes))
    if isinstance(config.class_weight, dict):
        match = spelling.Matcher({name: i for i, name in enumerate(problem.classes)})
        for label, weight in config.class_weight.items():
            if (index := match(label)) is None:
                hint = suggest(label, problem.classes)
                raise InputError(f"class_weight: no class {label!r}.{hint} The classes are {brief(problem.classes)}.")
            weights[index] = weight
    return weights * sizes.sum() / (weights @ sizes)
