"""A saved model on a new table: its predictions as lines of CSV, or its score."""

import collections
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from mlpcls import files, metrics
from mlpcls.config.schema import Reading
from mlpcls.data import labels as labelling
from mlpcls.data import load
from mlpcls.data.identifiers import IDENTIFIER
from mlpcls.data.reading.columns import concatenate_text
from mlpcls.data.reading.formats import as_text
from mlpcls.data.reading.table import Table
from mlpcls.errors import InputError, brief, count
from mlpcls.model.classifier import Classifier

log = logging.getLogger(__name__)


def predict_chunks(classifier: Classifier, table: Table, reading: Reading) -> Iterator[tuple[pl.DataFrame, np.ndarray]]:
    """Pieces of the table, with their log-probabilities."""
    unseen: collections.Counter[str] = collections.Counter()
    step = max(1, 1_000_000 // len(classifier.classes))
    for chunk, columns in load.read_like(table, classifier.encoder.formats, reading):
        inputs = classifier.encoder.encode(columns, unseen)
        for start in range(0, len(inputs), step):
            yield chunk[start : start + step], classifier.log_probabilities(inputs[start : start + step])
    if unseen:
        where = brief(f"{name} ({n:,})" for name, n in unseen.items())
        log.warning(
            f"{count(unseen.total(), 'cell')} held a category that the model has not learnt, and counted as unknown: "
            f"{where}."
        )


def predict_lines(classifier: Classifier, path: Path, reading: Reading, keep: Sequence[str]) -> Iterator[str]:
    table = _open(classifier, path, reading)
    encoder = classifier.encoder
    identifiers = table.lookup_all(name for name, why in encoder.dropped.items() if why == IDENTIFIER)
    carried = list(dict.fromkeys([*identifiers.values(), *(table.find(name, "--keep") for name in keep)]))
    ours = prediction_header(classifier.classes)
    header = [[*(f"{name} (input)" if name in ours else name for name in carried), *ours]]
    for chunk, log_probabilities in predict_chunks(classifier, table, reading):
        yield from files.csv_lines(header)  # only once the columns are known to fit
        header = []
        leading = [chunk[name].to_list() for name in carried]
        yield "".join(prediction_lines(leading, log_probabilities, classifier.classes))


def prediction_header(classes: Sequence[str]) -> list[str]:
    return ["prediction", *(f"p_{name}" for name in classes)]


def prediction_lines(
    leading: Sequence[Sequence[object]], log_probabilities: np.ndarray, classes: Sequence[str]
) -> Iterator[str]:
    """CSV lines: the leading columns, the prediction, and a probability per class."""
    predictions = [classes[index] for index in log_probabilities.argmax(axis=1).tolist()]
    numbers = ",%.7g" * len(classes) + "\n"
    probabilities = np.exp(log_probabilities.clip(min=-600)).tolist()  # spreadsheets can't read smaller numbers
    for start, row in zip(files.csv_lines(zip(*leading, predictions, strict=True)), probabilities, strict=True):
        yield start[:-1] + numbers % tuple(row)


def score_table(classifier: Classifier, path: Path, reading: Reading) -> metrics.Score:
    table = _open(classifier, path, reading)
    name = classifier.encoder.target
    if (target := table.lookup_all([name]).get(name)) is None:
        raise InputError(
            f"{path}: missing the target column {name!r}. For a table without labels, use `mlpcls predict`."
        )
    texts, parts = zip(
        *((as_text(chunk[target]), part) for chunk, part in predict_chunks(classifier, table, reading)), strict=True
    )
    labels = labelling.match_classes(concatenate_text(texts), name, classifier.classes, reading.gap_labels)
    rows = load.labelled_rows(labels, str(path))
    return metrics.score(np.concatenate(parts)[rows], labels[rows], classifier.classes)


def _open(classifier: Classifier, path: Path, reading: Reading) -> Table:
    encoder = classifier.encoder
    return load.open_like(path, reading, encoder.layout, encoder.target, list(encoder.formats))
