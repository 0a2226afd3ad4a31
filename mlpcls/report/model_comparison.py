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
USE_TREES = "If the trees stay ahead, use scikit-learn's HistGradientBoostingClassifier."
# How one model stands against another.
AHEAD = "ahead of"
TIED = "tied with"
BEHIND = "behind"
SIGNIFICANCE_LEVEL = 0.05
MIN_PRINTED_P_VALUE = 0.001


def against_baselines(summary: Summary, has_own_module: bool = False) -> list[str]:
    """Say how a table's network stands against the baselines, and what to try if the trees win."""
    if not _has_baselines(summary):
        return []
    split = _split_to_compare(summary)
    standings = {}
    for name, baseline in _baseline_scores(summary, split).items():
        standings[name] = _standing(summary.scores[split], baseline)

    sentences = [_describe_standings(summary, split, standings), _against_majority(summary)]
    if standings.get(TREES) == BEHIND:
        change = "without --model" if has_own_module else "--minutes 2, which trains more recipes"
        sentences.append(f"Try {change}. {USE_TREES}")
    return [sentence for sentence in sentences if sentence]


def describe_p_values(summary: Summary) -> str:
    """Give the p-values behind `against_baselines`, or "" if the run has none."""
    if not _has_baselines(summary):
        return ""
    phrases = []
    for name, baseline in _baseline_scores(summary, _split_to_compare(summary)).items():
        if baseline.get("p_value") is not None:
            phrases.append(f"{_format_p_value(baseline['p_value'])} against {name}")
    if not phrases:
        return ""
    return (
        "Models are tied if chance could explain their difference. "
        f"The paired test gives {', and '.join(phrases)}."
    )


def lab_against_baselines(summary: Summary, config: Config, plot_inputs: PlotInputs) -> list[str]:
    """Say which baselines do as well as a lab's network."""
    if not _has_baselines(summary):
        return []
    if _is_logistic_regression(summary, config, plot_inputs):
        sentences = [SAME_MODEL_NOTE]
    else:
        sentences = [_against_linear(summary)]
    if shows_majority(summary.train, is_lab=True):
        sentences.append(_against_majority(summary))
    return [sentence for sentence in sentences if sentence]


def compare_scores(scores: Mapping[str, Score], rows: str, with_p_value: bool = True) -> str:
    """Say which of two models leads, if either does.

    `scores` is by their names, and `rows` is like "200 rows". The second score holds the p-value
    of their difference, unless it is from an older run.
    """
    first, second = scores
    advantage = _advantage(scores[first], scores[second])
    if advantage == 0:
        return f"On {rows}, {second} does as well as {first}."

    winner, loser = (first, second) if advantage > 0 else (second, first)
    key = _deciding_metric(scores[first], scores[second])
    metric = "cost per row" if key == "cost" else key
    values = f"{metric} {scores[winner][key]:.4f} to {scores[loser][key]:.4f}"
    p_value = scores[second].get("p_value")
    if p_value is None:
        return f"On {rows}, {winner} leads {loser}, with {values}."
    test = f" (paired test, {_format_p_value(p_value)})" if with_p_value else ""
    if p_value >= SIGNIFICANCE_LEVEL:
        return f"On {rows}, {winner} and {loser} are tied: {values} is within noise{test}."
    return f"On {rows}, {winner} leads {loser}, with {values}. That is more than noise{test}."


def _has_baselines(summary: Summary) -> bool:
    """Whether the run has scores that are worth comparing with a baseline's."""
    return not summary.divergence and summary.main_split != "train"


def _is_logistic_regression(summary: Summary, config: Config, plot_inputs: PlotInputs) -> bool:
    """Whether the model is one layer on plain inputs. This holds for a user's module too."""
    n_weight_matrices = plot_inputs.gradient_sizes.shape[1]
    has_nonlinear_inputs = config.embedding > 0 or config.steps > 0
    return n_weight_matrices == 1 and not has_nonlinear_inputs and len(summary.recipes) <= 1


def _baseline_scores(summary: Summary, split: str) -> dict[str, Score]:
    """Return the scores of the baselines that have one on this split, by their names."""
    scores = {TREES: summary.trees.get(split), LINEAR: summary.baseline.get(split)}
    return {name: score for name, score in scores.items() if score}


def _standing(network: Score, baseline: Score) -> str:
    """Return whether the network is AHEAD, TIED or BEHIND. A difference within noise is a tie."""
    advantage = _advantage(network, baseline)
    p_value = baseline.get("p_value")  # which older runs lack
    if advantage == 0 or (p_value is not None and p_value >= SIGNIFICANCE_LEVEL):
        return TIED
    return AHEAD if advantage > 0 else BEHIND


def _describe_standings(summary: Summary, split: str, standings: Mapping[str, str]) -> str:
    """Put the network's standing against each baseline into one sentence."""
    if not standings:
        return ""
    phrases = []
    for standing in dict.fromkeys(standings.values()):
        names = [name for name in standings if standings[name] == standing]
        phrases.append(f"{standing} {' and '.join(names)}")
    rows = f"the {summary.scores[split]['rows']:,} {split} rows"
    if split != summary.main_split:
        rows += ", which outnumber the test rows"
    return f"On {rows}, the network is {', and '.join(phrases)}."


def _against_linear(summary: Summary) -> str:
    """Compare a lab with logistic regression, if that does as well and no finding says so."""
    if any(finding["code"] == "linear" for finding in summary.findings):
        return ""
    split = _split_to_compare(summary)
    network = summary.scores[split]
    linear = summary.baseline.get(split)
    if not linear or _advantage(network, linear) > 0:
        return ""
    scores = {"the network": network, f"the {LINEAR} baseline": linear}
    return compare_scores(scores, f"{network['rows']:,} {split} rows", with_p_value=False)


def _against_majority(summary: Summary) -> str:
    """Say so if always predicting the majority class does as well as the network."""
    split = summary.main_split
    score = summary.scores[split]
    if score["costs"] or score["majority_accuracy"] < score["accuracy"]:
        return ""
    majority = quoted(score["majority_class"])
    return f"Always predicting {majority} is as accurate or more on the {split} rows."


def _split_to_compare(summary: Summary) -> str:
    """Return the one split on which the network is judged against all baselines.

    That is the largest held-out split that they all have scored, since it has least noise. Where
    time matters, only the newest rows tell which model will do better.
    """
    main = summary.main_split
    if summary.test_period or not summary.is_held_out("dev") or not summary.dev:
        return main
    scored_on_dev = _baseline_scores(summary, "dev").keys()
    has_all_baselines = scored_on_dev >= _baseline_scores(summary, main).keys()
    if has_all_baselines and summary.dev["rows"] > summary.scores[main]["rows"]:
        return "dev"
    return main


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
