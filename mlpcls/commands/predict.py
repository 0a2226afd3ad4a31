"""`mlpcls predict`."""

import logging
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mlpcls import files, limits
from mlpcls.commands.load_model import load_model, reading_sets
from mlpcls.config.schema import ReadOptions
from mlpcls.data.identifiers import IDENTIFIER
from mlpcls.data.reading.parsing import as_cells
from mlpcls.data.reading.table import Table
from mlpcls.errors import InputError, printable
from mlpcls.explain import shapley
from mlpcls.model.classifier import Classifier
from mlpcls.model.inference import open_for, pieces
from mlpcls.runs import folders, prediction_csv

MOST_REASONS = 100  # or as many as the model has columns

log = logging.getLogger(__name__)


def predict(
    run: Path | None,
    table: Path,
    *,
    out: Path | None,
    keep: Sequence[str],
    n_reasons: int,
    submission: bool,
    sets: Sequence[str],
    module: str | None,
) -> None:
    if submission and n_reasons:
        raise InputError("--submission writes only an identifier and the prediction, so it takes no --reasons.")
    found = folders.find(run)
    classifier = load_model(found, module, sets)
    limits.require_at_most(n_reasons, max(MOST_REASONS, len(classifier.encoder.formats)), "--reasons")
    reading = folders.reading_for(found, table, reading_sets(sets))
    if out is not None:
        files.require_new_file(out)
        if out.suffix.lower() in (".xlsx", ".xls", ".parquet", ".gz"):
            raise InputError(f"--out {out}: predictions are written as CSV, which Excel opens. Name it {out.stem}.csv.")

    lines = predict_lines(classifier, table, reading, Output(keep, n_reasons, is_submission=submission))
    if out is None:
        sys.stdout.writelines(map(printable, lines) if sys.stdout.isatty() else lines)
        return
    if submission:  # a byte-order mark, which Excel needs, would become part of the first column's name
        with files.whole_file(out) as file:
            file.writelines(map(str.encode, lines))
    else:
        files.write_csv(out, lines)
    log.info(f"Wrote {out}")


@dataclass(frozen=True)
class Output:
    """Which columns `predict` writes."""

    keep: Sequence[str] = ()
    n_reasons: int = 0
    is_submission: bool = False


def predict_lines(classifier: Classifier, path: Path, reading: ReadOptions, output: Output) -> Iterator[str]:
    table = open_for(classifier, path, reading)
    carried = _carried_columns(classifier, table, output)
    if output.is_submission:
        ours = [classifier.encoder.target]
    else:
        ours = [
            *prediction_csv.prediction_header(classifier.classes),
            *(f"reason_{i + 1}" for i in range(output.n_reasons)),
        ]
    own_names = table.lookup_all(classifier.encoder.formats)

    for place, piece in enumerate(pieces(classifier, table, reading)):
        log_probabilities = classifier.log_probabilities(piece.inputs)
        columns = prediction_csv.prediction_columns(classifier, log_probabilities)[: len(ours)]
        if output.n_reasons:
            shares = shapley.shares_of_prediction(classifier, piece.inputs, log_probabilities)
            cells = {name: as_cells(piece.cells[own]) for name, own in own_names.items()}
            columns += prediction_csv.reason_columns(cells, shares, output.n_reasons)
        if place == 0:  # only once the columns are known to fit
            yield from files.csv_lines([[*prediction_csv.apart_from(ours, carried), *ours]])
        yield prediction_csv.csv_text([*(as_cells(piece.cells[name]) for name in carried), *columns])


def _carried_columns(classifier: Classifier, table: Table, output: Output) -> list[str]:
    dropped = classifier.encoder.dropped
    identifiers = list(table.lookup_all(name for name, why in dropped.items() if why == IDENTIFIER).values())
    kept = list(dict.fromkeys(table.find(name, "--keep") for name in output.keep))
    if not output.is_submission:
        return list(dict.fromkeys([*identifiers, *kept]))
    if not (kept or identifiers):
        log.warning("No column identifies the rows, so only the predictions are written. Name one with --keep.")
    return kept or identifiers[:1]
