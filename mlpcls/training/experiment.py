"""What is about to be trained on a Problem: the settled config, and the network that follows from it."""

from dataclasses import dataclass

import numpy as np

from mlpcls import limits
from mlpcls.config.schema import Config, Settled
from mlpcls.data.reading import spelling
from mlpcls.errors import InputError, brief, suggest
from mlpcls.model.shape import Shape
from mlpcls.training import presets
from mlpcls.training.problem import Problem


@dataclass(frozen=True)
class Experiment:
    config: Settled
    shape: Shape
    class_weights: np.ndarray
    n_train: int  # the most that one member has


def design(config: Config, problem: Problem, n_runs: int = 1) -> Experiment:
    """Refuses what can't be trained, before anything is allocated."""
    n_train = max(len(problem.member_rows(fold)[0]) for fold in range(problem.n_members))
    size = presets.Size(n_train, len(problem.classes), problem.encoder)
    settled = presets.settle(config, problem.arrangement, size, n_runs)
    experiment = Experiment(settled, presets.network_shape(settled, size), _class_weights(settled, problem), n_train)
    what = f"hidden_size {brief(settled.hidden_size)}"
    n_parameters = experiment.shape.n_parameters * settled.folds
    limits.require_at_most(n_parameters, limits.PARAMETERS, f"{what}: too large for memory; parameters")
    limits.require_memory(memory_needed(experiment), f"{what}, at this batch_size and folds,")
    return experiment


def memory_needed(experiment: Experiment) -> int:
    """Bytes, roughly: weights, moments, gradients and copies of them; one batch's activations; the history."""
    config, shape = experiment.config, experiment.shape
    batch = experiment.n_train if config.batch_size == "full" else min(config.batch_size, experiment.n_train)
    rows_at_once = 512 if config.engine == "backprop" else max(batch, 64)
    n_floats = 10 * shape.n_parameters + 3 * rows_at_once * shape.values_per_row
    return config.folds * (4 * n_floats + 64 * config.epochs)


def _class_weights(config: Settled, problem: Problem) -> np.ndarray:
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
