"""`mlpcls predict`: a CSV file with a prediction for each row of a table."""

import functools
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from mlpcls import limits, metrics
from mlpcls.commands.csv_output import held_back, with_inputs, write_output
from mlpcls.commands.flagged import FlaggedTally
from mlpcls.commands.load_model import ModelRequest, has_class_weights, load_model
from mlpcls.commands.reasons import reason_columns
from mlpcls.config.schema import ReadOptions
from mlpcls.data.reading.spelling import BOOLEANS
from mlpcls.data.reading.table import Table
from mlpcls.errors import InputError
from mlpcls.messages import shorten
from mlpcls.prediction import inference
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.drift.monitor import DriftMonitor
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
    only_flagged: bool
    is_strict: bool  # whether drift is an error

    @property
    def is_ranked(self) -> bool:
        """Whether it is a list of some rows, the likeliest first."""
        return bool(self.top) or self.only_flagged


def predict(request: ModelRequest, table: Path, out: Path | None, output: Output) -> None:
    """Predict each row of a table, and write the results to `out` or to standard output."""
    if output.is_submission and (output.n_reasons or output.is_ranked):
        raise InputError(
            "--submission writes only each row's prediction, "
            "so it takes no --reasons, no --top and no --flagged."
        )
    if output.has_probabilities and not output.is_submission:
        raise InputError(
            "--probabilities goes with --submission. "
            "Without that, probabilities are always written."
        )
    classifier = load_model(request)
    max_reasons = max(MAX_REASONS, len(classifier.encoder.formats))
    limits.require_at_most(output.n_reasons, max_reasons, "--reasons")
    # Plain predictions on standard output come without comment, as a script may ask for many.
    says_total = out is not None or output.is_ranked or classifier.costs is not None
    texts = _csv_texts(classifier, request, table, output, says_total)
    if output.is_strict and out is None:  # a file is written whole or not at all anyway
        texts = held_back(texts)
    write_output(texts, out, for_excel=not output.is_submission)


def _csv_texts(
    classifier: Classifier, request: ModelRequest, path: Path, output: Output, says_total: bool
) -> Iterator[str]:
    """Yield the output, a chunk of rows at a time."""
    reading = request.reading_for(path)
    table = inference.open_for(classifier, path, reading)
    copied = _copied_columns(classifier, table, output)
    positive_class = _positive_class(classifier, request, output)

    chunks = _predicted_chunks(classifier, table, reading, output.is_strict)
    if positive_class is not None:
        tally = FlaggedTally(classifier, positive_class, not has_class_weights(request.run))
        chunks = _listed_chunks(chunks, tally, output, says_total)

    for index, chunk in enumerate(chunks):
        outputs = prediction_columns(classifier, chunk.log_probabilities)
        if output.is_submission:
            outputs = _as_submission(classifier, outputs, positive_class, output)
        if output.n_reasons:
            outputs += reason_columns(
                classifier, table, chunk, positive_class, output.n_reasons, output.is_ranked
            )
        if output.is_ranked and not copied:  # nothing else would say which rows these are
            outputs.insert(0, pl.Series("row", chunk.row_numbers))
        columns = with_inputs(chunk, copied, outputs)
        yield csv_text(columns, header=index == 0, for_excel=not output.is_submission)


def _predicted_chunks(
    classifier: Classifier, table: Table, reading: ReadOptions, is_strict: bool
) -> Iterator[PredictedChunk]:
    """Yield the table's predictions. Under --strict, raise at the end if its rows have drifted."""
    monitor = DriftMonitor(classifier)
    yield from inference.predict_chunks(classifier, table, reading, monitor)
    if is_strict and monitor.notes:
        raise InputError(
            f"--strict: the rows of {table.origin} are unlike training's, so nothing was written. "
            "Mend the table, train on newer rows, or leave out --strict."
        )


def _listed_chunks(
    chunks: Iterable[PredictedChunk], tally: FlaggedTally, output: Output, says_total: bool
) -> Iterator[PredictedChunk]:
    """Yield the rows that are to be written, in their order, and say what to expect of them."""
    chunks = tally.count(chunks, output.only_flagged)
    if not output.is_ranked:
        yield from chunks
        if says_total:
            tally.log_total()
        return
    ranking = functools.partial(metrics.ranking_scores, class_index=tally.positive_class)
    top = inference.top_rows(chunks, output.top, ranking)
    tally.log_total()
    tally.log_top(top)
    yield top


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
    if not is_binary and request.class_name is None and not output.is_ranked:
        return None
    positive_class = request.positive_class(classifier, "--top" if output.top else "--flagged")

    # Competitions score the probability of 1, true or yes, even where that is the larger class.
    truth_values = [BOOLEANS.get(name.casefold()) for name in classifier.classes]
    if output.has_probabilities and request.class_name is None and set(truth_values) == {0, 1}:
        positive_class = truth_values.index(1)

    if output.is_ranked or output.n_reasons or (output.has_probabilities and is_binary):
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
