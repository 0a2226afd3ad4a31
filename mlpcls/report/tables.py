"""Results as tables of text and as sentences, for both the terminal and the report."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mlpcls import metrics
from mlpcls.explain.explanation import Explanation
from mlpcls.messages import brief, count, shorten
from mlpcls.runs.records import Summary

TextTable = tuple[list[str], list[list[str]]]  # a header and rows

CLASS_WEIGHT_NOTE = (
    "This model was trained with class_weight, so its probabilities lean towards the heavier classes and don't match "
    "how often they occur. To catch more of a class and keep true probabilities, use costs instead."
)
TREES = "gradient-boosted trees"
LINEAR = "logistic regression"
SMALLEST_CHANGE = 0.005  # of a probability, that is worth putting into words
BALANCED = 1.2  # the largest class has at most this many times an equal share


def interval(ends: Sequence[float]) -> str:
    return "{:.3f} to {:.3f}".format(*ends)


def score_table(summary: Summary, of_a_lab: bool) -> TextTable:
    """A lab's has its baselines as columns. A table's has them in `baseline_table`."""
    shows_majority = (
        of_a_lab and summary.train["majority_accuracy"] * len(summary.classes) > BALANCED
    )
    shows_roc_auc = not of_a_lab and len(summary.classes) == 2
    rows = []
    for split, score in summary.scores.items():
        linear = summary.baseline.get(split)
        cells = {
            "": "dev (cross-validated)" if split == "dev" and summary.dev_is_held_out else split,
            "rows": f"{score['rows']:,}",
            "accuracy": f"{score['accuracy']:.4f}",
            "95% interval": interval(score["accuracy_interval"])
            if summary.is_held_out(split)
            else "",
            "ROC AUC": f"{score['roc_auc']:.4f}"
            if shows_roc_auc and score["roc_auc"] is not None
            else "",
            "loss": f"{score['loss']:.4f}",
            "cost per row": f"{score['cost']:.4f}" if score["costs"] else "",
            "majority accuracy": f"{score['majority_accuracy']:.4f}" if shows_majority else "",
            "linear accuracy": f"{linear['accuracy']:.4f}" if of_a_lab and linear else "",
        }
        rows.append(list(cells.values()))
    return without_empty_columns((list(cells), rows))


def baseline_table(summary: Summary) -> TextTable:
    """The accuracy, or with costs the cost per row, of the network and of simpler models on the same rows."""
    scores = {split: score for split, score in summary.scores.items() if split != "train"}
    metric = "cost" if summary.train["costs"] else "accuracy"
    models: dict[str, Any] = {
        "this network": scores,
        TREES: summary.trees,
        LINEAR: summary.baseline,
    }
    rows = [
        [name, *(f"{score[metric]:.4f}" if (score := own.get(split)) else "" for split in scores)]
        for name, own in models.items()
    ]
    if metric == "accuracy":
        majority = [f"{score['majority_accuracy']:.4f}" for score in scores.values()]
        rows.append([f"majority class, {quoted(summary.train['majority_class'])}", *majority])
    header = ["cost per row" if metric == "cost" else metric, *scores]
    return header, [row for row in rows if any(row[1:])]


def baseline_sentences(summary: Summary) -> list[str]:
    """Whether the trees or the network lead, and which other baselines do as well as the network."""
    if summary.divergence or summary.main_split == "train":
        return []
    splits = [split for split in summary.scores if summary.is_held_out(split)] or ["dev"]
    is_said = any(finding["code"] == "linear" for finding in summary.findings)
    sentences = []
    for name, scores in ((TREES, summary.trees), (LINEAR, {} if is_said else summary.baseline)):
        # The split with most rows tells best.
        for split in sorted(
            filter(scores.get, splits), key=lambda split: -summary.scores[split]["rows"]
        ):
            rivals: dict[str, Any] = {
                "the network": summary.scores[split],
                f"the {name} baseline": scores[split],
            }
            if name == TREES or _advantage(*rivals.values())[0] <= 0:
                sentences.append(
                    comparison(rivals, f"{summary.scores[split]['rows']:,} {split} rows")
                )
                break
    score = summary.scores[summary.main_split]
    if not score["costs"] and score["majority_accuracy"] >= score["accuracy"]:
        majority = quoted(score["majority_class"])
        sentences.append(
            f"Always predicting {majority} is as accurate or more on the {summary.main_split} rows."
        )
    return sentences


def comparison(rivals: Mapping[str, Any], rows: str) -> str:
    """Which of two scores on the same rows leads. The second has the p-value of their difference, unless it is old."""
    (name, score), (other_name, other) = rivals.items()
    lead, key = _advantage(score, other)
    if not lead:
        return f"On {rows}, {other_name} does as well as {name}."
    metric = "cost per row" if key == "cost" else key
    first, second = (name, other_name) if lead > 0 else (other_name, name)
    sentence = f"On {rows}, {first} leads {second}, with {metric} {rivals[first][key]:.4f} to {rivals[second][key]:.4f}"
    if (p_value := other.get("p_value")) is None:
        return f"{sentence}."
    written = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
    return f"{sentence}. That is {'more than' if p_value < 0.05 else 'within'} noise (paired test, {written})."


def split_note(split: str) -> str:
    """Why the score of train rows, or of dev rows without cross-validation, is optimistic."""
    if split == "train":
        return "The model learnt from the train rows, so expect less on new ones."
    return "The dev rows picked the checkpoint, so their score is a little optimistic and has no interval."


def result_sentence(summary: Summary) -> str:
    split = summary.main_split
    score = summary.scores[split]
    name = "Cross-validated" if split == "dev" and summary.dev_is_held_out else split.capitalize()
    sentence = f"{name} accuracy is {score['accuracy']:.4f}"
    if len(summary.classes) == 2 and score["roc_auc"] is not None:
        sentence += f" and ROC AUC is {score['roc_auc']:.4f},"
    return f"{sentence} on {count(score['rows'], 'row')}."


def lead_sentences(score: metrics.Score, what: str, with_intervals: bool) -> list[str]:
    """What matters more than accuracy, with costs or a rare class. `what` names the rows, as in "test rows"."""
    return [
        each
        for each in (saving_sentence(score, what), rare_sentence(score, what, with_intervals))
        if each
    ]


def saving_sentence(score: metrics.Score, what: str) -> str:
    """With costs: what the model saves against giving every row the same prediction."""
    if not (costs := score["costs"]):
        return ""
    classes = score["classes"]
    sizes = np.sum(score["confusion"], axis=1)
    if_missed = sizes * [costs.get(name, 1) for name in classes]
    if_always = (if_missed.sum() - if_missed)[: len(costs)]
    rivals = {f"always predicting {quoted(classes[if_always.argmin()])}": if_always.min()}
    if len(costs) == 2:
        common = classes.index(score["majority_class"])
        everyone = f"flagging everyone as {quoted(classes[1 - common])}"
        rivals = {everyone: if_always[1 - common], "flagging nobody": if_always[common]}
    total = score["cost"] * sizes.sum()
    savings = (
        f"{'saves' if cost >= total else 'loses'} {_amount(abs(cost - total))} against {name} ({_amount(cost)})"
        for name, cost in rivals.items()
    )
    return f"The model's errors on the {what} cost {_amount(total)}. It {', and '.join(savings)}."


def rare_sentence(score: metrics.Score, what: str, with_intervals: bool) -> str:
    if not (rare := score["rare_classes"]):
        return ""
    n_found, n_rare, n_flagged = counts(score, rare)
    named = (
        f"class {quoted(rare[0])}" if len(rare) == 1 else f"classes ({brief(map(quoted, rare), 3)})"
    )
    if not n_rare:
        return f"The {what} hold none of the rare {named}, and the model raises {count(n_flagged, 'false alarm')}."
    figures = []
    for name, value in _rare_figures(score).items():
        ends = score.get("rare", {}).get(f"{name}_interval")  # which older runs lack
        figures.append(
            f"{name} {value:.3f}"
            + (f" (95% interval {interval(ends)})" if ends and with_intervals else "")
        )
    sentence = f"Among the {what}, the model finds {n_found:,} of {n_rare:,} in the rare {named}"
    return f"{sentence}, with {count(n_flagged - n_found, 'false alarm')}:\n{', '.join(figures)}."


def leading_figures(score: metrics.Score) -> dict[str, float]:
    """The figures to judge a score by, the most telling first."""
    figures = _rare_figures(score) if score["rare_classes"] else {}
    if score["costs"]:
        figures["cost per row"] = score["cost"]
    return figures | {
        "accuracy": score["accuracy"],
        "majority accuracy": score["majority_accuracy"],
    }


def class_table(score: Mapping[str, Any]) -> TextTable:
    return ["class", "precision", "recall", "F1", "rows"], [
        [name, *(f"{each[key]:.3f}" for key in ("precision", "recall", "f1")), f"{each['rows']:,}"]
        for name, each in score["per_class"].items()
    ]


def segment_table(
    column: str, segments: Mapping[str, metrics.Score], with_intervals: bool
) -> TextTable:
    """Where some classes are the ones that people look for, it also says how many of their rows are found."""
    first = next(iter(segments.values()))
    sought = first["rare_classes"]
    if len(first["classes"]) == 2:
        sought = [name for name in first["classes"] if name != first["majority_class"]]
    found = f"{quoted(sought[0])} found" if len(sought) == 1 else "rare classes found"
    rows = []
    for value, score in segments.items():
        n_found, n_sought, _ = counts(score, sought)
        cells = {
            "rows": f"{score['rows']:,}",
            "accuracy": f"{score['accuracy']:.3f}",
            "95% interval": interval(score["accuracy_interval"]) if with_intervals else "",
            "majority accuracy": f"{score['majority_accuracy']:.3f}",
            found: f"{n_found:,} of {n_sought:,}" if sought else "",
            "recall": f"{n_found / n_sought:.3f}" if n_sought else "",
            "its interval": interval(score["recall_interval"])
            if n_sought and with_intervals
            else "",
        }
        rows.append([shorten(value), *cells.values()])
    return without_empty_columns(([column, *cells], rows))


def threshold_table(
    thresholds: Sequence[Mapping[str, Any]], in_use: metrics.Score | None = None
) -> TextTable:
    """`in_use` is the model's score on the same rows. Its threshold is marked, and added if it isn't among them."""
    by_name = {f"{each['cutoff']:.3f}": each for each in thresholds}
    if in_use:
        current = _threshold_of(in_use, thresholds[0]["class"])
        by_name.pop(name := f"{current['cutoff']:.3f}", None)
        by_name[f"{name} (in use)"] = current
    return ["threshold", "rows flagged", "precision", "recall", "lift", "costs"], [
        [
            name,
            f"{each['flagged']:,}",
            f"{each['precision']:.3f}" if each["flagged"] else "",
            f"{each['recall']:.3f}",
            f"{each['lift']:.1f}" if each["flagged"] else "",
            costs_setting({each["class"]: each["cost"]}),
        ]
        for name, each in sorted(by_name.items(), reverse=True)
    ]


def costs_setting(costs: Mapping[str, float]) -> str:
    """As `--set costs=` takes it."""
    plain = re.compile(r"[^\W\d_]+( [^\W\d_]+)*|0|[1-9][0-9]*")
    pairs = (
        f"{name if plain.fullmatch(name) else json.dumps(name, ensure_ascii=False)}: {cost:.4g}"
        for name, cost in costs.items()
    )
    return "{" + ", ".join(pairs) + "}"


def recipe_table(summary: Summary) -> TextTable:
    """It has no rows unless several recipes were tried."""
    return ["recipe", "what it is for", "share", "dev accuracy", "seconds"], [
        [
            each["name"],
            each["reason"],
            f"{each['share']:.0%}" if each["share"] else "not kept",
            "" if each["dev_accuracy"] is None else f"{each['dev_accuracy']:.4f}",
            f"{each['seconds']:.1f}",
        ]
        for each in summary.recipes
        if len(summary.recipes) > 1
    ]


def training_sentence(summary: Summary) -> str:
    """Of one recipe, which checkpoint was kept. Of several, whose history the run shows."""
    took = f"Training took {summary.train_seconds:.1f} s."
    if len(summary.recipes) > 1:
        return f"{took} The history and curves are those of {summary.history_of}, the recipe with the largest share."
    if not summary.dev:
        return f"Kept epoch {summary.best_epoch:,}, as there are no dev rows to pick a checkpoint. {took}"
    median = ", the median over the members" if len(summary.best_epochs) > 1 else ""
    return f"Best checkpoint: epoch {summary.best_epoch:,}{median}. {took}"


def direction(explanation: Explanation, column: str, subject: str = "p({})") -> str:
    """A column's partial dependence in a few words, or nothing if it wasn't worked out."""
    if not (dependence := explanation.partial_dependence.get(column)):
        return ""
    shown = explanation.class_to_show(column)
    probabilities = dependence.probabilities[:, shown]
    word = {"category": "for", "text": "with"}.get(dependence.kind, "at")
    at = []
    for name, probability, rate in zip(
        dependence.names, probabilities, dependence.observed[:, shown], strict=True
    ):
        observed = "" if np.isnan(rate) else f" (observed {rate:.3f})"
        at.append(f"{probability:.3f} {word} {shorten(name, 40)}{observed}")
    subject = subject.format(shorten(explanation.classes[shown], 24))
    missing = (
        ""
        if dependence.if_missing is None
        else f"; {dependence.if_missing[shown]:.3f} if it is missing"
    )
    if np.ptp(probabilities) < SMALLEST_CHANGE * (1 if probabilities.max() >= 0.1 else 0.1):
        return f"{subject} stays near {probabilities.mean():.3f}{missing}"
    doubt = "" if explanation.importances[column].is_clear else ", which may be chance"
    change = probabilities[-1] - probabilities[0]
    if dependence.numbers is not None and abs(change) > 0.75 * np.ptp(
        probabilities
    ):  # so it makes no large turn
        return f"{subject} {'rises' if change > 0 else 'falls'} from {at[0]} to {at[-1]}{missing}{doubt}"
    return f"{subject} ranges from {at[probabilities.argmax()]} down to {at[probabilities.argmin()]}{missing}{doubt}"


def without_empty_columns(table: TextTable) -> TextTable:
    header, rows = table
    kept = [j for j in range(len(header)) if any(row[j] for row in rows)]
    return [header[j] for j in kept], [[row[j] for j in kept] for row in rows]


def _rare_figures(score: metrics.Score) -> dict[str, float]:
    """Several rare classes count as one."""
    n_found, n_rare, n_flagged = counts(score, score["rare_classes"])
    area = score.get("rare", score)["average_precision"]
    figures = {"recall": n_found / max(n_rare, 1), "precision": n_found / max(n_flagged, 1)}
    return figures if area is None else figures | {"average precision": area}


def _amount(cost: float) -> str:
    return f"{cost:,.0f}" if cost >= 100 else f"{round(cost, 9):.3g}"


def counts(score: metrics.Score, classes: Sequence[str]) -> tuple[int, int, int]:
    """Of some classes: their correctly predicted rows, all their rows, and all rows predicted as one of them."""
    confusion = np.array(score["confusion"])
    own = [score["classes"].index(name) for name in classes]
    return (
        int(confusion.diagonal()[own].sum()),
        int(confusion[own].sum()),
        int(confusion[:, own].sum()),
    )


def _threshold_of(score: metrics.Score, name: str) -> dict[str, Any]:
    """A row of the table of thresholds, for the costs that a score of two classes was made with."""
    costs = score["costs"] or dict.fromkeys(score["classes"], 1)
    cost = costs[name] / (sum(costs.values()) - costs[name])
    own = score["per_class"][name]
    lift = own["precision"] * np.sum(score["confusion"]) / own["rows"]
    n_flagged = counts(score, [name])[2]
    return own | {
        "class": name,
        "cost": cost,
        "cutoff": 1 / (1 + cost),
        "flagged": n_flagged,
        "lift": lift,
    }


def _advantage(score: metrics.Score, other: metrics.Score) -> tuple[float, str]:
    """How far the first score leads, and in which key: the cost if both have the same costs."""
    if score["costs"] and score["costs"] == other["costs"]:
        return round(other["cost"] - score["cost"], 12), "cost"
    return round(score["accuracy"] - other["accuracy"], 12), "accuracy"


def quoted(label: str) -> str:
    return repr(shorten(label, 30))
