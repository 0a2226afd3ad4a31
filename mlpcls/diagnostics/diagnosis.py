"""Gathers the evidence for a run's findings. The baselines are fitted in the background."""

import dataclasses
import functools
import logging
import math
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import TypeVar

import numpy as np

from mlpcls import metrics
from mlpcls.background import SameProcess
from mlpcls.data.dataset import Data
from mlpcls.diagnostics import layer_statistics, leakage
from mlpcls.diagnostics.baselines import Baselines, fit_baselines, sample_for_baselines
from mlpcls.diagnostics.findings import DevEvidence, Evidence, Finding, diagnose, diverged
from mlpcls.diagnostics.tree_baseline import fit_trees, n_tree_fits
from mlpcls.ensemble.fit_result import FitResult, combine
from mlpcls.ensemble.members import RecipeTraining
from mlpcls.ensemble.recipe_result import recipe_result
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.planning.experiment import Experiment

Answer = TypeVar("Answer")

log = logging.getLogger(__name__)


class BackgroundChecks:
    """None of it is worth a trained run, so whatever fails is left out with a warning."""

    def __init__(
        self, experiment: Experiment, encoded: EncodedDataset, background: Executor
    ) -> None:
        spec = experiment.config.dataset
        sample, places = sample_for_baselines(encoded)
        self.experiment = experiment
        self.encoded = encoded
        self.fitted = _submit(background, fit_baselines, sample, places, experiment.class_weights)
        self.telltale = (
            _submit(background, leakage.target_leakage, sample, spec) if spec.path else None
        )
        n_fits = (
            0 if experiment.config.is_lab else n_tree_fits(encoded, len(experiment.recipes) > 1)
        )
        self.boosted = (
            _submit(background, fit_trees, encoded, n_fits, experiment.class_weights)
            if n_fits
            else None
        )

    def trees(self) -> dict[str, np.ndarray]:
        if not self.boosted and not self.experiment.config.is_lab:
            log.info("The trees baseline is left out, since it would take too long on this table.")
        return (self.boosted and _answer(self.boosted, "The trees baseline is left out")) or {}

    @functools.cached_property
    def baselines(self) -> Baselines | None:
        return _answer(
            self.fitted, "The linear baseline, and the findings that need it, are left out"
        )

    def leaks(self, data: Data) -> list[Finding]:
        if self.telltale is None:  # built-in data sets have none
            return []
        spec = self.experiment.config.dataset
        found = [
            _answer(self.telltale, "Columns were not searched for a leak"),
            leakage.label_in_text(data, self.encoded, spec),
            leakage.shared_groups(data, spec) or leakage.repeated_rows(self.encoded, spec),
        ]
        return [finding for finding in found if finding]


def _submit(background: Executor, task: Callable[..., Answer], *args: object) -> Future[Answer]:
    try:
        return background.submit(task, *args)
    except BrokenExecutor:  # the second process was only there to save time
        return SameProcess().submit(task, *args)


def _answer(future: Future[Answer], consequence: str) -> Answer | None:
    try:
        return future.result()
    except Exception as error:
        log.warning(f"{consequence}: {type(error).__name__}: {error}")
        log.debug("Its traceback:", exc_info=True)
        return None


def final_findings(
    training: RecipeTraining, history: metrics.History, checks: BackgroundChecks
) -> list[Finding]:
    """Of one network's last weights, not its best ones, since those are what the playground shows."""
    experiment, encoded = checks.experiment, checks.encoded
    ends = [training.snapshots[0], training.trainer.weights(0)]
    result = recipe_result(training, encoded)
    present = dataclasses.replace(result, members=ends[1:], history=history, snapshots=ends)
    fitted = combine(experiment, encoded, [present])
    return training_findings(fitted, checks, layer_statistics.gradient_sizes(fitted, encoded))


def training_findings(
    fitted: FitResult, checks: BackgroundChecks, gradient_sizes: np.ndarray
) -> list[Finding]:
    encoded = checks.encoded
    baselines = checks.baselines
    shares = encoded.class_sizes[encoded.class_sizes > 0] / encoded.class_sizes.sum()
    numbers = encoded.inputs[encoded.rows["train"][:10_000], : encoded.encoder.n_numbers].astype(
        float
    )
    is_portfolio = (
        len(checks.experiment.recipes) > 1
    )  # as it was planned: a first recipe that diverges ends it
    is_sound = not fitted.main_result.diverged
    evidence = Evidence(
        config=fitted.recipe.config,
        classes=encoded.classes,
        ignored_keys=fitted.experiment.ignored_keys,
        module_problems=fitted.recipe.architecture.problems,
        is_portfolio=is_portfolio,
        history=fitted.main_result.history,
        chance_loss=float(-shares @ np.log(shares)),
        input_size=float(np.sqrt((numbers**2).mean(axis=0)).max(initial=0)),
        gradient_sizes=gradient_sizes,
        layers=layer_statistics.hidden_layers(fitted, encoded)
        if is_sound and not is_portfolio
        else [],
        dev=_compare_on_dev(fitted, encoded, baselines)
        if is_sound and baselines and len(fitted.held_out)
        else None,
    )
    return diagnose(evidence) if is_sound else [diverged(evidence)]


