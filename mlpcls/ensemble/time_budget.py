"""`minutes`: how far down the portfolio a run can go, judged by how fast it has been so far."""

import math
import time
from collections.abc import Mapping, Sequence

from mlpcls.ensemble.members import RecipeTraining
from mlpcls.ensemble.recipe_result import RecipeResult
from mlpcls.errors import InputError
from mlpcls.planning.experiment import Experiment

GRACE = 1.04  # a recipe that is running may overrun the budget by this much
MIXING = 0.04  # of the training time, for calibrating and mixing the recipes
TRUSTED_SECONDS = 0.5  # of epochs, from which a pace is told
# At first, training shares the cores with the second process. So a run is refused only once it has had this share of
# its time, or if it would need several times as much.
PATIENCE, HOPELESS = 1 / 3, 4


class OutOfTime(Exception):
    """The recipe in training won't end in time, and is given up."""


class TooFewMinutes(InputError):
    """Not even the first recipe would end in time."""


class TimeBudget:
    """Without `minutes`, or with `recipes`, there is time for everything."""

    def __init__(self, experiment: Experiment, spent: float = 0.0) -> None:
        """`spent` seconds go to what comes before and after the fit."""
        config = experiment.config
        self.recipes = experiment.recipes
        self.costs = [
            recipe.config.epochs * recipe.architecture.cost_per_row for recipe in self.recipes
        ]
        self.seconds = math.inf if config.recipes or not config.minutes else 60 * config.minutes
        self.started = time.monotonic() - spent
        self.epoch_ends: dict[int, list[float]] = {}  # by recipe

    def allows(self, index: int, finished: Mapping[int, Sequence[RecipeResult]]) -> bool:
        """Whether the next recipe should end in time."""
        if index >= len(self.recipes) or self.seconds == math.inf:
            return True
        pace = min(trained[0].seconds / self.costs[each] for each, trained in finished.items())
        return self._used() + pace * self.costs[index] <= self.seconds

    def check(self, training: RecipeTraining) -> None:
        """Called after each epoch. The pace is that of the later half of the epochs so far."""
        if self.seconds == math.inf:
            return
        ends = self.epoch_ends.setdefault(training.recipe, [])
        ends.append(time.monotonic())
        n_timed = len(ends) // 2
        timed = ends[-1] - ends[-1 - n_timed]
        config = self.recipes[training.recipe].config
        may_stop_early = (
            config.patience is not None or config.schedule == "plateau"
        ) and training.recipe == 0
        if timed < TRUSTED_SECONDS or may_stop_early:
            return
        needed = self._used() + timed / n_timed * (config.epochs - training.epoch)
        if needed <= GRACE * self.seconds:
            return
        if training.recipe > 0:
            raise OutOfTime
        is_sure = needed > HOPELESS * self.seconds or self._used() > PATIENCE * self.seconds
        if (
            is_sure and training.epoch < config.epochs / 2
        ):  # past that, giving up would waste more than it saves
            raise TooFewMinutes(
                f"minutes: even one recipe needs about {needed / 60:.2g} minutes here, and {self.seconds / 60:g} were "
                "given. Give more, or set fewer folds or epochs."
            )

    def _used(self) -> float:
        """With the time to mix and score what has been trained. Scoring takes about as long as two epochs."""
        elapsed = time.monotonic() - self.started
        return elapsed * (1 + MIXING + min(0.2, 2 / self.recipes[0].config.epochs))
