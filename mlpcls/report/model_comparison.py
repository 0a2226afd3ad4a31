"""Sentences that compare two models on the same rows, such as the network and a baseline."""

from collections.abc import Mapping

from mlpcls.config.schema import Config
from mlpcls.metrics import Score
from mlpcls.report.formatting import quoted
from mlpcls.report.key_metrics import shows_majority
from mlpcls.runs.records import PlotInputs, Summary

TREES = "gradient-boosted trees"
LINEAR = "logistic regression"
SAME_MODEL_NOTE = (
    "With no hidden layer, this network is logistic regression. "
    "The linear accuracy is that of the same model, as scikit-learn fits it."
)
SIGNIFICANCE_LEVEL = 0.05
MIN_PRINTED_P_VALUE = 0.001


def against_baselines(summary: Summary) -> list[str]:
    """Say whether the trees or a table's network lead, and which other baselines do as well."""
    if not _has_baselines(summary):
        return []
    sentences = [
        _against_trees(summary),
        _against_linear(summary, with_p_value=True),
        _against_majority(summary),
    ]
    return [sentence for sentence in sentences if sentence]


def lab_against_baselines(summary: Summary, config: Config, plot_inputs: PlotInputs) -> list[str]:
    """Say which baselines do as well as a lab's network."""
    if not _has_baselines(summary):
        return []
    if _is_logistic_regression(summary, config, plot_inputs):
        sentences = [SAME_MODEL_NOTE]
    else:
        sentences = [_against_linear(summary, with_p_value=False)]
    if shows_majority(summary.train, is_lab=True):
        sentences.append(_against_majority(summary))
    return [sentence for sentence in sentences if sentence]


def compare_scores(scores: Mapping[str, Score], rows: str, with_p_value: bool = True) -> str:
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
    if with_p_value:
        verdict += f" (paired test, {_format_p_value(p_value)})"
    return f"{sentence} That is {verdict}."


def _has_baselines(summary: Summary) -> bool:
    """Whether the run has scores that are worth comparing with a baseline's."""
    return not summary.divergence and summary.main_split != "train"


def _is_logistic_regression(summary: Summary, config: Config, plot_inputs: PlotInputs) -> bool:
    """Whether the model is one layer on plain inputs. This holds for a user's module too."""
    n_weight_matrices = plot_inputs.gradient_sizes.shape[1]
    has_nonlinear_inputs = config.embedding > 0 or config.steps > 0
    return n_weight_matrices == 1 and not has_nonlinear_inputs and len(summary.recipes) <= 1


def _against_trees(summary: Summary) -> str:
    """Compare the network with the trees, or return "" if the run has none."""
    for split in _splits_to_compare(summary):
        trees = summary.trees.get(split)
        if trees:
            return _compare_on_split(summary, split, TREES, trees, with_p_value=True)
    return ""


def _against_linear(summary: Summary, with_p_value: bool) -> str:
    """Compare the network with logistic regression, if that does as well and no finding says so."""
    if any(finding["code"] == "linear" for finding in summary.findings):
        return ""
    for split in _splits_to_compare(summary):
        linear = summary.baseline.get(split)
        if linear and _advantage(summary.scores[split], linear) <= 0:
            return _compare_on_split(summary, split, LINEAR, linear, with_p_value)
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


def _compare_on_split(
    summary: Summary, split: str, baseline_name: str, baseline: Score, with_p_value: bool
) -> str:
    """Compare the network's score on a split with a baseline's."""
    network = summary.scores[split]
    scores = {"the network": network, f"the {baseline_name} baseline": baseline}
    return compare_scores(scores, f"{network['rows']:,} {split} rows", with_p_value)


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
