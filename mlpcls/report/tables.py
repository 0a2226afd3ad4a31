"""Results as tables of text, for both the terminal and the report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mlpcls.messages import shorten
from mlpcls.metrics import Score
from mlpcls.report.formatting import costs_setting, interval, quoted
from mlpcls.report.key_metrics import class_counts, shows_majority
from mlpcls.report.model_comparison import LINEAR, TREES
from mlpcls.runs.records import Summary

TextTable = tuple[list[str], list[list[str]]]  # a header and rows


SCORE_COLUMNS = (
    "",  # the split
    "rows",
    "accuracy",
    "95% interval",
    "ROC AUC",
    "loss",
    "cost per row",
    "majority accuracy",
    "linear accuracy",
)


def score_table(summary: Summary, is_lab: bool) -> TextTable:
    """Return a row for each split. Only a lab's has the baselines, as further columns."""
    rows = []
    for split in summary.scores:
        cells = _score_cells(summary, split, is_lab)
        rows.append([cells.get(column, "") for column in SCORE_COLUMNS])
    return without_empty_columns((list(SCORE_COLUMNS), rows))


def _score_cells(summary: Summary, split: str, is_lab: bool) -> dict[str, str]:
    """Return those of a split's cells that apply to it, by column."""
    score = summary.scores[split]
    cells = {
        "": split,
        "rows": f"{score['rows']:,}",
        "accuracy": f"{score['accuracy']:.4f}",
        "loss": f"{score['loss']:.4f}",
    }
    if split == "dev" and summary.dev_is_held_out:
        cells[""] = "dev (cross-validated)"
    if summary.is_held_out(split):
        cells["95% interval"] = interval(score["accuracy_interval"])
    if score["costs"]:
        cells["cost per row"] = f"{score['cost']:.4f}"

    if is_lab:
        if shows_majority(summary.train, is_lab):
            cells["majority accuracy"] = f"{score['majority_accuracy']:.4f}"
        linear = summary.baseline.get(split)
        if linear:
            cells["linear accuracy"] = f"{linear['accuracy']:.4f}"
    elif len(summary.classes) == 2 and score["roc_auc"] is not None:
        cells["ROC AUC"] = f"{score['roc_auc']:.4f}"
    return cells


def baseline_table(summary: Summary) -> TextTable:
    """Return the accuracy, or with costs the cost per row, of the network and simpler models."""
    splits = [split for split in summary.scores if split != "train"]
    has_costs = bool(summary.train["costs"])
    metric = "cost" if has_costs else "accuracy"
    models: dict[str, Mapping[str, Score | None]] = {
        "this network": summary.scores,
        TREES: summary.trees,
        LINEAR: summary.baseline,
    }
    rows = []
    for name, scores in models.items():
        cells = [_metric_cell(scores.get(split), metric) for split in splits]
        if any(cells):
            rows.append([name, *cells])
    if has_costs:
        return ["cost per row", *splits], rows

    cells = [_metric_cell(summary.scores[split], "majority_accuracy") for split in splits]
    rows.append([f"majority class, {quoted(summary.train['majority_class'])}", *cells])
    return ["accuracy", *splits], rows


def _metric_cell(score: Score | None, metric: str) -> str:
    if not score:
        return ""
    return f"{score[metric]:.4f}"


def class_table(score: Score) -> TextTable:
    """Return each class's precision, recall and F1."""
    rows = []
    for name, class_score in score["per_class"].items():
        cells = [f"{class_score[metric]:.3f}" for metric in ("precision", "recall", "f1")]
        rows.append([name, *cells, f"{class_score['rows']:,}"])
    return ["class", "precision", "recall", "F1", "rows"], rows


