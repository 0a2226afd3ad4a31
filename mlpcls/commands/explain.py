"""`mlpcls explain`: which columns matter to a run's model, and which way each one pulls."""

import json
import logging
from pathlib import Path
from typing import Any

from mlpcls.commands.load_model import load_model
from mlpcls.errors import InputError
from mlpcls.explain import explanation as explaining
from mlpcls.explain.explanation import MOST_RANKED_COLUMNS
from mlpcls.explain.partial_dependence import PartialDependence
from mlpcls.report import render, tables, terminal
from mlpcls.runs import folders
from mlpcls.runs.records import View, read_summary

EFFORT = 5  # times what the report spends
MOST_PRINTED_COLUMNS = 30

log = logging.getLogger(__name__)


def explain(run: Path | None, *, as_json: bool, plots: bool, module: str | None) -> None:
    folder = folders.find(run)
    if not folder.is_dir():
        raise InputError(f"{folder}: a model file holds no rows, and explaining needs some. Name its run's folder.")
    read_summary(folder)  # which refuses an unfinished run
    classifier = load_model(folder, module)
    if len(classifier.encoder.formats) > MOST_RANKED_COLUMNS:
        raise InputError(f"{folder}: explain ranks at most {MOST_RANKED_COLUMNS:,} columns, and this model has more.")
    sample = View.load(folder).sample()
    explanation = explaining.explain(classifier, sample, None if as_json else MOST_PRINTED_COLUMNS, EFFORT)

    if as_json:
        print(json.dumps(_as_json(explanation), ensure_ascii=False))
    else:
        _show(explanation)
    if plots:
        paths = render.write_explanation(explanation, folder)
        log.info(f"Wrote {' and '.join(map(str, paths))}")


def _show(explanation: explaining.Explanation) -> None:
    header, rows = tables.importance_table(explanation)
    terminal.show_table(header, rows[:MOST_PRINTED_COLUMNS], ends_in_text=True)
    if len(rows) > MOST_PRINTED_COLUMNS:
        terminal.say(f"--json has {len(rows) - MOST_PRINTED_COLUMNS:,} more columns.")
    terminal.say(f"\n{tables.importance_note(explanation)}")


def _as_json(explanation: explaining.Explanation) -> dict[str, Any]:
    return {
        "split": explanation.split,
        "importance": {name: each.increase for name, each in explanation.importances.items()},
        "spread": {name: each.margin for name, each in explanation.importances.items()},
        "effects": {
            name: _effect_as_json(effect, explanation.classes) | {"direction": tables.direction(explanation, name)}
            for name, effect in explanation.partial_dependence.items()
        },
    }


def _effect_as_json(effect: PartialDependence, classes: list[str]) -> dict[str, Any]:
    return {
        "kind": effect.kind,
        "values": effect.numbers.tolist() if effect.numbers is not None and effect.kind == "number" else effect.names,
        "probabilities": dict(zip(classes, effect.probabilities.T.tolist(), strict=True)),
        "gap": None if effect.if_missing is None else dict(zip(classes, effect.if_missing.tolist(), strict=True)),
    }
