"""One recipe from start to end: a member for each fold is trained, and each comes out at its best checkpoint."""

import contextlib
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlpcls import metrics
from mlpcls.cores import usable_cores
from mlpcls.engines.epochs import Epochs, engine_epochs, plain_epochs
from mlpcls.ensemble.state import State, histories, initial_state
from mlpcls.errors import TrainingError
from mlpcls.metrics import History
from mlpcls.planning.devices import compiler_problem
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.planning.experiment import Experiment, snapshot_epochs
from mlpcls.prediction.classifier import Classifier, Ensemble
from mlpcls.training.job import Job, Member

N_SNAPSHOTS = 40
MIN_GAIN = 0.01  # an epoch that takes a smaller share off the dev loss has reached a plateau


@dataclass(frozen=True)
class RecipeResult:
    """What one recipe came to in one experiment."""

    weights: np.ndarray  # [members, parameters], each member at its best checkpoint
    at_best: np.ndarray  # the dev rows' log-probabilities from those weights, not yet calibrated
    held_out: np.ndarray  # with folds, the same at the epochs that the other folds picked
    history: History  # the members' mean
    best_epochs: np.ndarray  # [members]
    snapshots: np.ndarray  # [snapshots, parameters] of the job's first member
    snapshot_epochs: np.ndarray
    seconds: float
    diverged: bool

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            name: np.asarray(value)
            for name, value in (vars(self) | {"history": self.history.to_array()}).items()
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> "RecipeResult":
        arrays = arrays | {name: arrays[name].item() for name in ("seconds", "diverged")}
        arrays["history"] = History.from_array(arrays["history"])
        return cls(**arrays)


def train_recipe(
    experiments: Sequence[Experiment],
    encoded: EncodedDataset,
    index: int,
    after_epoch: Callable[[State], None] = lambda state: None,
    state: State | None = None,
) -> list[RecipeResult]:
    """Recipe `index` of each experiment. A saved `state` is gone on with."""

    def stop_diverged_and_tell(state: State) -> None:
        has_diverged = np.reshape(
            [member.diverged for member in state.members], (len(experiments), -1)
        ).any(axis=1)
        for k in np.flatnonzero(
            has_diverged.repeat(encoded.n_members)
        ):  # one diverged member ends its experiment
            state.members[k].running = False
        if not has_diverged.all():
            after_epoch(state)

    job = make_job(experiments, encoded, index)
    state = state or initial_state(job)
    state.recipe = index
    train_members(job, state, stop_diverged_and_tell)
    return [
        recipe_result(state, experiment, encoded, place)
        for place, experiment in enumerate(experiments)
    ]


def make_job(experiments: Sequence[Experiment], encoded: EncodedDataset, index: int = 0) -> Job:
    recipes = [experiment.recipes[index] for experiment in experiments]
    folds = [encoded.member_rows(fold) for fold in range(encoded.n_members)]
    own_draws = (index,) if index else ()
    members = [
        Member(
            train_rows, dev_rows, seed=(recipe.config.seed, fold, *own_draws), lr=recipe.config.lr
        )
        for recipe in recipes
        for fold, (train_rows, dev_rows) in enumerate(folds)
    ]
    return Job(
        recipes[0].config,
        recipes[0].architecture,
        members,
        encoded.inputs,
        encoded.labels,
        encoded.weights,
        experiments[0].class_weights,
        n_threads=usable_cores(recipes[0].config.threads),
        n_folds=1 if encoded.fold_of_dev_row is None else encoded.n_members,
        functions=experiments[0].functions,
    )


def train_members(
    job: Job, state: State, after_epoch: Callable[[State], None] = lambda state: None
) -> State:
    started = time.perf_counter() - state.seconds
    wanted_snapshots = snapshot_epochs(job.config.epochs, job.architecture, N_SNAPSHOTS)
    _shorten_at_plateau(job, state)
    with (
        contextlib.closing(_epochs(job, state)) as epochs,
        np.errstate(all="ignore"),
    ):  # a diverging member overflows
        for dev_logits in epochs:
            _shorten_at_plateau(job, state)
            if job.n_folds > 1:
                _hold_out(job, state, dev_logits)
            if state.epoch in wanted_snapshots or not state.running:
                state.snapshots.append(state.weights[0].cpu().numpy().copy())
                state.snapshot_epochs.append(state.epoch)
            state.seconds = time.perf_counter() - started
            after_epoch(state)
    return state


