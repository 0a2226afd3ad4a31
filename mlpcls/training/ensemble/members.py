"""One recipe from start to end: a member for each fold goes into the Runner, and each comes out at its best."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mlpcls import metrics
from mlpcls.metrics import History
from mlpcls.model.classifier import Classifier, Part
from mlpcls.training.encoded_dataset import EncodedDataset
from mlpcls.training.experiment import Experiment
from mlpcls.training.runner import Member, Runner, State


@dataclass(frozen=True)
class RecipeResult:
    """What one recipe came to in one experiment."""

    weights: np.ndarray  # [members, parameters], each member at its best checkpoint
    at_best: np.ndarray  # the dev rows' log-probabilities from those weights, not yet calibrated
    held_out: np.ndarray  # with folds, the same at the epochs that the other folds picked
    history: History  # the members' mean
    best_epochs: np.ndarray  # [members]
    snapshots: np.ndarray  # [snapshots, parameters] of the Runner's first member
    snapshot_epochs: np.ndarray
    seconds: float
    diverged: bool


def train_recipe(
    experiments: Sequence[Experiment],
    encoded: EncodedDataset,
    index: int,
    after_epoch: Callable[[State], None] = lambda state: None,
    state: State | None = None,
) -> list[RecipeResult]:
    """Recipe `index` of each experiment. A saved `state` is gone on with."""

    def stop_diverged_and_tell(state: State) -> None:
        has_diverged = state.diverged.reshape(len(experiments), -1).any(axis=1)
        state.running &= ~has_diverged.repeat(encoded.n_members)  # one lost member loses its experiment
        if not has_diverged.all():
            after_epoch(state)

    runner = make_runner(experiments, encoded, index, state)
    runner.state.recipe = index
    state = runner.run(stop_diverged_and_tell)
    return [recipe_result(state, experiment, encoded, place) for place, experiment in enumerate(experiments)]


def make_runner(
    experiments: Sequence[Experiment], encoded: EncodedDataset, index: int = 0, state: State | None = None
) -> Runner:
    recipes = [experiment.recipes[index] for experiment in experiments]
    folds = [encoded.member_rows(fold) for fold in range(encoded.n_members)]
    own_draws = (index,) if index else ()
    members = [
        Member(train_rows, dev_rows, seed=(recipe.config.seed, fold, *own_draws), lr=recipe.config.lr)
        for recipe in recipes
        for fold, (train_rows, dev_rows) in enumerate(folds)
    ]
    return Runner(
        recipes[0].config,
        recipes[0].shape,
        encoded.inputs,
        encoded.labels,
        experiments[0].class_weights,
        members,
        state,
        n_folds=1 if encoded.fold_of_dev_row is None else encoded.n_members,
    )


def recipe_result(state: State, experiment: Experiment, encoded: EncodedDataset, place: int) -> RecipeResult:
    """`place` picks among experiments that train together."""
    own = slice(place * encoded.n_members, (place + 1) * encoded.n_members)
    weights = state.best_weights[own].cpu().numpy().copy()
    with np.errstate(all="ignore"):  # a diverged network overflows
        part = Part(experiment.recipes[state.recipe].shape, weights)
        held_out = at_best = encoded.log_probabilities(Classifier([part], encoded.encoder, encoded.classes), "dev")
        if encoded.fold_of_dev_row is not None and np.isfinite(state.held_out_scores[own]).all():
            held_out = _in_row_order(state.held_out_logits[own], encoded.fold_of_dev_row)
        return RecipeResult(
            weights=weights,
            at_best=at_best.astype(np.float32),
            held_out=held_out.astype(np.float32),
            history=History.from_array(np.array(state.history)[:, own].mean(axis=1)),
            best_epochs=state.best_epochs[own].copy(),
            snapshots=np.stack(state.snapshots),
            snapshot_epochs=np.array(state.snapshot_epochs),
            seconds=state.seconds,
            diverged=bool(state.diverged[own].any()) or not np.isfinite(weights).all(),
        )


def _in_row_order(logits: np.ndarray, fold_of_row: np.ndarray) -> np.ndarray:
    """From each fold's logits `[folds, outputs, padded rows]` to log-probabilities `[rows, classes]`."""
    ordered = np.empty((len(fold_of_row), logits.shape[1]))
    for fold, own in enumerate(logits):
        rows = np.flatnonzero(fold_of_row == fold)
        ordered[rows] = own[:, : len(rows)].T
    return metrics.log_softmax(ordered)
