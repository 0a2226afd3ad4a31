"""Sentences that compare two models on the same rows, such as the network and a baseline."""

from collections.abc import Mapping

from mlpcls.metrics import Score
from mlpcls.report.formatting import quoted
from mlpcls.runs.records import Summary

TREES = "gradient-boosted trees"
LINEAR = "logistic regression"
SIGNIFICANCE_LEVEL = 0.05
MIN_PRINTED_P_VALUE = 0.001


def against_baselines(summary: Summary) -> list[str]:
    """Say whether the trees or the network lead, and which other baselines do as well."""
    if summary.divergence or summary.main_split == "train":
        return []
    sentences = [_against_trees(summary), _against_linear(summary), _against_majority(summary)]
    return [sentence for sentence in sentences if sentence]


def compare_scores(scores: Mapping[str, Score], rows: str) -> str:
    """Say which of two models leads. `scores` is by their names, and `rows` is like "200 rows".

    The second score holds the p-value of their difference, unless it is from an older run.
    """
    first, second = scores
    advantage = _advantage(scores[first], scores[second])
    if advantage == 0:
        return f"On {rows}, {second} does as well as {first}."

    winner, loser = (first, second) if advantage > 0 else (second, first)
    key = _deciding_metric(scores[first], scores[second])
    metric = "cost per row" if key == "cost" else key
    sentence = (
        f"On {rows}, {winner} leads {loser}, "
        f"with {metric} {scores[winner][key]:.4f} to {scores[loser][key]:.4f}."
    )
    p_value = scores[second].get("p_value")
    if p_value is None:
        return sentence
    verdict = "more than noise" if p_value < SIGNIFICANCE_LEVEL else "within noise"
    return f"{sentence} That is {verdict} (paired test, {_format_p_value(p_value)})."


def _against_trees(summary: Summary) -> str:
    """Compare the network with the trees, or return "" if the run has none."""
    for split in _splits_to_compare(summary):
        trees = summary.trees.get(split)
        if trees:
            return _compare_on_split(summary, split, TREES, trees)
    return ""


def _against_linear(summary: Summary) -> str:
    """Compare the network with logistic regression, if that does as well and no finding says so."""
    if any(finding["code"] == "linear" for finding in summary.findings):
        return ""
    for split in _splits_to_compare(summary):
        linear = summary.baseline.get(split)
        if linear and _advantage(summary.scores[split], linear) <= 0:
            return _compare_on_split(summary, split, LINEAR, linear)
    return ""


def _against_majority(summary: Summary) -> str:
    """Say so if always predicting the majority class does as well as the network."""
    split = summary.main_split
    score = summary.scores[split]
    if score["costs"] or score["majority_accuracy"] < score["accuracy"]:
        return ""
    majority = quoted(score["majority_class"])
    return f"Always predicting {majority} is as accurate or more on the {split} rows."


def _splits_to_compare(summary: Summary) -> list[str]:
    """Return the held-out splits, or else dev. The largest is first, since it has least noise."""
    held_out = [split for split in summary.scores if summary.is_held_out(split)]
    if not held_out:
        return ["dev"]
    return sorted(held_out, key=lambda split: -summary.scores[split]["rows"])


def _compare_on_split(summary: Summary, split: str, baseline_name: str, baseline: Score) -> str:
    """Compare the network's score on a split with a baseline's."""
    network = summary.scores[split]
    scores = {"the network": network, f"the {baseline_name} baseline": baseline}
    return compare_scores(scores, f"{network['rows']:,} {split} rows")


def _deciding_metric(score: Score, other: Score) -> str:
    """Return "cost" if both scores were made with the same costs, and otherwise "accuracy"."""
    if score["costs"] and score["costs"] == other["costs"]:
        return "cost"
    return "accuracy"


def _advantage(score: Score, other: Score) -> float:
    """Return by how much the first score is better than the other."""
    if _deciding_metric(score, other) == "cost":
        difference = other["cost"] - score["cost"]
    else:
        difference = score["accuracy"] - other["accuracy"]
    return round(difference, 12)  # so that a float's error doesn't break a tie


def _format_p_value(p_value: float) -> str:
    if p_value < MIN_PRINTED_P_VALUE:
        return f"p < {MIN_PRINTED_P_VALUE}"
    return f"p = {p_value:.3f}"
