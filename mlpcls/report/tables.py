"""Scores as tables of text, for both the terminal and the report."""

from collections.abc import Mapping
from typing import Any

TextTable = tuple[list[str], list[list[str]]]  # a header and rows


def score_table(summary: Mapping[str, Any]) -> TextTable:
    rows = []
    for split in ("train", "dev", "test"):
        if score := summary[split]:
            linear = summary["baseline"].get(split)
            figures = [f"{score['rows']:,}", f"{score['accuracy']:.4f}", interval(score), f"{score['loss']:.4f}"]
            rows.append([split, *figures, f"{linear['accuracy']:.4f}" if linear else ""])
    return ["", "rows", "accuracy", "95% interval", "loss", "linear model"], rows


def class_table(score: Mapping[str, Any]) -> TextTable:
    return ["class", "precision", "recall", "F1", "rows"], [
        [name, *(f"{each[key]:.3f}" for key in ("precision", "recall", "f1")), f"{each['rows']:,}"]
        for name, each in score["per_class"].items()
    ]


def interval(score: Mapping[str, Any]) -> str:
    return "{:.3f} to {:.3f}".format(*score["accuracy_interval"])
