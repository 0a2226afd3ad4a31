"""What simpler models say of the data. It is worked out in the background, while the network trains."""

import functools
import logging
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import TypeVar

from mlpcls.analysis import leaks
from mlpcls.analysis.baselines import Baselines, affordable, fit_baselines
from mlpcls.analysis.findings import Finding
from mlpcls.data.dataset import Data
from mlpcls.training.experiment import Experiment
from mlpcls.training.problem import Problem

Answer = TypeVar("Answer")

log = logging.getLogger(__name__)


class SecondOpinions:
    """None of it is worth a trained run, so whatever fails is left out with a warning."""

    def __init__(self, experiment: Experiment, problem: Problem, background: Executor) -> None:
        spec = experiment.config.dataset
        sample, places = affordable(problem)
        self.experiment = experiment
        self.problem = problem
        self.fitted = _submit(background, fit_baselines, sample, places, experiment.class_weights)
        self.telltale = _submit(background, leaks.telltale_columns, sample, spec.drop) if spec.path else None

    def baselines(self) -> Baselines | None:
        return self._baselines

    @functools.cached_property
    def _baselines(self) -> Baselines | None:
        return _answer(self.fitted, "The linear baseline, and the findings that need it, are left out")

    def leaks(self, data: Data) -> list[Finding]:
        if self.telltale is None:  # built-in data sets have none
            return []
        spec = self.experiment.config.dataset
        found = [
            _answer(self.telltale, "Columns were not searched for a leak"),
            leaks.shared_groups(data, spec) or leaks.repeated_rows(self.problem, spec),
        ]
        return [finding for finding in found if finding]


def _submit(background: Executor, task: Callable[..., Answer], *args: object) -> Future[Answer]:
    try:
        return background.submit(task, *args)
    except BrokenExecutor as error:
        failed: Future[Answer] = Future()
        failed.set_exception(error)
        return failed


def _answer(future: Future[Answer], consequence: str) -> Answer | None:
    try:
        return future.result()
    except Exception as error:
        log.warning(f"{consequence}: {type(error).__name__}: {error}")
        log.debug("Its traceback:", exc_info=True)
        return None