def _compare_on_dev(
    fitted: FitResult, encoded: EncodedDataset, baselines: Baselines
) -> DevEvidence:
    config = fitted.experiment.config
    labels = encoded.labels[encoded.rows["dev"]]
    costs = (
        np.ones(len(encoded.classes))
        if fitted.classifier.costs is None
        else fitted.classifier.costs
    )
    has_weights = config.costs is not None or config.class_weight is not None
    is_balanced = not has_weights and config.monitor in ("balanced_accuracy", "roc_auc")
    weights = (
        1 / np.maximum(encoded.class_sizes, 1)
        if is_balanced
        else fitted.experiment.class_weights * costs
    )

    def decide(probabilities: np.ndarray) -> np.ndarray:
        if (
            is_balanced and config.monitor == "roc_auc"
        ):  # only the ranking matters, so each model is cut at its mean
            return (probabilities / np.maximum(probabilities.mean(axis=0), 1e-12)).argmax(axis=1)
        return (probabilities * costs).argmax(axis=1)

    network = decide(np.exp(fitted.held_out))
    of_linear = baselines.linear_log_probabilities(encoded, "dev")
    linear = decide(np.exp(of_linear))
    agreement = float((network == linear).mean())
    has_lower_loss = metrics.mean_loss(fitted.held_out, labels) < 0.8 * metrics.mean_loss(
        of_linear, labels
    )
    neighbours = decide(
        baselines.neighbour_votes * fitted.experiment.class_weights
    )  # as the others were trained
    majority = np.full(len(labels), (encoded.class_sizes * weights).argmax())
    beats_majority = _error_reduction(network, majority, labels, weights) > 0
    asked = np.searchsorted(encoded.rows["dev"], baselines.neighbour_rows)
    by_neighbours = _error_reduction(neighbours, network[asked], labels[asked], weights)
    by_linear = _error_reduction(linear, network, labels, weights)
    name = "5-nearest neighbours" if by_neighbours >= by_linear else "a linear model"
    reduction = max(by_neighbours, by_linear)
    fewer = f"{reduction:.0%} fewer" if reduction < 1 else "no"
    kind = "weighted errors" if has_weights or is_balanced else "errors"
    predictions = fitted.classifier.decide(fitted.held_out)
    accuracy = float((predictions == labels).mean())
    cost = (costs[labels] * (predictions != labels)).mean()
    return DevEvidence(
        labels=labels,
        predictions=predictions,
        accuracy=accuracy,
        score=f"accuracy is {accuracy:.3f}"
        if config.costs is None
        else f"cost per row is {cost:.3f}",
        is_at_chance=not beats_majority and _ranks_by_chance(fitted.held_out, labels),
        agreement=agreement,
        is_linear=agreement >= 0.92 and by_neighbours > 0 and not has_lower_loss,
        better_baseline=f"{name} makes {fewer} {kind}" if reduction else None,
    )


def _error_reduction(
    predictions: np.ndarray, others: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> float:
    """The share of the others' weighted errors that is avoided. It is 0 unless four points and McNemar's test agree."""
    row_weights = weights[labels]
    others_errors = row_weights * (others != labels)
    differences = others_errors - row_weights * (predictions != labels)
    is_clear = (
        differences.sum()
        >= max(0.04 * row_weights.sum(), 2.5 * math.sqrt(differences @ differences))
        > 0
    )
    return float(differences.sum() / others_errors.sum()) if is_clear else 0.0


def _ranks_by_chance(log_probabilities: np.ndarray, labels: np.ndarray) -> bool:
    """The ROC AUC is low, and within three standard errors of a half or else too near it to matter."""
    sizes = np.unique(labels, return_counts=True)[1]
    if len(sizes) < 2:
        return False
    variances = (len(labels) + 1) / (
        12 * sizes * (len(labels) - sizes)
    )  # Mann and Whitney's, for each class
    standard_error = math.sqrt(variances.mean() / (len(sizes) - 1))
    return metrics.roc_auc(log_probabilities, labels) < np.clip(
        0.5 + 3 * standard_error, 0.53, 0.68
    )
