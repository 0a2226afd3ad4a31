"""Results as tables of text and as sentences, for both the terminal and the report."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mlpcls import metrics
from mlpcls.config.schema import Config
from mlpcls.errors import brief, count, shorten
from mlpcls.runs.records import Summary

if TYPE_CHECKING:
    from mlpcls.explain.explanation import Explanation

TextTable = tuple[list[str], list[list[str]]]  # a header and rows

CLASS_WEIGHT_NOTE = (
    "This model was trained with class_weight, so its probabilities lean towards the heavier classes and don't match "
    "how often they occur. To catch more of a class and keep true probabilities, use costs instead."
)
SMALLEST_CHANGE = 0.005  # of a probability, that is worth putting into words
BALANCED = 1.2  # the largest class has at most this many times an equal share


def is_lab(config: Config) -> bool:
    """Whether a run is an exercise in training a network, and not a model for someone's table."""
    return bool(config.dataset.name) or config.preset == "textbook"


def interval(score: Mapping[str, Any]) -> str:
    return "{:.3f} to {:.3f}".format(*score["accuracy_interval"])


def score_table(summary: Summary, of_a_lab: bool) -> TextTable:
    shows_majority = _shows_majority(summary, of_a_lab)
    shows_roc_auc = not of_a_lab and len(summary.classes) == 2
    rows = []
    for split, score in summary.scores.items():
        linear = summary.baseline.get(split)
        cells = {
            "": "dev (cross-validated)" if split == "dev" and summary.dev_is_held_out else split,
            "rows": f"{score['rows']:,}",
            "accuracy": f"{score['accuracy']:.4f}",
            "95% interval": interval(score) if summary.is_held_out(split) else "",
            "ROC AUC": f"{score['roc_auc']:.4f}" if shows_roc_auc and score["roc_auc"] is not None else "",
            "loss": f"{score['loss']:.4f}",
            "cost per row": f"{score['cost']:.4f}" if score["costs"] else "",
            "majority accuracy": f"{score['majority_accuracy']:.4f}" if shows_majority else "",
            "linear accuracy": f"{linear['accuracy']:.4f}" if linear else "",
        }
        rows.append(list(cells.values()))
    return without_empty_columns((list(cells), rows))


def score_notes(summary: Summary, of_a_lab: bool) -> list[str]:
    """What the baselines are, and how far the dev score can be trusted."""
    notes = []
    if _shows_majority(summary, of_a_lab):
        notes.append(f"The majority baseline always predicts {_named(summary.train['majority_class'])}.")
    if any(summary.baseline.values()):
        notes.append("The linear baseline is a logistic regression.")
    if summary.dev and not summary.dev_is_held_out:
        notes.append(split_note("dev"))
    return notes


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


def rare_sentence(score: metrics.Score, what: str) -> str:
    """What to lead with where a class is rare, and otherwise nothing. `what` names the rows, as in "test rows"."""
    if not (rare := score["rare_classes"]):
        return ""
    n_found, n_rare, n_flagged = _counts(score, score["rare_classes"])
    named = f"class {_named(rare[0])}" if len(rare) == 1 else f"classes ({brief(map(_named, rare), 3)})"
    if not n_rare:
        return f"The {what} hold none of the rare {named}, and the model raises {count(n_flagged, 'false alarm')}."
    sentence = f"Among the {what}, the model finds {n_found:,} of {n_rare:,} in the rare {named}"
    sentence += f", with {count(n_flagged - n_found, 'false alarm')}:\n"
    figures = {name: value for name, value in leading_figures(score).items() if "accuracy" not in name}
    return sentence + ", ".join(f"{name} {value:.3f}" for name, value in figures.items()) + "."


