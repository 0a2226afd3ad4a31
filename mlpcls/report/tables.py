"""Results as tables of text and as sentences, for both the terminal and the report."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mlpcls import metrics
from mlpcls.errors import brief, count, shorten
from mlpcls.runs.records import Summary

if TYPE_CHECKING:
    from mlpcls.explain.explanation import Explanation

TextTable = tuple[list[str], list[list[str]]]  # a header and rows

BENT_PROBABILITIES = (
    "This model was trained with class_weight, so its probabilities lean towards the heavier classes and don't match "
    "how often they occur. To catch more of a class and keep true probabilities, use costs instead."
)
SMALLEST_SWING = 0.005  # of a probability, that is worth putting into words


def interval(score: Mapping[str, Any]) -> str:
    return "{:.3f} to {:.3f}".format(*score["accuracy_interval"])


def score_table(summary: Summary) -> TextTable:
    has_costs = summary.train.get("costs") is not None
    header = ["", "rows", "accuracy", "95% interval", "majority accuracy", "linear accuracy", "loss", "cost per row"]
    rows = []
    for split, score in summary.scores.items():
        linear = summary.baseline.get(split)
        rows.append(
            [
                split,
                "as train" if split == "dev" and _is_pooled(summary) else f"{score['rows']:,}",
                f"{score['accuracy']:.4f}",
                interval(score) if summary.is_held_out(split) else "",
                f"{score['majority_accuracy']:.4f}",
                f"{linear['accuracy']:.4f}" if linear else "",
                f"{score['loss']:.4f}",
                f"{score['cost']:.4f}" if has_costs else "",
            ]
        )
    return without_empty_columns((header, rows))


def score_notes(summary: Summary) -> list[str]:
    """What a reader of the score table must know: what the two rivals are, and how far each split can be trusted."""
    rivals = f"Majority: always saying {_named(summary.scores['train']['majority_class'])}."
    if any(summary.baseline.values()):
        rivals += " Linear: a logistic regression."
    if summary.dev:
        return [rivals, split_note("dev", summary.dev_is_held_out)]
    return [rivals] if summary.test else [rivals, f"No rows were held back. {split_note('train')}"]


def split_note(split: str, is_held_out: bool = False) -> str:
    if split == "train":
        return "The model learnt from the train rows, so expect less on new ones."
    if split == "test":
        return ""
    if is_held_out:
        return "Dev is cross-validated: each train row is scored by networks that didn't learn from it."
    return "The dev rows picked the checkpoint, so their score runs a little high and has no interval."


def rare_sentence(score: metrics.Score, what: str) -> str:
    """What to lead with where a class is rare, and otherwise nothing. `what` names the rows, as in "test rows"."""
    if not (rare := score["rare_classes"]):
        return ""
    n_caught, n_rare, n_flagged = _counts(score, score["rare_classes"])
    named = f"class {_named(rare[0])}" if len(rare) == 1 else f"classes ({brief(map(_named, rare), 3)})"
    if not n_rare:
        return f"The {what} hold none of the rare {named}, and the model raises {count(n_flagged, 'false alarm')}."
    sentence = f"Among the {what}, the model finds {n_caught:,} of {n_rare:,} in the rare {named}"
    sentence += f", with {count(n_flagged - n_caught, 'false alarm')}:\n"
    figures = {name: value for name, value in leading_figures(score).items() if "accuracy" not in name}
    return sentence + ", ".join(f"{name} {value:.3f}" for name, value in figures.items()) + "."


def leading_figures(score: metrics.Score) -> dict[str, float]:
    """The figures to judge a score by, the most telling first. Several rare classes count as one group."""
    figures = {}
    if score["rare_classes"]:
        n_caught, n_rare, n_flagged = _counts(score, score["rare_classes"])
        figures["recall"] = n_caught / max(n_rare, 1)
        figures["precision"] = n_caught / max(n_flagged, 1)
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
        n_caught, n_sought, _ = _counts(score, sought)
        recall_interval = metrics.wilson_interval(n_caught, n_sought) if n_sought and with_intervals else None
        rows.append(
            [
                shorten(value),
                f"{score['rows']:,}",
                f"{score['accuracy']:.3f}",
                interval(score) if with_intervals else "",
                f"{score['majority_accuracy']:.3f}",
                f"{n_caught:,} of {n_sought:,}" if sought else "",
                f"{n_caught / n_sought:.3f}" if n_sought else "",
                "{:.3f} to {:.3f}".format(*recall_interval) if recall_interval else "",
            ]
        )
    return without_empty_columns((header, rows))


def cutoff_table(cutoffs: Sequence[Mapping[str, Any]]) -> TextTable:
    return ["cut-off", "rows flagged", "precision", "recall", "lift", "costs"], [
        [
            f"{each['cutoff']:.3f}",
            f"{each['flagged']:,}",
            f"{each['precision']:.3f}" if each["flagged"] else "",
            f"{each['recall']:.3f}",
            f"{each['lift']:.1f}" if each["flagged"] else "",
            costs_setting({each["class"]: each["cost"]}),
        ]
        for each in cutoffs
    ]


def cutoff_note(cutoffs: Sequence[Mapping[str, Any]], what: str) -> str:
    return (
        f"Cut-offs, on {what}. A row is flagged if its probability of {_named(cutoffs[0]['class'])} is above the "
        "cut-off.\nLift is how many times better that is than flagging at random. To use one, --set its costs."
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
        f"Importance is the rise in the loss on {explanation.split} rows when a column is shuffled, with its 95% "
        "interval.\nA direction is the mean probability if every row had that value. It describes the model, and "
        "proves no cause."
    )


def direction(explanation: "Explanation", column: str) -> str:
    """A column's effect in a few words, or nothing if it wasn't worked out."""
    if not (effect := explanation.partial_dependence.get(column)):
        return ""
    shown = explanation.class_to_show(column)
    chances = effect.probabilities[:, shown]
    least = SMALLEST_SWING if chances.max() >= 0.1 else SMALLEST_SWING / 10
    digits = 2 if chances.max() >= 0.1 and not least <= np.ptp(chances) < 0.02 else 3  # so that a change shows
    word = {"category": "for", "text": "with"}.get(effect.kind, "at")
    at = [f"{chance:.{digits}f} {word} {shorten(name, 24)}" for chance, name in zip(chances, effect.names, strict=True)]
    subject = f"p({shorten(explanation.classes[shown], 24)})"
    gap = ""
    if effect.if_missing is not None and not chances.min() - least < effect.if_missing[shown] < chances.max() + least:
        gap = f"; {effect.if_missing[shown]:.{digits}f} for a gap"
    if np.ptp(chances) < least:
        return f"{subject} stays near {chances.mean():.{digits}f}{gap}"
    doubt = "" if explanation.importances[column].is_clear else " (may be chance)"
    if effect.numbers is None:
        return f"{subject} ranges from {at[chances.argmax()]} down to {at[chances.argmin()]}{doubt}"
    return f"{subject} {_course(chances, at)}{gap}{doubt}"


def without_empty_columns(table: TextTable) -> TextTable:
    header, rows = table
    kept = [j for j in range(len(header)) if any(row[j] for row in rows)]
    return [header[j] for j in kept], [[row[j] for j in kept] for row in rows]


def _course(chances: np.ndarray, at: list[str]) -> str:
    """Of a curve. A turn counts if it goes a quarter of the whole swing beyond both ends."""
    peak = chances.max() - max(chances[0], chances[-1])
    dip = min(chances[0], chances[-1]) - chances.min()
    if max(peak, dip) < np.ptp(chances) / 4:
        return f"{'rises' if chances[-1] > chances[0] else 'falls'} from {at[0]} to {at[-1]}"
    if peak > dip:
        return f"rises from {at[0]} to {at[chances.argmax()]}, then falls to {at[-1]}"
    return f"falls from {at[0]} to {at[chances.argmin()]}, then rises to {at[-1]}"


def _counts(score: metrics.Score, classes: Sequence[str]) -> tuple[int, int, int]:
    """Of some classes: the rows that were named rightly, all their rows, and all rows given their names."""
    confusion = np.array(score["confusion"])
    own = [score["classes"].index(name) for name in classes]
    return int(confusion.diagonal()[own].sum()), int(confusion[own].sum()), int(confusion[:, own].sum())


def _is_pooled(summary: Summary) -> bool:
    """Whether train and dev are the same rows, dealt into folds."""
    return len(summary.best_epochs) > 1 and summary.scores["dev"]["rows"] == summary.train["rows"]


def _portfolio(summary: Summary) -> list[dict[str, Any]]:
    recipes = summary.recipes
    return recipes if len(recipes) > 1 else []


def _named(label: str) -> str:
    return repr(shorten(label, 30))
