"""`mlpcls predict`."""

import itertools
import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from mlpcls import files, limits
from mlpcls.commands.exit_status import closed_pipes
from mlpcls.commands.load_model import load_model, reading_sets
from mlpcls.config.schema import ReadOptions
from mlpcls.data.identifiers import IDENTIFIER
from mlpcls.data.reading.parsing import as_cells
from mlpcls.data.reading.table import Table
from mlpcls.errors import InputError, printable, shorten
from mlpcls.explain import shapley
from mlpcls.model.classifier import Classifier
from mlpcls.model.inference import open_for, pieces
from mlpcls.runs import folders
from mlpcls.runs.records import prediction_columns, renamed_apart

MOST_REASONS = 100  # or as many as the model has columns
LONGEST_VALUE = 80  # characters of a cell that a reason quotes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Output:
    """Which columns `predict` writes."""

    keep: Sequence[str]
    n_reasons: int
    is_submission: bool


def predict(
    run: Path | None, table: Path, out: Path | None, output: Output, *, sets: Sequence[str], module: str | None
) -> None:
    if output.is_submission and output.n_reasons:
        raise InputError("--submission writes only an identifier and the prediction, so it takes no --reasons.")
    found = folders.find(run)
    classifier = load_model(found, module, sets)
    limits.require_at_most(output.n_reasons, max(MOST_REASONS, len(classifier.encoder.formats)), "--reasons")
    reading = folders.reading_for(found, table, reading_sets(sets))
    write_output(_csv_chunks(classifier, table, reading, output), out, for_excel=not output.is_submission)


def write_output(chunks: Iterator[str], out: Path | None, for_excel: bool = True) -> None:
    """To a new CSV file, or to standard output for as long as it is read."""
    if out is None:
        wanted = itertools.takewhile(lambda _: 1 not in closed_pipes, chunks)
        sys.stdout.writelines(map(printable, wanted) if sys.stdout.isatty() else wanted)
        return
    files.require_new_file(out)
    if out.suffix.lower() in (".xlsx", ".xls", ".parquet", ".gz"):
        raise InputError(f"--out {out}: the output is CSV, which Excel opens. Name it {out.stem}.csv.")
    files.write_csv(out, chunks, for_excel)
    log.info(f"Wrote {out}")


def _csv_chunks(classifier: Classifier, path: Path, reading: ReadOptions, output: Output) -> Iterator[str]:
    table = open_for(classifier, path, reading)
    copied = _copied_columns(classifier, table, output)
    features = table.lookup_all(classifier.encoder.formats)
    for index, chunk in enumerate(pieces(classifier, table, reading)):
        log_probabilities = classifier.log_probabilities(chunk.inputs)
        outputs = prediction_columns(classifier, log_probabilities)
        if output.is_submission:
            outputs = [outputs[0].alias(classifier.encoder.target)]
        if output.n_reasons:
            values = shapley.values_of_class(classifier, chunk.inputs, classifier.decide(log_probabilities))
            cells = {name: as_cells(chunk.cells[own]) for name, own in features.items()}
            outputs += _reason_columns(cells, values, output.n_reasons)
        inputs = [as_cells(chunk.cells[name]).alias(name) for name in copied]
        yield files.csv_text([*renamed_apart(inputs, outputs), *outputs], header=index == 0)


def _copied_columns(classifier: Classifier, table: Table, output: Output) -> list[str]:
    dropped = classifier.encoder.dropped
    identifiers = list(table.lookup_all(name for name, why in dropped.items() if why == IDENTIFIER).values())
    kept = list(dict.fromkeys(table.find(name, "--keep") for name in output.keep))
    if not output.is_submission:
        return list(dict.fromkeys([*identifiers, *kept]))
    if not (kept or identifiers):
        log.warning("No column identifies the rows, so only the predictions are written. Name one with --keep.")
    return kept or identifiers[:1]


def _reason_columns(cells: Mapping[str, pl.Series], values: np.ndarray, n_reasons: int) -> list[pl.Series]:
    """Each like `contract = monthly (+0.21)`, the largest first. `values` are Shapley values, `[rows, columns]`."""
    names = list(cells)
    order = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :n_reasons].tolist()
    reasons = np.full((n_reasons, len(values)), "", object)
    for i, row in enumerate(pl.DataFrame(cells).iter_rows()):
        for rank, j in enumerate(order[i]):
            digits = 2 if abs(values[i, j]) >= 0.01 else 3
            cell = shorten(row[j], LONGEST_VALUE) or "(missing)"
            reasons[rank, i] = f"{names[j]} = {cell} ({values[i, j]:+z.{digits}f})"
    return [pl.Series(f"reason_{rank + 1}", texts.tolist()) for rank, texts in enumerate(reasons)]
