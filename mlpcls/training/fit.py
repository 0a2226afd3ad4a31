"""The one way to train: members under the Runner, each at its best checkpoint, then calibration."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mlpcls.errors import TrainingError
from mlpcls.model.classifier import Classifier, Part
from mlpcls.training.calibration import fit_temperature
from mlpcls.training.experiment import Experiment
from mlpcls.training.problem import Problem
from mlpcls.training.runner import Member, Runner, State


@dataclass(frozen=True)
class Fit:
    experiment: Experiment
    classifier: Classifier
    held_out: np.ndarray  # the dev rows' log-probabilities, from which every dev score is taken
    history: np.ndarray  # [epochs, 4], the members' mean: train loss and accuracy, dev loss and accuracy
    best_epochs: np.ndarray  # [members]
    snapshots: np.ndarray  # [snapshots, parameters] of the first member that trained
    snapshot_epochs: np.ndarray
    seconds: float
    diverged: bool

    def raise_if_diverged(self) -> None:
        if self.diverged:
            raise TrainingError(
                f"Training diverged in epoch {len(self.history)}: the loss blew up. "
                f"Try a lower lr, such as --set lr={min(self.experiment.config.lr / 10, 0.1):g}."
            )


def fit(
    experiments: Sequence[Experiment],
    problem: Problem,
    after_epoch: Callable[[State], None] = lambda state: None,
    state: State | None = None,
) -> list[Fit]:
    """Experiments that differ only in seed and learning rate train together. A saved `state` is gone on with."""

    def stop_diverged_and_tell(state: State) -> None:
        has_diverged = state.diverged.reshape(len(experiments), -1).any(axis=1)
        state.running &= ~has_diverged.repeat(problem.n_members)  # one lost member loses its experiment
        if not has_diverged.all():
            after_epoch(state)

    state = make_runner(experiments, problem, state).run(stop_diverged_and_tell)
    return [_finish(experiment, problem, state, index) for index, experiment in enumerate(experiments)]


def make_runner(experiments: Sequence[Experiment], problem: Problem, state: State | None = None) -> Runner:
    """Each experiment gets a member for each fold."""
    folds = [problem.member_rows(fold) for fold in range(problem.n_members)]
    members = [
        Member(train_rows, dev_rows, seed=(each.config.seed, fold), lr=each.config.lr)
        for each in experiments
        for fold, (train_rows, dev_rows) in enumerate(folds)
    ]
    first = experiments[0]
    return Runner(first.config, first.shape, problem.inputs, problem.labels, first.class_weights, members, state)


def best_so_far(experiment: Experiment, problem: Problem, state: State, index: int = 0) -> Classifier:
    """Every member at its best checkpoint, not yet calibrated."""
    weights = state.best_weights[_members_of(index, problem)].cpu().numpy().copy()
    return Classifier([Part(experiment.shape, weights)], problem.encoder, problem.classes)


def _members_of(index: int, problem: Problem) -> slice:
    return slice(index * problem.n_members, (index + 1) * problem.n_members)


def _finish(experiment: Experiment, problem: Problem, state: State, index: int) -> Fit:
    own = _members_of(index, problem)
    classifier = best_so_far(experiment, problem, state, index)
    diverged = bool(state.diverged[own].any()) or not np.isfinite(classifier.parts[0].weights).all()
    with np.errstate(all="ignore"):  # a diverged network overflows
        if experiment.config.calibrate and not diverged:
            classifier = _calibrated(classifier, experiment, problem)
        return Fit(
            experiment=experiment,
            classifier=classifier,
            held_out=problem.log_probabilities(classifier, "dev"),
            history=np.array(state.history)[:, own].mean(axis=1),
            best_epochs=state.best_epochs[own],
            snapshots=np.stack(state.snapshots),
            snapshot_epochs=np.array(state.snapshot_epochs),
            seconds=state.seconds,
            diverged=diverged,
        )


def _calibrated(classifier: Classifier, experiment: Experiment, problem: Problem) -> Classifier:
    logits = problem.log_probabilities(classifier, "dev")
    labels = problem.labels[problem.rows["dev"]]
    n_members = 1 if problem.fold_of_dev_row is None else problem.n_members  # without folds, the mean itself is fitted
    temperature = fit_temperature(logits, labels, experiment.class_weights, n_members)
    return dataclasses.replace(classifier, parts=[dataclasses.replace(classifier.parts[0], temperature=temperature)])
