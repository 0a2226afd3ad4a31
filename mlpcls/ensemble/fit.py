"""The one way to train: each recipe's members are trained, and then the recipes are calibrated and averaged."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlpcls.ensemble import selection
from mlpcls.ensemble.cluster import run_tasks
from mlpcls.ensemble.members import RecipeResult, train_recipe
from mlpcls.ensemble.state import State
from mlpcls.ensemble.time_budget import OutOfTime, TimeBudget
from mlpcls.errors import TrainingError
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.planning.experiment import Experiment, Recipe
from mlpcls.prediction.classifier import Classifier, Ensemble


@dataclass(frozen=True)
class FitResult:
    experiment: Experiment  # with the recipes that were reached
    classifier: Classifier  # its parts are the recipes that have a share, the largest first
    held_out: (
        np.ndarray
    )  # the dev rows' log-probabilities. With folds, no choice in them was made on their own rows.
    tried: list[
        dict[str, Any]
    ]  # for each recipe: its name, reason, share, own dev scores and seconds
    recipe: Recipe  # the one with the largest share, which `main_result` is of
    main_result: RecipeResult
    seconds: float

    def raise_if_diverged(self) -> None:
        if self.main_result.diverged:
            raise TrainingError(
                f"Training diverged in epoch {len(self.main_result.history)}: the loss blew up. "
                f"Try a lower lr, such as --set lr={min(self.recipe.config.lr / 10, 0.1):g}."
            )


class FitProgress:
    """How far a fit has come. This one only remembers; a run's also saves, and starts from what was saved."""

    def __init__(self) -> None:
        self.finished: dict[int, list[RecipeResult]] = {}  # by recipe, then by experiment
        self.state: State | None = None  # of the recipe in training

    def waiting(self, experiment: Experiment) -> list[int]:
        return [index for index in range(len(experiment.recipes)) if index not in self.finished]

    def after_epoch(self, state: State) -> None:
        self.state = state

    def after_recipe(self, index: int, trained: list[RecipeResult]) -> None:
        self.finished[index] = trained
        self.state = None


def fit(
    experiments: Sequence[Experiment],
    encoded: EncodedDataset,
    after_epoch: Callable[[State], None] = lambda state: None,
    *,
    fit_progress: FitProgress | None = None,
    budget: TimeBudget | None = None,
    cluster: Any = None,
) -> list[FitResult]:
    """Experiments that differ only in seed and learning rate train together. `cluster` is a Dask client."""
    fit_progress = fit_progress or FitProgress()
    budget = budget or TimeBudget(experiments[0])
    if cluster is None:
        _train_here(experiments, encoded, fit_progress, budget, after_epoch)
    else:
        _train_on(cluster, experiments, encoded, fit_progress, budget)
    reached = list(itertools.takewhile(fit_progress.finished.__contains__, itertools.count()))
    return [
        combine(experiment, encoded, [fit_progress.finished[index][place] for index in reached])
        for place, experiment in enumerate(experiments)
    ]


def _train_here(
    experiments: Sequence[Experiment],
    encoded: EncodedDataset,
    fit_progress: FitProgress,
    budget: TimeBudget,
    after_epoch: Callable[[State], None],
) -> None:
    def watch(state: State) -> None:
        budget.check(state)
        fit_progress.after_epoch(state)
        after_epoch(state)

    for index in fit_progress.waiting(experiments[0]):
        if index and all(each.diverged for each in fit_progress.finished[0]):
            return
        if index and not budget.allows(index, fit_progress.finished):
            return
        saved = (
            fit_progress.state
            if fit_progress.state and fit_progress.state.recipe == index
            else None
        )
        try:
            fit_progress.after_recipe(
                index, train_recipe(experiments, encoded, index, watch, saved)
            )
        except OutOfTime:
            return


def _train_on(
    cluster: Any,
    experiments: Sequence[Experiment],
    encoded: EncodedDataset,
    fit_progress: FitProgress,
    budget: TimeBudget,
) -> None:
    waiting = fit_progress.waiting(experiments[0])
    tasks = [(experiments, encoded, index) for index in waiting]
    with contextlib.closing(run_tasks(cluster, train_recipe, tasks, shared=[encoded])) as finished:
        for place, trained in finished:
            fit_progress.after_recipe(waiting[place], trained)
            if 0 in fit_progress.finished and not budget.allows(
                waiting[place] + 1, fit_progress.finished
            ):
                return


@np.errstate(all="ignore")  # a diverged network overflows
def combine(
    experiment: Experiment, encoded: EncodedDataset, trained: Sequence[RecipeResult]
) -> FitResult:
    """The first recipes of an experiment as one classifier. A later recipe that diverged gets no share."""
    recipes = experiment.recipes[: len(trained)]
    usable = (
        [0]
        if trained[0].diverged
        else [index for index, each in enumerate(trained) if not each.diverged]
    )
    labels, weights = encoded.labels[encoded.rows["dev"]], encoded.weights[encoded.rows["dev"]]
    dev = selection.DevRows(
        labels, encoded.fold_of_dev_row, weights * experiment.class_weights[labels]
    )
    calibrates = experiment.config.calibrate and not trained[0].diverged
    candidates = [trained[index] for index in usable]
    blend = selection.choose_blend(candidates, dev, calibrates)
    shares = dict(zip(usable, blend.shares.tolist(), strict=True))
    temperatures = dict(zip(usable, blend.temperatures.tolist(), strict=True))
    kept = sorted((index for index in usable if shares[index]), key=lambda index: -shares[index])
    parts = [
        Ensemble(
            recipes[index].architecture,
            trained[index].weights,
            temperatures[index],
            shares[index],
            recipes[index].name,
        )
        for index in kept
    ]
    config = experiment.config.model_copy(update={"recipes": len(trained), "minutes": None})
    classifier = dataclasses.replace(
        classifier_of(parts, experiment, encoded), temperature=blend.final_temperature
    )
    if dev.folds is None:
        held_out = encoded.log_probabilities(classifier, "dev")
    else:
        held_out = selection.held_out(candidates, dev, calibrates)
    return FitResult(
        experiment=dataclasses.replace(experiment, config=config, recipes=recipes),
        classifier=classifier,
        held_out=held_out,
        tried=[
            _describe(recipe, each, shares.get(index, 0.0), labels, weights)
            for index, (recipe, each) in enumerate(zip(recipes, trained, strict=True))
        ],
        recipe=recipes[kept[0]],
        main_result=trained[kept[0]],
        seconds=sum(each.seconds for each in trained),
    )


def classifier_of(
    parts: list[Ensemble], experiment: Experiment, encoded: EncodedDataset
) -> Classifier:
    return Classifier(
        parts,
        encoded.encoder,
        encoded.classes,
        costs=experiment.costs,
        class_sizes=encoded.class_sizes,
    )


def _describe(
    recipe: Recipe, trained: RecipeResult, share: float, labels: np.ndarray, weights: np.ndarray
) -> dict[str, Any]:
    is_scored = len(labels) > 0 and not trained.diverged
    is_right = trained.held_out.argmax(axis=1) == labels
    return {
        "name": recipe.name,
        "reason": recipe.reason,
        "share": share,
        "dev_accuracy": float(np.average(is_right, weights=weights)) if is_scored else None,
        "seconds": round(trained.seconds, 3),
    }