def leading_figures(score: metrics.Score) -> dict[str, float]:
    """The figures to judge a score by, the most telling first. Several rare classes count as one group."""
    figures = {}
    if score["rare_classes"]:
        n_found, n_rare, n_flagged = _counts(score, score["rare_classes"])
        figures["recall"] = n_found / max(n_rare, 1)
        figures["precision"] = n_found / max(n_flagged, 1)
        if score["average_precision"] is not None:
            figures["average precision"] = score["average_precision"]
    if score["costs"]:
        figures["cost per row"] = score["cost"]
    return figures | {"accuracy": score["accuracy"], "majority accuracy": score["majority_accuracy"]}


def class_table(score: Mapping[str, Any]) -> TextTable:
    return ["class", "precision", "recall", "F1", "rows"], [
        [name, *(f"{each[key]:.3f}" for key in ("precision", "recall", "f1")), f"{each['rows']:,}"]
        for name, each in score["per_class"].items()
    ]


def segment_table(column: str, segments: Mapping[str, metrics.Score], with_intervals: bool) -> TextTable:
    """Where some classes are the ones that people look for, it also says how many of their rows are found."""
    first = next(iter(segments.values()))
    sought = first["rare_classes"]
    if len(first["classes"]) == 2:
        sought = [name for name in first["classes"] if name != first["majority_class"]]
    found = f"{_named(sought[0])} found" if len(sought) == 1 else "rare classes found"
    header = [column, "rows", "accuracy", "95% interval", "majority accuracy", found, "recall", "95% interval"]
    rows = []
    for value, score in segments.items():
        n_found, n_sought, _ = _counts(score, sought)
        recall_interval = metrics.wilson_interval(n_found, n_sought) if n_sought and with_intervals else None
        rows.append(
            [
                shorten(value),
                f"{score['rows']:,}",
                f"{score['accuracy']:.3f}",
                interval(score) if with_intervals else "",
                f"{score['majority_accuracy']:.3f}",
                f"{n_found:,} of {n_sought:,}" if sought else "",
                f"{n_found / n_sought:.3f}" if n_sought else "",
                "{:.3f} to {:.3f}".format(*recall_interval) if recall_interval else "",
            ]
        )
    return without_empty_columns((header, rows))


def threshold_table(thresholds: Sequence[Mapping[str, Any]]) -> TextTable:
    return ["threshold", "rows flagged", "precision", "recall", "lift", "costs"], [
        [
            f"{each['cutoff']:.3f}",
            f"{each['flagged']:,}",
            f"{each['precision']:.3f}" if each["flagged"] else "",
            f"{each['recall']:.3f}",
            f"{each['lift']:.1f}" if each["flagged"] else "",
            costs_setting({each["class"]: each["cost"]}),
        ]
        for each in thresholds
    ]


def threshold_note(thresholds: Sequence[Mapping[str, Any]], what: str) -> str:
    return (
        f"Thresholds, on {what}. A row is flagged if its probability of {_named(thresholds[0]['class'])} is above "
        "the threshold.\nLift is how many times better that is than flagging at random. To use one, --set its costs."
    )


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
        for each in _portfolio(summary)
    ]


def training_sentences(summary: Summary) -> list[str]:
    """What was trained, what was kept of it, and whose history the run shows."""
    took = f"Training took {summary.train_seconds:.1f} s."
    epoch = f"epoch {summary.best_epoch:,}"
    if recipes := _portfolio(summary):
        kept = sorted((each for each in recipes if each["share"]), key=lambda each: -each["share"])
        shares = brief(f"{each['name']} ({each['share']:.0%})" for each in kept)
        return [
            f"Tried {count(len(recipes), 'recipe')} and kept {shares}. {took}",
            f"The history and curves are those of {summary.history_of}, whose best checkpoint is {epoch}.",
        ]
    if not summary.dev:
        return [f"Kept {epoch}, as there are no dev rows to pick a checkpoint. {took}"]
    return [f"Best checkpoint: {epoch}. {took}"]


