"""What simpler models say of the data. It is worked out in the background, while the network trains."""

import logging
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import TypeVar

from mlpcls.analysis import baselines, leaks
from mlpcls.analysis.findings import Finding
from mlpcls.training.experiment import Experiment
from mlpcls.training.problem import Problem

Answer = TypeVar("Answer")

log = logging.getLogger(__name__)


class SecondOpinions:
    """None of it is worth a trained run, so whatever fails is left out with a warning."""

    def __init__(self, experiment: Experiment, problem: Problem, background: Executor) -> None:
        spec = experiment.config.dataset
        sample, places = baselines.affordable(problem)
        self.problem = problem
        self.fitted = _submit(background, baselines.fit_baselines, sample, places, experiment.class_weights)
        self.telltale = _submit(background, leaks.telltale_columns, sample, spec.drop) if spec.path else None

    def baselines(self) -> "baselines.Baselines | None":
        return _answer(self.fitted, "The linear baseline, and the findings that need it, are left out")

    def leaks(self) -> list[Finding]:
        if self.telltale is None:  # built-in data sets have none
            return []
        found = [_answer(self.telltale, "Columns were not searched for a leak"), leaks.repeated_rows(self.problem)]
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
