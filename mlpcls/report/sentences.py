"""A run's results in sentences, for both the terminal and the report.

Where a function takes `rows`, that is what the scored rows are called, such as "test rows".
"""

import numpy as np

from mlpcls.messages import brief, count
from mlpcls.metrics import Score
from mlpcls.report.formatting import amount, interval, quoted
from mlpcls.report.key_metrics import class_counts, key_metrics, rare_class_metrics
from mlpcls.runs.records import Summary

CLASS_WEIGHT_NOTE = (
    "This model was trained with class_weight, so its probabilities lean towards the heavier "
    "classes and don't match how often they occur. To catch more of a class and keep true "
    "probabilities, use costs instead."
)
# Of the key metrics, those that tell a layperson what the model will do.
EXPECTED_METRICS = ("recall", "precision", "cost per row", "accuracy")


def later_rows(summary: Summary) -> str:
    """Say what to expect on later rows, or return "" unless the split follows time."""
    if summary.test and summary.test_period:
        values = key_metrics(summary.test)
        expected = [f"{name} {values[name]:.2f}" for name in EXPECTED_METRICS if name in values]
        return (
            f"On later rows, expect about what the newest rows gave ({summary.test_period}): "
            f"{', '.join(expected)}."
        )
    if summary.periods and not summary.test:
        return "Later rows may score lower than this, since the newest were not kept for a test."
    return ""


def total_weight(score: Score, rows: str) -> str:
    """Say that counts are sums of weights, or return "" if the rows have no weights."""
    weight = score.get("total_weight")  # which older runs lack
    if not weight:
        return ""
    return (
        f"The {score['rows']:,} {rows} have a total weight of {weight:,.0f}. "
        "The scores are weighted, and counts by class are sums of weights."
    )


def result(summary: Summary, with_interval: bool = False) -> str:
    """State the accuracy on the main split, and for two classes the ROC AUC."""
    split = summary.main_split
    score = summary.scores[split]
    name = split.capitalize()
    if split == "dev" and summary.dev_is_held_out:
        name = "Cross-validated"
    sentence = f"{name} accuracy is {score['accuracy']:.4f}"
    if with_interval and summary.is_held_out(split):
        sentence += f" (95% interval {interval(score['accuracy_interval'])})"
    if len(summary.classes) == 2 and score["roc_auc"] is not None:
        sentence += f" and ROC AUC is {score['roc_auc']:.4f},"
    return f"{sentence} on {count(score['rows'], 'row')}."


def training(summary: Summary) -> str:
    """Say which checkpoint was kept or, of several recipes, whose history the run shows."""
    duration = f"Training took {summary.train_seconds:.1f} s."
    epoch = f"epoch {summary.best_epoch:,}"
    if len(summary.recipes) > 1:
        return (
            f"{duration} The history and curves are those of {summary.history_of}, "
            "the recipe with the largest share."
        )
    if not summary.dev:
        return f"Kept {epoch}, as there are no dev rows to pick a checkpoint. {duration}"
    if len(summary.best_epochs) > 1:
        return f"Best checkpoint: {epoch}, the median over the members. {duration}"
    return f"Best checkpoint: {epoch}. {duration}"


def split_note(split: str) -> str:
    """Say why the score of train rows, or of dev rows without cross-validation, is optimistic."""
    if split == "train":
        return "The model learnt from the train rows, so expect less on new ones."
    return (
        "The dev rows picked the checkpoint, so their score is a little optimistic "
        "and has no interval."
    )


def before_accuracy(score: Score, rows: str, with_intervals: bool) -> list[str]:
    """State what matters more than the accuracy: the costs, and the rare classes."""
    sentences = [saving(score, rows), rare_classes(score, rows, with_intervals)]
    return [sentence for sentence in sentences if sentence]


def saving(score: Score, rows: str) -> str:
    """Say what the model saves against one prediction for all rows, or "" without costs."""
    if not score["costs"]:
        return ""
    model_cost = score["cost"] * np.sum(score["confusion"])
    comparisons = []
    for rule, rule_cost in _costs_of_constant_predictions(score).items():
        verb = "saves" if rule_cost >= model_cost else "loses"
        difference = amount(abs(rule_cost - model_cost))
        comparisons.append(f"{verb} {difference} against {rule} ({amount(rule_cost)})")
    return (
        f"The model's errors on the {rows} cost {amount(model_cost)}. "
        f"It {', and '.join(comparisons)}."
    )


def rare_classes(score: Score, rows: str, with_intervals: bool) -> str:
    """Say how well the rare classes are found, or "" if no class is rare."""
    rare = score["rare_classes"]
    if not rare:
        return ""
    if len(rare) == 1:
        subject = f"the rare class {quoted(rare[0])}"
    else:
        subject = f"the rare classes ({brief(map(quoted, rare), 3)})"
    counts = class_counts(score, rare)
    false_alarms = count(counts.n_false_alarms, "false alarm")
    if counts.n_rows == 0:
        return f"The {rows} hold none of {subject}, and the model raises {false_alarms}."

    intervals = score.get("rare", {})  # older runs have none
    phrases = []
    for metric, value in rare_class_metrics(score).items():
        phrase = f"{metric} {value:.3f}"
        ends = intervals.get(f"{metric}_interval")
        if ends and with_intervals:
            phrase += f" (95% interval {interval(ends)})"
        phrases.append(phrase)
    return (
        f"Among the {rows}, the model finds {counts.n_found:,} of {counts.n_rows:,} in {subject}, "
        f"with {false_alarms}:\n{', '.join(phrases)}."
    )


def _costs_of_constant_predictions(score: Score) -> dict[str, float]:
    """Return what it costs to give all rows one class: each of two, or the cheapest of more."""
    costs = score["costs"]
    classes = score["classes"]
    class_sizes = np.sum(score["confusion"], axis=1)
    cost_if_missed = class_sizes * [costs.get(name, 1) for name in classes]
    # Labels that the model never saw come last. They have no cost, and can't be predicted.
    cost_if_always = cost_if_missed.sum() - cost_if_missed[: len(costs)]

    if len(costs) == 2:
        majority = classes.index(score["majority_class"])
        minority = 1 - majority
        return {
            f"flagging everyone as {quoted(classes[minority])}": cost_if_always[minority],
            "flagging nobody": cost_if_always[majority],
        }
    cheapest = cost_if_always.argmin()
    return {f"always predicting {quoted(classes[cheapest])}": cost_if_always[cheapest]}
