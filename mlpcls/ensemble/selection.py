"""How recipes become one classifier: a temperature and a share for each, and a temperature for their mixture."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlpcls import metrics
from mlpcls.data.splits import subsample
from mlpcls.ensemble.recipe_result import RecipeResult

N_ROUNDS = 20  # so shares are multiples of 0.05
MAX_VALUES = 200_000  # of each recipe's predictions, to choose on
SHARPER_PER_MEMBER, SHARPEST = 0.015, 0.85
MIN_TEMPERATURE, MAX_TEMPERATURE = 0.1, 10.0
MAX_NEWTON_STEPS, PRECISION = 20, 1e-3


@dataclass(frozen=True)
class DevRows:
    labels: np.ndarray
    folds: np.ndarray | None
    weights: (
        np.ndarray
    )  # each row's own, times its class's: or calibration would undo the class weights


@dataclass(frozen=True)
class Blend:
    temperatures: np.ndarray  # [recipes]
    shares: np.ndarray  # [recipes]
    final_temperature: float = 1.0

    def __call__(self, predictions: Sequence[np.ndarray]) -> np.ndarray:
        """From each recipe's log-probabilities to the classifier's."""
        kept = np.flatnonzero(self.shares).tolist()
        tempered = np.stack(
            [metrics.log_softmax(predictions[index] / self.temperatures[index]) for index in kept]
        )
        return metrics.log_softmax(
            metrics.log_mixture(tempered, self.shares[kept]) / self.final_temperature
        )


def choose_blend(
    trained: Sequence[RecipeResult], dev: DevRows, calibrates: bool, without_fold: int | None = None
) -> Blend:
    """Fitted to the dev rows as the saved members predict them."""
    rows = (
        np.arange(len(dev.labels))
        if without_fold is None
        else np.flatnonzero(dev.folds != without_fold)
    )
    rows = rows[subsample(len(rows), MAX_VALUES // trained[0].at_best.shape[1])]
    temperatures = np.ones(len(trained))
    if not len(rows):
        return Blend(temperatures, np.full(len(trained), 1 / len(trained)))
    labels, weights = dev.labels[rows], dev.weights[rows]
    predictions = [each.at_best[rows].astype(float) for each in trained]
    if calibrates:
        temperatures = np.array([fit_temperature(each, labels, weights) for each in predictions])
    if len(trained) == 1:
        predicts_one_class = np.bincount(predictions[0].argmax(axis=1)).max() > 0.98 * len(rows)
        if calibrates and dev.folds is not None and without_fold is None and not predicts_one_class:
            # The mean of several members is right more often than one member, yet less confident. But if nearly
            # all rows get one class, sharpening would only lower a rare class's probabilities, and so its recall.
            temperatures *= max(SHARPEST, 1 - SHARPER_PER_MEMBER * (len(trained[0].members) - 1))
        return Blend(temperatures, np.ones(1))
    probabilities = np.exp(metrics.log_softmax(np.stack(predictions) / temperatures[:, None, None]))
    shares = greedy_shares(probabilities, labels, weights)
    mixture = Blend(temperatures, shares)(predictions)
    return Blend(
        temperatures, shares, fit_temperature(mixture, labels, weights) if calibrates else 1.0
    )


def held_out(trained: Sequence[RecipeResult], dev: DevRows, calibrates: bool) -> np.ndarray:
    """The dev rows' log-probabilities. Each fold gets the epochs, temperatures and shares that the others choose."""
    assert dev.folds is not None
    result = np.empty(trained[0].held_out.shape)
    for fold in np.unique(dev.folds).tolist():
        own = dev.folds == fold
        blend = choose_blend(trained, dev, calibrates, fold)
        result[own] = blend([each.held_out[own].astype(float) for each in trained])
    return result


def greedy_shares(
    probabilities: np.ndarray, labels: np.ndarray, row_weights: np.ndarray
) -> np.ndarray:
    """Each round adds the recipe that lowers the mixture's Brier score most (Caruana and others, 2004)."""
    errors = probabilities.copy()
    errors[:, np.arange(len(labels)), labels] -= 1
    errors = (errors * np.sqrt(row_weights)[:, None]).reshape(len(errors), -1)
    products = errors @ errors.T
    picks = np.zeros(len(errors))
    for _ in range(N_ROUNDS):  # |Σ picked + e|² = what all choices share + 2·(Σ picked)·e + |e|²
        picks[(2 * products @ picks + products.diagonal()).argmin()] += 1
    return picks / N_ROUNDS


def fit_temperature(logits: np.ndarray, labels: np.ndarray, row_weights: np.ndarray) -> float:
    """Temperature scaling: the divisor of the logits that gives the lowest loss. It changes no prediction."""
    n = len(logits)
    # As Platt does, doubt each label by about one row in n, so that few or separable rows can't yield certainty.
    doubt = 1 / (n + 2)
    wanted = (1 - doubt) * logits[np.arange(n), labels] + doubt * logits.mean(axis=1)
    # The loss is convex in the factor 1/T. Newton's steps find its low point; bisection catches those that stray.
    low, high = 1 / MAX_TEMPERATURE, 1 / MIN_TEMPERATURE
    factor = 1.0
    for _ in range(MAX_NEWTON_STEPS):
        probabilities = np.exp(metrics.log_softmax(factor * logits))
        expected = np.vecdot(probabilities, logits)
        slope = row_weights @ (expected - wanted)
        curvature = row_weights @ np.vecdot(probabilities, (logits - expected[:, None]) ** 2)
        low, high = (low, factor) if slope > 0 else (factor, high)
        step = -slope / max(curvature, 1e-30)
        if abs(step) < PRECISION * factor or high - low < PRECISION * factor:
            break
        factor = factor + step if low < factor + step < high else math.sqrt(low * high)
    return float(1 / factor)
