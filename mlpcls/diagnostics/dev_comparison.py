"""Compares the network on the dev rows with the baselines, and with guessing."""

import math
from dataclasses import dataclass

import numpy as np

from mlpcls import metrics
from mlpcls.config.schema import Config
from mlpcls.diagnostics.baselines import N_NEIGHBOURS, Baselines
from mlpcls.ensemble.fit_result import FitResult
from mlpcls.planning.encoded_dataset import EncodedDataset

# A model is clearly better if its lead is large enough to matter, and is no accident.
MIN_LEAD = 0.04  # in accuracy
MCNEMAR_Z = 2.5  # standard errors
BOUND_Z = 3.0  # standard errors, for the lower bound on a baseline's accuracy

# A network acts as the linear model does if it mostly agrees with it, at much the same loss.
MIN_AGREEMENT = 0.92
MIN_LOSS_RATIO = 0.8

# A ROC AUC is at chance level if it is within this many standard errors of a half.
AUC_Z = 3
MIN_USEFUL_AUC = 0.53  # less is useless, even if very many rows make it sure
MAX_CHANCE_AUC = 0.68  # more is given the benefit of the doubt, even on few rows


@dataclass(frozen=True)
class DevEvidence:
    """How the network does on the dev rows, by itself and against the baselines."""

    labels: np.ndarray
    predictions: np.ndarray
    accuracy: float
    score: str  # in words: the accuracy, or the cost per row
    is_at_chance: bool
    agreement: float  # the fraction of rows on which it predicts what the linear model does
    is_linear: bool  # it acts as the linear model, though nearest neighbours are clearly better
    better_baseline: str | None  # in words: the one that is clearly better, and by how much
    # A lower confidence bound on the best baseline's accuracy. None where errors are weighted.
    baseline_accuracy: float | None
    prefers_a_line: bool  # the linear model is clearly better, by more than the neighbours are


class _Criterion:
    """How all models decide, and what their errors weigh, under the user's settings."""

    def __init__(self, fitted: FitResult, encoded: EncodedDataset) -> None:
        config = fitted.experiment.config
        has_weights = config.costs is not None or config.class_weight is not None
        is_balanced = not has_weights and config.monitor in ("balanced_accuracy", "roc_auc")
        self.is_weighted = has_weights or is_balanced
        self.only_ranks = is_balanced and config.monitor == "roc_auc"

        self.costs = np.ones(len(encoded.classes))
        if fitted.classifier.costs is not None:
            self.costs = fitted.classifier.costs
        if is_balanced:
            self.error_weights = 1 / np.maximum(encoded.class_sizes, 1)
        else:
            self.error_weights = fitted.experiment.class_weights * self.costs

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each row's predicted class."""
        if self.only_ranks:  # no threshold is given, so each model is cut at its own mean
            means = np.maximum(probabilities.mean(axis=0), 1e-12)
            return (probabilities / means).argmax(axis=1)
        return (probabilities * self.costs).argmax(axis=1)

    def error_reduction(self, better: np.ndarray, worse: np.ndarray, labels: np.ndarray) -> float:
        """Return the fraction of the errors in `worse` that `better` avoids, or 0 if not clear."""
        row_weights = self.error_weights[labels]
        errors = row_weights * (worse != labels)
        differences = errors - row_weights * (better != labels)
        lead = differences.sum()
        standard_error = math.sqrt(differences @ differences)  # as in McNemar's test
        if lead <= 0 or lead < MIN_LEAD * row_weights.sum() or lead < MCNEMAR_Z * standard_error:
            return 0.0
        return float(lead / errors.sum())


