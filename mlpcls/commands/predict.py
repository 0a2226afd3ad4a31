"""`mlpcls predict`: a CSV file with a prediction for each row of a table."""

import functools
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from mlpcls import limits, metrics
from mlpcls.commands.csv_output import with_inputs, write_output
from mlpcls.commands.load_model import ModelRequest, load_model
from mlpcls.commands.reasons import reason_columns
from mlpcls.data.reading.spelling import BOOLEANS
from mlpcls.data.reading.table import Table
from mlpcls.errors import InputError
from mlpcls.messages import shorten
from mlpcls.prediction import inference
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.inference import PredictedChunk
from mlpcls.prediction.output_columns import prediction_columns
from mlpcls.spreadsheet import csv_text

MAX_REASONS = 100  # or as many as the model has columns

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
    """Predict each row of a table, and write the results to `out` or to standard output."""
    if output.is_submission and (output.n_reasons or output.top):
        raise InputError(
            "--submission writes only each row's prediction, so it takes no --reasons and no --top."
        )
    if output.has_probabilities and not output.is_submission:
        raise InputError(
            "--probabilities goes with --submission. "
            "Without that, probabilities are always written."
        )
    classifier = load_model(request)
    max_reasons = max(MAX_REASONS, len(classifier.encoder.formats))
    limits.require_at_most(output.n_reasons, max_reasons, "--reasons")
    texts = _csv_texts(classifier, request, table, output)
    write_output(texts, out, for_excel=not output.is_submission)


def _csv_texts(
    classifier: Classifier, request: ModelRequest, path: Path, output: Output
) -> Iterator[str]:
    """Yield the output, a chunk of rows at a time."""
    reading = request.reading_for(path)
    table = inference.open_for(classifier, path, reading)
    copied = _copied_columns(classifier, table, output)
    positive_class = _positive_class(classifier, request, output)

    chunks: Iterable[PredictedChunk] = inference.predict_chunks(classifier, table, reading)
    if output.top and positive_class is not None:
        ranking = functools.partial(metrics.ranking_scores, class_index=positive_class)
        chunks = [inference.top_rows(chunks, output.top, ranking)]

    for index, chunk in enumerate(chunks):
        outputs = prediction_columns(classifier, chunk.log_probabilities)
        if output.is_submission:
            outputs = _as_submission(classifier, outputs, positive_class, output)
        if output.n_reasons:
            outputs += reason_columns(
                classifier, table, chunk, positive_class, output.n_reasons, bool(output.top)
            )
        if output.top and not copied:  # nothing else would say which rows these are
            outputs.insert(0, pl.Series("row", chunk.row_numbers))
        columns = with_inputs(chunk, copied, outputs)
        yield csv_text(columns, header=index == 0, for_excel=not output.is_submission)


def _copied_columns(classifier: Classifier, table: Table, output: Output) -> list[str]:
    """Return the table's columns that the output starts with."""
    identifiers = inference.identifier_columns(classifier, table)
    kept = [table.find(name, "--keep") for name in output.keep]
    if not output.is_submission:
        return identifiers + kept
    if not kept and not identifiers:
        log.warning(
            "No column identifies the rows, so only the predictions are written. "
            "Name one with --keep."
        )
    return kept or identifiers[:1]


def _positive_class(classifier: Classifier, request: ModelRequest, output: Output) -> int | None:
    """Return the class that the rows' order, the reasons or a lone probability is about, if any."""
    is_binary = len(classifier.classes) == 2
    if not is_binary and request.class_name is None and not output.top:
        return None
    positive_class = request.positive_class(classifier, "--top")

    # Competitions score the probability of 1, true or yes, even where that is the larger class.
    truth_values = [BOOLEANS.get(name.casefold()) for name in classifier.classes]
    if output.has_probabilities and request.class_name is None and set(truth_values) == {0, 1}:
        positive_class = truth_values.index(1)

    if output.top or output.n_reasons or (output.has_probabilities and is_binary):
        name = shorten(classifier.classes[positive_class])
        log.info(f"The positive class is {name!r}. --class names another.")
    return positive_class


def _as_submission(
    classifier: Classifier, columns: list[pl.Series], positive_class: int | None, output: Output
) -> list[pl.Series]:
    """Return those of the usual output columns that a competition wants, under its names."""
    prediction, *probabilities = columns
    target = classifier.encoder.target
    if not output.has_probabilities:
        return [prediction.alias(target)]
    if len(probabilities) == 2:
        assert positive_class is not None
        return [probabilities[positive_class].alias(target)]
    named = zip(classifier.classes, probabilities, strict=True)
    return [column.alias(name) for name, column in named]
