"""A column's partial dependence, put into words."""

import numpy as np

from mlpcls.explain.explanation import Explanation
from mlpcls.explain.partial_dependence import PartialDependence
from mlpcls.messages import shorten

# A probability that moves by less than this "stays near" its mean.
MIN_CHANGE = 0.005
MIN_CHANGE_IF_SMALL = 0.0005  # for a rare class, whose probabilities are all small
SMALL_PROBABILITY = 0.1

# A curve "rises" or "falls" if the change between its ends is this fraction of its whole range.
MIN_TREND_FRACTION = 0.75

PREPOSITIONS = {"category": "for", "text": "with"}  # numbers and dates take "at"


def describe_effect(explanation: Explanation, column: str, subject: str = "p({})") -> str:
    """Say how a class's probability moves with a column, or "" if that wasn't worked out.

    For example: "p(yes) falls from 0.412 at 3 to 0.051 at 68". The class's name fills `subject`.
    """
    if not explanation.importances[column].is_clear:
        return "no clear effect"
    dependence = explanation.partial_dependence.get(column)
    if dependence is None:
        return ""
    label = explanation.class_to_show(column)
    probabilities = dependence.probabilities[:, label]

    sentence = subject.format(shorten(explanation.classes[label], 24))
    if _is_flat(probabilities):
        sentence += f" stays near {probabilities.mean():.3f}"
    else:
        sentence += f" {_describe_change(dependence, label)}"
    if dependence.if_missing is not None:
        sentence += f"; {dependence.if_missing[label]:.3f} if it is missing"
    return sentence


def _is_flat(probabilities: np.ndarray) -> bool:
    """Whether the probabilities differ too little to be worth words."""
    if probabilities.max() < SMALL_PROBABILITY:
        return np.ptp(probabilities) < MIN_CHANGE_IF_SMALL
    return np.ptp(probabilities) < MIN_CHANGE


def _describe_change(dependence: PartialDependence, label: int) -> str:
    """Name a trend's two ends, or else the highest and the lowest probability."""
    probabilities = dependence.probabilities[:, label]
    points = [_describe_point(dependence, index, label) for index in range(len(probabilities))]
    change = probabilities[-1] - probabilities[0]
    is_ordered = dependence.numbers is not None
    if is_ordered and abs(change) > MIN_TREND_FRACTION * np.ptp(probabilities):
        verb = "rises" if change > 0 else "falls"
        return f"{verb} from {points[0]} to {points[-1]}"
    return f"ranges from {points[probabilities.argmax()]} down to {points[probabilities.argmin()]}"


def _describe_point(dependence: PartialDependence, index: int, label: int) -> str:
    """Describe a value that was tried, as in "0.412 at 3 (observed 0.450 for 0 to 6)"."""
    probability = dependence.probabilities[index, label]
    preposition = PREPOSITIONS.get(dependence.kind, "at")
    phrase = f"{probability:.3f} {preposition} {shorten(dependence.names[index], 40)}"
    observed = dependence.observed[index, label]
    if np.isnan(observed):
        return phrase
    observed_values = dependence.observed_names[index]
    if observed_values == dependence.names[index]:
        return f"{phrase} (observed {observed:.3f})"
    return f"{phrase} (observed {observed:.3f} for {observed_values})"
