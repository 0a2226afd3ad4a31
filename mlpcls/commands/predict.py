"""`mlpcls predict`."""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from mlpcls import files, limits, metrics
from mlpcls.commands.load_model import ModelRequest, load_model
from mlpcls.data.identifiers import IDENTIFIER
from mlpcls.data.reading.parsing import as_cells
from mlpcls.data.reading.spelling import BOOLEANS
from mlpcls.data.reading.table import Table
from mlpcls.errors import InputError
from mlpcls.explain import shapley
from mlpcls.messages import printable, shorten
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.inference import PredictedChunk, open_for, predict_chunks
from mlpcls.runs.records import prediction_columns, renamed_apart
from mlpcls.spreadsheet import csv_text

MAX_REASONS = 100  # or as many as the model has columns
LONGEST_VALUE = 80  # characters of a cell that a reason quotes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Output:
    """Which rows and columns `predict` writes."""

    keep: Sequence[str]
    n_reasons: int
    top: int | None
    is_submission: bool
    has_probabilities: bool  # in a submission


def predict(request: ModelRequest, table: Path, out: Path | None, output: Output) -> None:
    if output.is_submission and (output.n_reasons or output.top):
        raise InputError(
            "--submission writes only each row's prediction, so it takes no --reasons and no --top."
        )
    if output.has_probabilities and not output.is_submission:
        raise InputError(
            "--probabilities goes with --submission. Without that, probabilities are always written."
        )
    classifier = load_model(request)
    limits.require_at_most(
        output.n_reasons, max(MAX_REASONS, len(classifier.encoder.formats)), "--reasons"
    )
    chunks = _csv_chunks(classifier, request, table, output)
    write_output(chunks, out, for_excel=not output.is_submission)


def write_output(chunks: Iterator[str], out: Path | None, for_excel: bool = True) -> None:
    """To a new CSV file, or to standard output."""
    if out is None:
        sys.stdout.writelines(map(printable, chunks) if sys.stdout.isatty() else chunks)
        return
    files.require_new_file(out)
    if out.suffix.lower() in (".xlsx", ".xls", ".parquet", ".gz"):
        raise InputError(
            f"--out {out}: the output is CSV, which Excel opens. Name it {out.stem}.csv."
        )
    files.write_csv(out, chunks, for_excel)
    log.info(f"Wrote {out}")


def identifiers(classifier: Classifier, table: Table) -> list[str]:
    dropped = classifier.encoder.dropped | table.unusable  # which has the file names of images
    return list(
        table.lookup_all(name for name, why in dropped.items() if why == IDENTIFIER).values()
    )


def with_inputs(
    chunk: PredictedChunk, names: Sequence[str], outputs: list[pl.Series]
) -> list[pl.Series]:
    """The named columns of the table, then the outputs."""
    inputs = [as_cells(chunk.cells[name]).alias(name) for name in dict.fromkeys(names)]
    return [*renamed_apart(inputs, outputs), *outputs]


def top_rows(
    chunks: Iterator[PredictedChunk], n: int, key: Callable[[np.ndarray], np.ndarray]
) -> PredictedChunk:
    """The `n` rows whose log-probabilities have the largest `key`. No more are kept from one chunk to the next."""
    kept: list[PredictedChunk] = []
    for chunk in chunks:
        cells = pl.DataFrame([as_cells(column).alias(column.name) for column in chunk.cells])
        all_cells, *fields = zip(*kept, chunk._replace(cells=cells), strict=True)
        joined = PredictedChunk(pl.concat(all_cells), *map(np.concatenate, fields))
        best = np.argsort(-key(joined.log_probabilities), kind="stable")[:n]
        kept = [PredictedChunk._make(field[best] for field in joined)]
    return kept[0]


def _csv_chunks(
    classifier: Classifier, request: ModelRequest, path: Path, output: Output
) -> Iterator[str]:
    reading = request.reading_for(path)
    table = open_for(classifier, path, reading)
    ids, kept = identifiers(classifier, table), [table.find(name, "--keep") for name in output.keep]
    copied = (kept or ids[:1]) if output.is_submission else ids + kept
    if output.is_submission and not copied:
        log.warning(
            "No column identifies the rows, so only the predictions are written. Name one with --keep."
        )
    positive = _positive_class(classifier, request, output)
    chunks = predict_chunks(classifier, table, reading)
    if output.top and positive is not None:
        chunks = iter(
            [top_rows(chunks, output.top, lambda each: metrics.ranking_scores(each, positive))]
        )
    for index, chunk in enumerate(chunks):
        prediction, *probabilities = outputs = prediction_columns(
            classifier, chunk.log_probabilities
        )
        if output.has_probabilities and len(probabilities) > 2:
            outputs = list(map(pl.Series.alias, probabilities, classifier.classes))
        elif output.is_submission:
            submitted = probabilities[positive or 0] if output.has_probabilities else prediction
            outputs = [submitted.alias(classifier.encoder.target)]
        if output.n_reasons:
            outputs += _reason_columns(classifier, table, chunk, positive, output)
        if output.top and not copied:
            outputs.insert(0, pl.Series("row", chunk.row_numbers))
        yield csv_text(
            with_inputs(chunk, copied, outputs),
            header=index == 0,
            for_excel=not output.is_submission,
        )


def _positive_class(classifier: Classifier, request: ModelRequest, output: Output) -> int | None:
    """The class that the order of the rows, the reasons or a lone probability is about."""
    if len(classifier.classes) > 2 and request.class_name is None and not output.top:
        return None
    positive = request.positive_class(classifier, "--top")
    truths = [BOOLEANS.get(name.casefold()) for name in classifier.classes]
    if output.has_probabilities and request.class_name is None and set(truths) == {0, 1}:
        positive = truths.index(1)  # which competitions score, even where it is the larger class
    if (
        output.top
        or output.n_reasons
        or (output.has_probabilities and len(classifier.classes) == 2)
    ):
        log.info(
            f"The positive class is {shorten(classifier.classes[positive])!r}. --class names another."
        )
    return positive


def _reason_columns(
    classifier: Classifier,
    table: Table,
    chunk: PredictedChunk,
    positive: int | None,
    output: Output,
) -> list[pl.Series]:
    """Each like `contract = monthly (+0.21)`. A flagged row's strongest reason for the positive class comes first."""
    predictions = classifier.decide(chunk.log_probabilities)
    explained = predictions if positive is None else np.full_like(predictions, positive)
    blocks = shapley.value_blocks(classifier, chunk.inputs)
    values = np.concatenate(
        [block[np.arange(len(block)), :, explained[rows]] for rows, block in blocks]
    )
    is_flagged = (predictions == positive) | bool(output.top)
    strengths = (
        np.abs(values) if positive is None else np.where(is_flagged[:, None], values, -values)
    )
    order = np.argsort(-strengths, axis=1, kind="stable")[:, : output.n_reasons].tolist()
    cells = {
        name: as_cells(chunk.cells[own])
        for name, own in table.lookup_all(classifier.encoder.formats).items()
    }
    names = list(cells)
    reasons = np.full((output.n_reasons, len(values)), "", object)
    for i, row in enumerate(pl.DataFrame(cells).iter_rows()):
        for rank, j in enumerate(order[i]):
            digits = 2 if abs(values[i, j]) >= 0.01 else 3
            cell = shorten(row[j], LONGEST_VALUE) or "(missing)"
            reasons[rank, i] = f"{names[j]} = {cell} ({values[i, j]:+z.{digits}f})"
    return [pl.Series(f"reason_{rank + 1}", texts.tolist()) for rank, texts in enumerate(reasons)]
