"""The one way to train: each recipe's members are trained, and the recipes become a classifier."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from mlpcls.ensemble.cluster import run_tasks
from mlpcls.ensemble.fit_result import FitResult, combine
from mlpcls.ensemble.members import RecipeTraining, initial_state, make_job
from mlpcls.ensemble.recipe_result import RecipeResult, recipe_result
from mlpcls.ensemble.state import RecipeState
from mlpcls.ensemble.time_budget import OutOfTime, TimeBudget
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.planning.experiment import Experiment

AfterEpoch = Callable[[RecipeTraining], None]


class FitProgress:
    """How far a fit has come. This one only remembers. A run's also saves, and can resume."""

    def __init__(self) -> None:
        self.finished: dict[int, list[RecipeResult]] = {}  # by recipe, then by experiment
        self.saved_state: RecipeState | None = None  # of the recipe that was interrupted

    def waiting(self, experiment: Experiment) -> list[int]:
        """The indices of the recipes that are not finished."""
        return [index for index in range(len(experiment.recipes)) if index not in self.finished]

    def take_saved_state(self, index: int) -> RecipeState | None:
        """The state that this recipe resumes from, if there is one."""
        state = self.saved_state
        if state is None or state.recipe != index:
            return None
        self.saved_state = None
        return state

    def after_epoch(self, training: RecipeTraining) -> None:
        """Called after each epoch of the recipe in training."""

    def after_recipe(self, index: int, results: list[RecipeResult]) -> None:
        self.finished[index] = results


def fit(
    experiments: Sequence[Experiment],
    encoded: EncodedDataset,
    after_epoch: AfterEpoch | None = None,
    *,
    fit_progress: FitProgress | None = None,
    budget: TimeBudget | None = None,
    cluster: Any = None,
) -> list[FitResult]:
    """Train experiments that differ only in seed and learning rate. `cluster` is a Dask client."""
    fit_progress = fit_progress or FitProgress()
    budget = budget or TimeBudget(experiments[0])
    if cluster is None:
        _train_here(experiments, encoded, fit_progress, budget, after_epoch)
    else:
        _train_on_cluster(cluster, experiments, encoded, fit_progress, budget)

    # A cluster may have finished later recipes before earlier ones. Only an unbroken list counts.
    n_reached = 0
    while n_reached in fit_progress.finished:
        n_reached += 1
    fits = []
    for run, experiment in enumerate(experiments):
        results = [fit_progress.finished[index][run] for index in range(n_reached)]
        fits.append(combine(experiment, encoded, results))
    return fits


def train_recipe(
    experiments: Sequence[Experiment],
    encoded: EncodedDataset,
    index: int,
    after_epoch: AfterEpoch | None = None,
    saved_state: RecipeState | None = None,
) -> list[RecipeResult]:
    """Train recipe `index` of each experiment, from its start or from a saved state."""
    job = make_job(experiments, encoded, index)
    training = RecipeTraining(job, saved_state or initial_state(job, index))
    training.train(after_epoch)
    return [recipe_result(training, encoded, run) for run in range(len(experiments))]


def _train_here(
    experiments: Sequence[Experiment],
    encoded: EncodedDataset,
    fit_progress: FitProgress,
    budget: TimeBudget,
    after_epoch: AfterEpoch | None,
) -> None:
    def report_epoch(training: RecipeTraining) -> None:
        if all(log.is_cancelled for log in training.logs):  # a diverged state isn't worth saving
            return
        budget.check(training)
        fit_progress.after_epoch(training)
        if after_epoch is not None:
            after_epoch(training)

    for index in fit_progress.waiting(experiments[0]):
        if index > 0:
            first_has_diverged = all(result.diverged for result in fit_progress.finished[0])
            if first_has_diverged or not budget.allows(index, fit_progress.finished):
                return
        saved_state = fit_progress.take_saved_state(index)
        try:
            results = train_recipe(experiments, encoded, index, report_epoch, saved_state)
        except OutOfTime:
            return
        fit_progress.after_recipe(index, results)


def _train_on_cluster(
    cluster: Any,
    experiments: Sequence[Experiment],
    encoded: EncodedDataset,
    fit_progress: FitProgress,
    budget: TimeBudget,
) -> None:
    waiting = fit_progress.waiting(experiments[0])
    tasks = [(experiments, encoded, index) for index in waiting]
    with contextlib.closing(run_tasks(cluster, train_recipe, tasks, shared=[encoded])) as finished:
        for position, results in finished:
            index = waiting[position]
            fit_progress.after_recipe(index, results)
            if 0 in fit_progress.finished and not budget.allows(index + 1, fit_progress.finished):
                return
