"""`mlpcls explain`: each column's permutation importance and partial dependence."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np

from mlpcls.commands.load_model import ModelRequest, load_model
from mlpcls.errors import InputError
from mlpcls.explain.explanation import MAX_RANKED_COLUMNS, Explanation
from mlpcls.explain.explanation import explain as explain_sample
from mlpcls.messages import shorten
from mlpcls.report import terminal
from mlpcls.report.column_effect import describe_effect
from mlpcls.runs import folders
from mlpcls.runs.records import PlotInputs

MAX_PRINTED_COLUMNS = 30

log = logging.getLogger(__name__)


def explain(request: ModelRequest, *, as_json: bool, plots: bool) -> None:
    """Print what each column does to a run's predictions, and draw that into its folder."""
    folder = request.run
    folders.read_metrics(folder)  # which refuses a lone model file, and an unfinished run
    classifier = load_model(request)
    if len(classifier.encoder.formats) > MAX_RANKED_COLUMNS:
        raise InputError(
            f"{folder}: explain ranks at most {MAX_RANKED_COLUMNS:,} columns, "
            "and this model has more."
        )
    sample = PlotInputs.load(folder).sample()
    max_curves = None if as_json else MAX_PRINTED_COLUMNS
    explanation = explain_sample(classifier, sample, max_curves)

    if as_json:
        print(json.dumps(_as_json(explanation), ensure_ascii=False))
    else:
        _show(explanation)
    if plots:
        _draw(explanation, folder)


def _show(explanation: Explanation) -> None:
    """Print a line for each of the most important columns, and what the figures mean."""
    rows = []
    for name, importance in explanation.importances.items():
        increase = f"{importance.increase:z.3f}"
        margin = f"{importance.margin:.3f}"
        rows.append([shorten(name), increase, margin, describe_effect(explanation, name)])
    header = ["column", "importance", "±", "direction"]
    terminal.show_table(header, rows[:MAX_PRINTED_COLUMNS], ends_in_text=True)
    if len(rows) > MAX_PRINTED_COLUMNS:
        terminal.say(f"--json has {len(rows) - MAX_PRINTED_COLUMNS:,} more columns.")
    terminal.say(
        "\nImportance is how much worse the model predicts when a column is shuffled, "
        "with its 95% interval.\n"
        "The direction is partial dependence: the mean probability if every row had that value. "
        "It proves no cause.\n"
        f"An observed rate is of the {explanation.split} rows that do have the named values, "
        "whatever else they have."
    )


def _draw(explanation: Explanation, folder: Path) -> None:
    """Write the figures. Failing to is only a warning, since the result has been printed."""
    from mlpcls.report.plots.figures import write_explanation

    try:
        paths = write_explanation(explanation, folder)
    except OSError as error:  # as in a read-only folder
        log.warning(f"The figures can't be saved in {folder}: {error.strerror}.")
    else:
        log.info(f"Wrote {' and '.join(map(str, paths))}")


def _as_json(explanation: Explanation) -> dict[str, Any]:
    """Return what `explain --json` prints."""
    importances = explanation.importances
    columns = explanation.partial_dependence
    return {
        "split": explanation.split,
        "importance": {name: importance.increase for name, importance in importances.items()},
        "spread": {name: importance.margin for name, importance in importances.items()},
        "effects": {name: _effect_as_json(explanation, name) for name in columns},
    }


def _effect_as_json(explanation: Explanation, column: str) -> dict[str, Any]:
    """Return one column's partial dependence, as `explain --json` prints it."""

    def by_class(probabilities: np.ndarray) -> dict[str, Any]:
        return dict(zip(explanation.classes, probabilities.T.tolist(), strict=True))

    curve = explanation.partial_dependence[column]
    values: list[Any] = curve.names
    if curve.kind == "number" and curve.numbers is not None:
        values = curve.numbers.tolist()
    if_missing = None
    if curve.if_missing is not None:
        if_missing = by_class(curve.if_missing)
    return {
        "kind": curve.kind,
        "values": values,
        "probabilities": by_class(curve.probabilities),
        "gap": if_missing,
        "direction": describe_effect(explanation, column),
    }
