"""How recipes become one classifier.

Each gets a temperature and a share, and their mixture gets a temperature of its own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlpcls import metrics
from mlpcls.data.splits import subsample
from mlpcls.ensemble.recipe_result import RecipeResult

N_ROUNDS = 20  # of greedy selection, so shares are multiples of 0.05
MAX_VALUES = 200_000  # of each recipe's predictions. More would only take longer to choose on.

# The temperature of a network alone is lowered, since it was fitted to single members.
SHARPENING_PER_MEMBER = 0.015
MAX_SHARPENING = 0.15
MAX_MAJORITY_TO_SHARPEN = 0.98  # the fraction of the rows that get the most predicted class

# The search for a temperature.
MIN_TEMPERATURE = 0.1
MAX_TEMPERATURE = 10.0
MAX_NEWTON_STEPS = 20
RELATIVE_TOLERANCE = 1e-3
MIN_CURVATURE = 1e-30  # where all logits are equal, it is 0


@dataclass(frozen=True)
class DevRows:
    """The label, fold and weight of each dev row."""

    labels: np.ndarray
    folds: np.ndarray | None
    weights: np.ndarray  # the row's own times its class's, or calibration would undo class weights


@dataclass(frozen=True)
class Blend:
    """How the recipes' predictions are calibrated and mixed."""

    temperatures: np.ndarray  # [recipes]
    shares: np.ndarray  # [recipes]
    final_temperature: float = 1.0

    def __call__(self, predictions: Sequence[np.ndarray]) -> np.ndarray:
        """Turn each recipe's log-probabilities into the classifier's."""
        kept = np.flatnonzero(self.shares).tolist()
        calibrated = [metrics.log_softmax(predictions[i] / self.temperatures[i]) for i in kept]
        mixture = metrics.log_mixture(np.stack(calibrated), self.shares[kept])
        return metrics.log_softmax(mixture / self.final_temperature)


def choose_blend(
    results: Sequence[RecipeResult], dev: DevRows, calibrates: bool, without_fold: int | None = None
) -> Blend:
    """Fit the temperatures and shares to the dev rows, as the saved members predict them."""
    n_recipes = len(results)
    temperatures = np.ones(n_recipes)
    rows = _rows_to_choose_on(dev, results[0].at_best.shape[1], without_fold)
    if len(rows) == 0:
        return Blend(temperatures, np.full(n_recipes, 1 / n_recipes))

    labels = dev.labels[rows]
    weights = dev.weights[rows]
    predictions = [result.at_best[rows].astype(float) for result in results]
    if calibrates:
        temperatures = np.array([fit_temperature(each, labels, weights) for each in predictions])

    if n_recipes == 1:
        averages_members = dev.folds is not None and without_fold is None
        if calibrates and averages_members:
            temperatures *= _sharpening_factor(predictions[0], len(results[0].members))
        return Blend(temperatures, np.ones(1))

    calibrated = metrics.log_softmax(np.stack(predictions) / temperatures[:, None, None])
    shares = greedy_shares(np.exp(calibrated), labels, weights)
    blend = Blend(temperatures, shares)
    if not calibrates:
        return blend
    final_temperature = fit_temperature(blend(predictions), labels, weights)
    return Blend(temperatures, shares, final_temperature)


def held_out(results: Sequence[RecipeResult], dev: DevRows, calibrates: bool) -> np.ndarray:
    """Return the dev rows' log-probabilities, without any choice that their own fold took part in.

    Each fold gets the epochs, temperatures and shares that the other folds choose.
    """
    assert dev.folds is not None
    log_probabilities = np.empty(results[0].held_out.shape)
    for fold in np.unique(dev.folds).tolist():
        in_fold = dev.folds == fold
        blend = choose_blend(results, dev, calibrates, without_fold=fold)
        predictions = [result.held_out[in_fold].astype(float) for result in results]
        log_probabilities[in_fold] = blend(predictions)
    return log_probabilities


def greedy_shares(
    probabilities: np.ndarray, labels: np.ndarray, row_weights: np.ndarray
) -> np.ndarray:
    """Return each recipe's share, given their probabilities `[recipes, rows, classes]`.

    Each round adds the recipe that lowers the mixture's Brier score most. The method is that of
    Caruana and others (2004).
    """
    n_recipes = len(probabilities)
    errors = probabilities.copy()
    errors[:, np.arange(len(labels)), labels] -= 1
    errors = errors * np.sqrt(row_weights)[:, None]
    errors = errors.reshape(n_recipes, -1)  # [recipes, rows × classes]
    products = errors @ errors.T

    n_picks = np.zeros(n_recipes)
    for _ in range(N_ROUNDS):
        # Adding a recipe's errors e to the sum s of those picked gives |s|² + 2·s·e + |e|².
        added_error = 2 * products @ n_picks + products.diagonal()
        n_picks[added_error.argmin()] += 1
    return n_picks / N_ROUNDS


def fit_temperature(logits: np.ndarray, labels: np.ndarray, row_weights: np.ndarray) -> float:
    """Return the divisor of the logits that gives the lowest loss. It changes no prediction."""
    n_rows = len(logits)
    # As Platt does, smooth the labels by about one row in n, so that few or separable rows can't
    # yield certainty.
    smoothing = 1 / (n_rows + 2)
    label_logits = logits[np.arange(n_rows), labels]
    target_logits = (1 - smoothing) * label_logits + smoothing * logits.mean(axis=1)

    # The loss is convex in the factor 1/T, so Newton's method finds its minimum.
    low = 1 / MAX_TEMPERATURE
    high = 1 / MIN_TEMPERATURE
    factor = 1.0
    for _ in range(MAX_NEWTON_STEPS):
        probabilities = np.exp(metrics.log_softmax(factor * logits))
        mean_logits = np.vecdot(probabilities, logits)
        variances = np.vecdot(probabilities, (logits - mean_logits[:, None]) ** 2)
        slope = row_weights @ (mean_logits - target_logits)
        curvature = row_weights @ variances
        step = -slope / max(curvature, MIN_CURVATURE)

        if slope > 0:
            high = factor
        else:
            low = factor
        tolerance = RELATIVE_TOLERANCE * factor
        if abs(step) < tolerance or high - low < tolerance:
            break

        if low < factor + step < high:
            factor += step
        else:  # the step would leave the interval that holds the minimum, so bisect that
            factor = math.sqrt(low * high)
    return float(1 / factor)


def _rows_to_choose_on(dev: DevRows, n_classes: int, without_fold: int | None) -> np.ndarray:
    """Return the indices of the dev rows outside a fold, or of a sample if they are many."""
    if without_fold is None:
        rows = np.arange(len(dev.labels))
    else:
        rows = np.flatnonzero(dev.folds != without_fold)
    return rows[subsample(len(rows), MAX_VALUES // n_classes)]


def _sharpening_factor(predictions: np.ndarray, n_members: int) -> float:
    """Return the factor that adapts one member's temperature to the mean of several.

    The mean is right more often than one member, yet is less confident.
    """
    n_in_majority = np.bincount(predictions.argmax(axis=1)).max()
    if n_in_majority > MAX_MAJORITY_TO_SHARPEN * len(predictions):
        # Sharpening would only lower a rare class's probabilities, and so its recall.
        return 1.0
    return 1 - min(MAX_SHARPENING, SHARPENING_PER_MEMBER * (n_members - 1))
