"""`mlpcls explain`: each column's permutation importance and partial dependence."""

import json
import logging
from typing import Any

import numpy as np

from mlpcls.commands.load_model import ModelRequest, load_model
from mlpcls.errors import InputError
from mlpcls.explain.explanation import MAX_RANKED_COLUMNS, Explanation
from mlpcls.explain.explanation import explain as explain_sample
from mlpcls.messages import shorten
from mlpcls.report import tables, terminal
from mlpcls.runs import folders
from mlpcls.runs.records import PlotInputs

EFFORT = 5  # times what the report spends
MAX_PRINTED_COLUMNS = 30

log = logging.getLogger(__name__)


def explain(request: ModelRequest, *, as_json: bool, plots: bool) -> None:
    folder = request.run
    folders.read_metrics(folder)  # which refuses a lone model file, and an unfinished run
    classifier = load_model(request)
    if len(classifier.encoder.formats) > MAX_RANKED_COLUMNS:
        raise InputError(
            f"{folder}: explain ranks at most {MAX_RANKED_COLUMNS:,} columns, and this model has more."
        )
    sample = PlotInputs.load(folder).sample()
    explanation = explain_sample(
        classifier, sample, None if as_json else MAX_PRINTED_COLUMNS, EFFORT
    )

    if as_json:
        print(json.dumps(_as_json(explanation), ensure_ascii=False))
    else:
        rows = [
            [
                shorten(name),
                f"{each.increase:z.3f}",
                f"{each.margin:.3f}",
                tables.direction(explanation, name),
            ]
            for name, each in explanation.importances.items()
        ]
        terminal.show_table(
            ["column", "importance", "±", "direction"],
            rows[:MAX_PRINTED_COLUMNS],
            ends_in_text=True,
        )
        if len(rows) > MAX_PRINTED_COLUMNS:
            terminal.say(f"--json has {len(rows) - MAX_PRINTED_COLUMNS:,} more columns.")
        terminal.say(
            f"\nImportance is the rise in {explanation.split} loss when a column is shuffled, with its 95% interval.\n"
            "The direction is partial dependence: the mean probability if every row had that value. It proves no "
            "cause.\nThe observed rate is that of the rows that do have the value, whatever else they have."
        )
    if plots:
        from mlpcls.report.plots.figures import write_explanation

        try:
            log.info(f"Wrote {' and '.join(map(str, write_explanation(explanation, folder)))}")
        except OSError as error:  # as in a read-only folder. The result has been printed.
            log.warning(f"The figures can't be saved in {folder}: {error.strerror}.")


def _as_json(explanation: Explanation) -> dict[str, Any]:
    def by_class(probabilities: np.ndarray) -> dict[str, Any]:
        return dict(zip(explanation.classes, probabilities.T.tolist(), strict=True))

    curves = {
        name: {
            "kind": curve.kind,
            "values": curve.numbers.tolist()
            if curve.numbers is not None and curve.kind == "number"
            else curve.names,
            "probabilities": by_class(curve.probabilities),
            "gap": None if curve.if_missing is None else by_class(curve.if_missing),
            "direction": tables.direction(explanation, name),
        }
        for name, curve in explanation.partial_dependence.items()
    }
    return {
        "split": explanation.split,
        "importance": {name: each.increase for name, each in explanation.importances.items()},
        "spread": {name: each.margin for name, each in explanation.importances.items()},
        "effects": curves,
    }
