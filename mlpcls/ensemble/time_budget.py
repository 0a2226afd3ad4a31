"""`minutes`: how many of the portfolio's recipes a run can train, judged by its speed so far."""

import math
import time
from collections.abc import Mapping, Sequence

from mlpcls.ensemble.members import RecipeTraining
from mlpcls.ensemble.recipe_result import RecipeResult
from mlpcls.errors import InputError
from mlpcls.planning.experiment import Experiment

MAX_OVERRUN = 1.04  # a recipe that has begun may take the run to this multiple of its budget
MIN_TIMED_SECONDS = 0.5  # epochs that took less in all are too noisy to tell the speed

# What follows training, as fractions of its time.
MIXING_FRACTION = 0.04
SCORING_EPOCHS = 2  # scoring takes about as long as so many epochs
MAX_SCORING_FRACTION = 0.2

# At first, training shares the cores with the second process, and seems slower than it is. So a run
# is refused only once it has used some of its budget, or if it would need several times as much.
MIN_USED_TO_REFUSE = 1 / 3
HOPELESS_OVERRUN = 4


class OutOfTime(Exception):
    """The recipe in training won't end in time, and is given up."""


class TooFewMinutes(InputError):
    """Not even the first recipe would end in time."""


class TimeBudget:
    """Decides whether a recipe starts and goes on. With `recipes`, or no `minutes`, all do."""

    def __init__(self, experiment: Experiment, spent: float = 0.0) -> None:
        """`spent` seconds go to what comes before and after the fit."""
        config = experiment.config
        self.recipes = experiment.recipes
        self.costs = [
            recipe.config.epochs * recipe.architecture.cost_per_row for recipe in self.recipes
        ]
        self.seconds = math.inf
        if config.minutes and not config.recipes:
            self.seconds = 60 * config.minutes
        self.started = time.monotonic() - spent
        self.epoch_ends: dict[int, list[float]] = {}  # by recipe

    def allows(self, index: int, finished: Mapping[int, Sequence[RecipeResult]]) -> bool:
        """Whether recipe `index` would end in time, at the speed of the fastest finished one."""
        if index >= len(self.recipes) or self.seconds == math.inf:
            return True
        seconds_per_cost = min(
            results[0].seconds / self.costs[recipe] for recipe, results in finished.items()
        )
        return self._seconds_used() + seconds_per_cost * self.costs[index] <= self.seconds

    def check(self, training: RecipeTraining) -> None:
        """Record the end of an epoch, and raise if the recipe should be given up."""
        if self.seconds == math.inf:
            return
        self.epoch_ends.setdefault(training.recipe, []).append(time.monotonic())
        seconds_per_epoch = self._seconds_per_epoch(training.recipe)
        if seconds_per_epoch is None:
            return

        n_epochs_left = self.recipes[training.recipe].config.epochs - training.epoch
        needed = self._seconds_used() + seconds_per_epoch * n_epochs_left
        if needed <= MAX_OVERRUN * self.seconds:
            return
        if training.recipe > 0:
            raise OutOfTime
        if self._should_refuse(training.epoch, needed):
            raise TooFewMinutes(
                f"minutes: even one recipe needs about {needed / 60:.2g} minutes here, and "
                f"{self.seconds / 60:g} were given. Give more, or set fewer folds or epochs."
            )

    def _seconds_per_epoch(self, recipe: int) -> float | None:
        """Return the mean time of the later half of the epochs so far, if that can be trusted."""
        ends = self.epoch_ends[recipe]
        n_timed = len(ends) // 2
        timed_seconds = ends[-1] - ends[-1 - n_timed]
        if timed_seconds < MIN_TIMED_SECONDS:
            return None
        return timed_seconds / n_timed

    def _should_refuse(self, epoch: int, seconds_needed: float) -> bool:
        """Whether to end a run whose first recipe seems to need more than the whole budget."""
        config = self.recipes[0].config
        if config.patience is not None or config.schedule == "plateau":  # it may yet stop early
            return False
        if epoch >= config.epochs / 2:  # giving up would waste more than it saves
            return False
        if seconds_needed > HOPELESS_OVERRUN * self.seconds:
            return True
        return self._seconds_used() > MIN_USED_TO_REFUSE * self.seconds

    def _seconds_used(self) -> float:
        """Return the time so far, with the time to mix and score what has been trained."""
        elapsed = time.monotonic() - self.started
        scoring_fraction = min(MAX_SCORING_FRACTION, SCORING_EPOCHS / self.recipes[0].config.epochs)
        return elapsed * (1 + MIXING_FRACTION + scoring_fraction)