def _epochs(job: Job, state: State) -> Epochs:
    """An engine is imported only when it is chosen, since Numba and `vmap` take a while to load."""
    if job.config.engine == "backprop":
        if problem := compiler_problem():
            raise TrainingError(
                f"{problem} Use --set engine=autograd, which trains the same network more slowly."
            )
        from mlpcls.engines.compiled.engine import CompiledEngine

        return engine_epochs(job, state, CompiledEngine)
    if job.config.device != "cpu" and not job.architecture.name and not job.functions.names:
        from mlpcls.engines.batched import BatchedEngine

        return engine_epochs(job, state, BatchedEngine)
    return plain_epochs(job, state)


def _shorten_at_plateau(job: Job, state: State) -> None:
    """The folds share one length: twice the epochs that their mean dev loss took to level off."""
    if job.config.schedule != "plateau":
        return
    for start in range(0, len(state.members), job.n_folds):
        members = state.members[start : start + job.n_folds]
        losses = History.from_array(histories(members).mean(axis=1)).dev_loss
        is_level = losses[1:] > (1 - MIN_GAIN) * losses[:-1]
        for member in members if is_level.any() else ():
            member.last_epoch = min(2 * (int(is_level.argmax()) + 2), job.config.epochs)


def _hold_out(job: Job, state: State, dev_logits: np.ndarray) -> None:
    """A member's own best epoch overestimates its dev score, so its dev logits are kept at the others' best epoch."""
    if not state.held_out_logits.size:
        state.held_out_logits = np.zeros_like(dev_logits)
        state.held_out_ranks = np.full((len(job.members), 2), -math.inf)
        state.latest_ranks = np.nan_to_num([member.best_rank for member in state.members], neginf=0)
    epoch = state.epoch
    scored = [
        k
        for k, member in enumerate(state.members)
        if len(member.history) == epoch and not member.diverged
    ]
    for k in scored:
        state.latest_ranks[k] = state.members[k].history[-1][1].rank
    sizes = np.array([job.row_weights[member.dev_rows].sum() for member in job.members])
    by_fold = (state.latest_ranks * sizes[:, None]).reshape(-1, job.n_folds, 2)
    of_other_folds = ((1 - np.eye(job.n_folds)) @ by_fold).reshape(-1, 2).round(8)
    for k in scored:
        if tuple(of_other_folds[k]) > tuple(state.held_out_ranks[k]):
            state.held_out_ranks[k] = of_other_folds[k]
            state.held_out_logits[k] = dev_logits[k]


def recipe_result(
    state: State, experiment: Experiment, encoded: EncodedDataset, place: int
) -> RecipeResult:
    """`place` picks among experiments that train together."""
    own = slice(place * encoded.n_members, (place + 1) * encoded.n_members)
    members = state.members[own]
    weights = state.best_weights[own].cpu().numpy().copy()
    with np.errstate(all="ignore"):  # a diverged network overflows
        part = Ensemble(experiment.recipes[state.recipe].architecture, weights)
        held_out = at_best = encoded.log_probabilities(
            Classifier([part], encoded.encoder, encoded.classes), "dev"
        )
        if encoded.fold_of_dev_row is not None and np.isfinite(state.held_out_ranks[own]).all():
            held_out = _in_row_order(state.held_out_logits[own], encoded.fold_of_dev_row)
        return RecipeResult(
            weights=weights,
            at_best=at_best.astype(np.float32),
            held_out=held_out.astype(np.float32),
            history=History.from_array(histories(members).mean(axis=1)),
            best_epochs=np.array([member.best_epoch for member in members]),
            snapshots=np.stack(state.snapshots),
            snapshot_epochs=np.array(state.snapshot_epochs),
            seconds=state.seconds,
            diverged=any(member.diverged for member in members) or not np.isfinite(weights).all(),
        )


def _in_row_order(logits: np.ndarray, fold_of_row: np.ndarray) -> np.ndarray:
    """From each fold's logits `[folds, outputs, padded rows]` to log-probabilities `[rows, classes]`."""
    ordered = np.empty((len(fold_of_row), logits.shape[1]))
    for fold, own in enumerate(logits):
        rows = np.flatnonzero(fold_of_row == fold)
        ordered[rows] = own[:, : len(rows)].T
    return metrics.log_softmax(ordered)