def importance_table(explanation: "Explanation") -> TextTable:
    return ["column", "importance", "±", "direction"], [
        [shorten(name), f"{each.increase:z.3f}", f"{each.margin:.3f}", direction(explanation, name)]
        for name, each in explanation.importances.items()
    ]


def importance_note(explanation: "Explanation") -> str:
    return (
        f"Permutation importance is the rise in {explanation.split} loss when a column is shuffled, with its 95% "
        "interval.\nThe direction is its partial dependence: the mean probability if every row had that value. "
        "It proves no cause."
    )


def direction(explanation: "Explanation", column: str) -> str:
    """A column's partial dependence in a few words, or nothing if it wasn't worked out."""
    if not (dependence := explanation.partial_dependence.get(column)):
        return ""
    shown = explanation.class_to_show(column)
    probabilities = dependence.probabilities[:, shown]
    least = SMALLEST_CHANGE if probabilities.max() >= 0.1 else SMALLEST_CHANGE / 10
    is_small = probabilities.max() < 0.1 or least <= np.ptp(probabilities) < 0.02
    digits = 3 if is_small else 2  # so that a change shows
    word = {"category": "for", "text": "with"}.get(dependence.kind, "at")
    values = [shorten(name, 40) for name in dependence.names]
    at = [f"{each:.{digits}f} {word} {value}" for each, value in zip(probabilities, values, strict=True)]
    subject = f"p({shorten(explanation.classes[shown], 24)})"
    missing = ""
    if_missing = None if dependence.if_missing is None else dependence.if_missing[shown]
    if if_missing is not None and not probabilities.min() - least < if_missing < probabilities.max() + least:
        missing = f"; {if_missing:.{digits}f} if it is missing"
    if np.ptp(probabilities) < least:
        return f"{subject} stays near {probabilities.mean():.{digits}f}{missing}"
    doubt = "" if explanation.importances[column].is_clear else " (may be chance)"
    if dependence.numbers is None:
        return f"{subject} ranges from {at[probabilities.argmax()]} down to {at[probabilities.argmin()]}{doubt}"
    return f"{subject} {_trend(probabilities, at)}{missing}{doubt}"


def without_empty_columns(table: TextTable) -> TextTable:
    header, rows = table
    kept = [j for j in range(len(header)) if any(row[j] for row in rows)]
    return [header[j] for j in kept], [[row[j] for j in kept] for row in rows]


def _trend(probabilities: np.ndarray, at: list[str]) -> str:
    """Of a curve. A turn counts if it goes a quarter of the whole range beyond both ends."""
    peak = probabilities.max() - max(probabilities[0], probabilities[-1])
    dip = min(probabilities[0], probabilities[-1]) - probabilities.min()
    if max(peak, dip) < np.ptp(probabilities) / 4:
        return f"{'rises' if probabilities[-1] > probabilities[0] else 'falls'} from {at[0]} to {at[-1]}"
    if peak > dip:
        return f"rises from {at[0]} to {at[probabilities.argmax()]}, then falls to {at[-1]}"
    return f"falls from {at[0]} to {at[probabilities.argmin()]}, then rises to {at[-1]}"


def _counts(score: metrics.Score, classes: Sequence[str]) -> tuple[int, int, int]:
    """Of some classes: their correctly predicted rows, all their rows, and all rows predicted as one of them."""
    confusion = np.array(score["confusion"])
    own = [score["classes"].index(name) for name in classes]
    return int(confusion.diagonal()[own].sum()), int(confusion[own].sum()), int(confusion[:, own].sum())


def _shows_majority(summary: Summary, of_a_lab: bool) -> bool:
    return not of_a_lab or summary.train["majority_accuracy"] * len(summary.classes) > BALANCED


def _portfolio(summary: Summary) -> list[dict[str, Any]]:
    recipes = summary.recipes
    return recipes if len(recipes) > 1 else []


def _named(label: str) -> str:
    return repr(shorten(label, 30))