def segment_table(
    columns: Sequence[str],
    segments: Mapping[tuple[str, ...], Score],
    with_intervals: bool,
    with_cost: bool,
) -> TextTable:
    """Return a row for each segment, which is named by a value of each of the columns."""
    positive = _positive_classes(next(iter(segments.values())))
    found_title = "rare classes found"
    if len(positive) == 1:
        found_title = f"{quoted(positive[0])} found"
    titles = ["rows", "accuracy", "95% interval", "majority accuracy"]
    titles += [found_title, "recall", "its interval", "precision", "cost per row"]

    rows = []
    for values, score in segments.items():
        counts = class_counts(score, positive)
        cells = {
            "rows": f"{score['rows']:,}",
            "accuracy": f"{score['accuracy']:.3f}",
            "majority accuracy": f"{score['majority_accuracy']:.3f}",
        }
        if with_intervals:
            cells["95% interval"] = interval(score["accuracy_interval"])
        if positive:
            cells[found_title] = f"{counts.n_found:,} of {counts.n_rows:,}"
        if counts.n_rows > 0:
            cells["recall"] = f"{counts.n_found / counts.n_rows:.3f}"
            if with_intervals:
                cells["its interval"] = interval(score["recall_interval"])
        if score["costs"] and counts.n_flagged > 0:
            cells["precision"] = f"{counts.n_found / counts.n_flagged:.3f}"
        if score["costs"] and with_cost:
            cells["cost per row"] = f"{score['cost']:.3f}"
        rows.append([*map(shorten, values), *(cells.get(title, "") for title in titles)])
    return without_empty_columns(([*columns, *titles], rows))


def _positive_classes(score: Score) -> list[str]:
    """Return the classes that people look for: the smaller of two, or else the rare ones."""
    if len(score["classes"]) == 2:
        return [name for name in score["classes"] if name != score["majority_class"]]
    return score["rare_classes"]


def threshold_table(
    thresholds: Sequence[Mapping[str, Any]], in_use: Score | None = None
) -> TextTable:
    """Return a row for each threshold, the highest first.

    `in_use` is the model's score on the same rows. Its threshold gets a row that is marked so.
    """
    by_name = {f"{threshold['cutoff']:.3f}": threshold for threshold in thresholds}
    if in_use:
        current = _threshold_in_use(in_use, thresholds[0]["class"])
        name = f"{current['cutoff']:.3f}"
        by_name.pop(name, None)
        by_name[f"{name} (in use)"] = current

    rows = []
    for name, threshold in sorted(by_name.items(), reverse=True):
        precision = ""
        lift = ""
        if threshold["flagged"] > 0:
            precision = f"{threshold['precision']:.3f}"
            lift = f"{threshold['lift']:.1f}"
        recall = f"{threshold['recall']:.3f}"
        costs = costs_setting({threshold["class"]: threshold["cost"]})
        rows.append([name, f"{threshold['flagged']:,}", precision, recall, lift, costs])
    return ["threshold", "rows flagged", "precision", "recall", "lift", "costs"], rows


def _threshold_in_use(score: Score, positive: str) -> dict[str, Any]:
    """Return the threshold that follows from the costs of a score of two classes."""
    costs = score["costs"] or dict.fromkeys(score["classes"], 1)
    negative_cost = sum(costs.values()) - costs[positive]
    cost_ratio = costs[positive] / negative_cost
    class_score = score["per_class"][positive]
    base_rate = class_score["rows"] / np.sum(score["confusion"])
    return {
        "class": positive,
        "cost": cost_ratio,
        "cutoff": 1 / (1 + cost_ratio),
        "flagged": class_counts(score, [positive]).n_flagged,
        "precision": class_score["precision"],
        "recall": class_score["recall"],
        "lift": class_score["precision"] / base_rate,
    }


def recipe_table(summary: Summary) -> TextTable:
    """Return a row for each recipe that was tried, or no rows if there was only one."""
    header = ["recipe", "what it is for", "share", "dev accuracy", "seconds"]
    if len(summary.recipes) < 2:
        return header, []
    rows = []
    for recipe in summary.recipes:
        share = "not kept"
        if recipe["share"] > 0:
            share = f"{recipe['share']:.0%}"
        accuracy = ""
        if recipe["dev_accuracy"] is not None:
            accuracy = f"{recipe['dev_accuracy']:.4f}"
        rows.append([recipe["name"], recipe["reason"], share, accuracy, f"{recipe['seconds']:.1f}"])
    return header, rows


def without_empty_columns(table: TextTable) -> TextTable:
    """Drop the columns that have nothing below their header."""
    header, rows = table
    kept = [j for j, cells in enumerate(zip(*rows, strict=True)) if any(cells)]

    def select(cells: list[str]) -> list[str]:
        return [cells[j] for j in kept]

    return select(header), [select(row) for row in rows]


def transposed(table: TextTable) -> TextTable:
    """Swap a table's rows and columns, so that its first column becomes the header."""
    header, rows = table
    columns = [list(column) for column in zip(header, *rows, strict=True)]
    return columns[0], columns[1:]
