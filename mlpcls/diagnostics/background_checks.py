"""Fits the baselines and searches for leaks in a second process, while the network trains."""

import functools
import logging
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import TypeVar

import numpy as np

from mlpcls.background import SameProcess
from mlpcls.data.dataset import Data
from mlpcls.diagnostics import leakage
from mlpcls.diagnostics.baselines import Baselines, fit_baselines, sample_for_baselines
from mlpcls.diagnostics.findings import Finding
from mlpcls.diagnostics.tree_baseline import fit_trees, n_tree_fits
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.planning.experiment import Experiment

Result = TypeVar("Result")

log = logging.getLogger(__name__)


class BackgroundChecks:
    """Starts the checks, and hands out their results.

    None of them is worth losing a trained run for, so whatever fails is left out with a warning.
    """

    def __init__(
        self, experiment: Experiment, encoded: EncodedDataset, background: Executor
    ) -> None:
        self.experiment = experiment
        self.encoded = encoded
        config = experiment.config
        class_weights = experiment.class_weights

        sample, sampled_rows = sample_for_baselines(encoded)
        self._baselines = _submit(background, fit_baselines, sample, sampled_rows, class_weights)

        self._target_leak = None
        if config.dataset.path:  # built-in data sets have no leaks
            self._target_leak = _submit(background, leakage.target_leakage, sample, config.dataset)

        self._trees = None
        if not config.is_lab:
            n_fits = n_tree_fits(encoded, len(experiment.recipes) > 1)
            if n_fits > 0:
                self._trees = _submit(background, fit_trees, encoded, n_fits, class_weights)

    @functools.cached_property
    def baselines(self) -> Baselines | None:
        """The linear models and the nearest neighbours' predictions, unless they failed."""
        consequence = "The linear baseline, and the findings that need it, are left out"
        return _result(self._baselines, consequence)

    def trees(self) -> dict[str, np.ndarray]:
        """Return the trees' predictions by split, or nothing where there are none."""
        if self._trees is not None:
            return _result(self._trees, "The trees baseline is left out") or {}
        if not self.experiment.config.is_lab:
            log.info("The trees baseline is left out, since it would take too long on this table.")
        return {}

    def leaks(self, data: Data) -> list[Finding]:
        """Return a finding for each kind of leak that the data has."""
        if self._target_leak is None:
            return []
        spec = self.experiment.config.dataset
        findings = [
            _result(self._target_leak, "Columns were not searched for a leak"),
            leakage.label_in_text(data, self.encoded, spec),
            leakage.shared_groups(data, spec) or leakage.repeated_rows(self.encoded, spec),
        ]
        return [finding for finding in findings if finding]


def _submit(background: Executor, task: Callable[..., Result], *args: object) -> Future[Result]:
    """Start a task in the second process, or do it here if that process has died."""
    try:
        return background.submit(task, *args)
    except BrokenExecutor:
        return SameProcess().submit(task, *args)


def _result(future: Future[Result], consequence: str) -> Result | None:
    """Wait for a task's result. If it failed, warn of the consequence."""
    try:
        return future.result()
    except Exception as error:
        log.warning(f"{consequence}: {type(error).__name__}: {error}")
        log.debug("Its traceback:", exc_info=True)
        return None