def compare_on_dev(fitted: FitResult, encoded: EncodedDataset, baselines: Baselines) -> DevEvidence:
    """Score the network's dev predictions, and compare them with those of the baselines."""
    criterion = _Criterion(fitted, encoded)
    labels = encoded.labels[encoded.rows["dev"]]
    network = criterion.decide(np.exp(fitted.held_out))

    linear_log_probabilities = baselines.linear_log_probabilities(encoded, "dev")
    linear = criterion.decide(np.exp(linear_log_probabilities))
    by_linear = criterion.error_reduction(linear, network, labels)
    agreement = float((network == linear).mean())
    linear_loss = metrics.mean_loss(linear_log_probabilities, labels)
    has_lower_loss = metrics.mean_loss(fitted.held_out, labels) < MIN_LOSS_RATIO * linear_loss

    # The neighbours voted on only some rows. The other models learnt the class weights in training.
    voted = np.searchsorted(encoded.rows["dev"], baselines.neighbour_rows)
    neighbours = criterion.decide(baselines.neighbour_votes * fitted.experiment.class_weights)
    by_neighbours = criterion.error_reduction(neighbours, network[voted], labels[voted])

    majority_class = (encoded.class_sizes * criterion.error_weights).argmax()
    majority = np.full(len(labels), majority_class)
    beats_majority = criterion.error_reduction(network, majority, labels) > 0

    baseline_accuracy = None
    if not criterion.is_weighted:
        baseline_accuracy = max(
            _accuracy_bound(linear, labels), _accuracy_bound(neighbours, labels[voted])
        )

    predictions = fitted.classifier.decide(fitted.held_out)
    return DevEvidence(
        labels=labels,
        predictions=predictions,
        accuracy=float((predictions == labels).mean()),
        score=_describe_score(fitted.experiment.config, criterion, predictions, labels),
        is_at_chance=not beats_majority and _ranks_by_chance(fitted.held_out, labels),
        agreement=agreement,
        is_linear=agreement >= MIN_AGREEMENT and by_neighbours > 0 and not has_lower_loss,
        better_baseline=_describe_better_baseline(criterion, by_neighbours, by_linear),
        baseline_accuracy=baseline_accuracy,
        prefers_a_line=by_linear > by_neighbours,
    )


def _accuracy_bound(predictions: np.ndarray, labels: np.ndarray) -> float:
    """Return the accuracy less the part that may be luck on these rows."""
    if len(labels) == 0:
        return 0.0
    accuracy = float((predictions == labels).mean())
    standard_error = math.sqrt(accuracy * (1 - accuracy) / len(labels))
    return accuracy - BOUND_Z * standard_error


def _describe_score(
    config: Config, criterion: _Criterion, predictions: np.ndarray, labels: np.ndarray
) -> str:
    """Quote the score that the run's results lead with: "accuracy is 0.875"."""
    if config.costs is None:
        return f"accuracy is {(predictions == labels).mean():.3f}"
    row_costs = criterion.costs[labels] * (predictions != labels)
    return f"cost per row is {row_costs.mean():.3f}"


def _describe_better_baseline(
    criterion: _Criterion, by_neighbours: float, by_linear: float
) -> str | None:
    """Name the baseline that avoids more of the network's errors, if either avoids any."""
    reduction = max(by_neighbours, by_linear)
    if reduction == 0:
        return None
    name = "a linear model"
    if by_neighbours >= by_linear:
        name = f"{N_NEIGHBOURS}-nearest neighbours"
    errors = "weighted errors" if criterion.is_weighted else "errors"
    if reduction >= 1:
        return f"{name} makes no {errors}"
    return f"{name} makes {reduction:.0%} fewer {errors}"


def _ranks_by_chance(log_probabilities: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the ROC AUC is too near a half to be sure, or to matter."""
    _, sizes = np.unique(labels, return_counts=True)
    if len(sizes) < 2:
        return False
    n_rows = len(labels)
    variances = (n_rows + 1) / (12 * sizes * (n_rows - sizes))  # Mann and Whitney's, by class
    standard_error = math.sqrt(variances.mean() / (len(sizes) - 1))
    limit = np.clip(0.5 + AUC_Z * standard_error, MIN_USEFUL_AUC, MAX_CHANCE_AUC)
    return metrics.roc_auc(log_probabilities, labels) < limit
