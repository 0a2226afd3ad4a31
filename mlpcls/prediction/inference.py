"""Inference on a table: its rows are read, encoded and predicted, a chunk at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from mlpcls.config.schema import ReadOptions
from mlpcls.data.identifiers import IDENTIFIER
from mlpcls.data.known_formats import read_with_formats
from mlpcls.data.open_tables import open_new_table
from mlpcls.data.reading.parsing import as_cells
from mlpcls.data.reading.table import Table
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.drift.monitor import DriftMonitor

CHUNK_VALUES = 1_000_000  # probabilities held at a time


@dataclass(frozen=True)
class PredictedChunk:
    """Some rows of a table: as the file has them, encoded, and predicted."""

    cells: pl.DataFrame
    inputs: np.ndarray
    log_probabilities: np.ndarray
    row_numbers: np.ndarray  # among the table's data rows, from 1

    @classmethod
    def concat(cls, chunks: Sequence["PredictedChunk"]) -> "PredictedChunk":
        """Join the rows of several chunks."""
        return cls(
            pl.concat([chunk.cells for chunk in chunks]),
            np.concatenate([chunk.inputs for chunk in chunks]),
            np.concatenate([chunk.log_probabilities for chunk in chunks]),
            np.concatenate([chunk.row_numbers for chunk in chunks]),
        )

    def take(self, rows: np.ndarray) -> "PredictedChunk":
        """Select rows by their indices."""
        return PredictedChunk(
            self.cells[rows],
            self.inputs[rows],
            self.log_probabilities[rows],
            self.row_numbers[rows],
        )


def open_for(classifier: Classifier, path: Path, reading: ReadOptions) -> Table:
    """Open a table that should have the classifier's columns."""
    encoder = classifier.encoder
    return open_new_table(
        path, reading, encoder.layout, encoder.target, encoder.formats, _categories(classifier)
    )


def identifier_columns(classifier: Classifier, table: Table) -> list[str]:
    """Return the table's columns that identify its rows."""
    reasons = classifier.encoder.dropped | table.unusable  # which has the file names of images
    names = [name for name, reason in reasons.items() if reason == IDENTIFIER]
    return list(table.lookup_all(names).values())


def encode_chunks(
    classifier: Classifier, table: Table, reading: ReadOptions, monitor: DriftMonitor | None = None
) -> Iterator[tuple[pl.DataFrame, np.ndarray]]:
    """Yield some rows at a time, as the file has them and encoded. Then log notes on drift."""
    encoder = classifier.encoder
    monitor = monitor or DriftMonitor(classifier)
    chunk_size = max(1, CHUNK_VALUES // len(classifier.classes))
    parsed_chunks = read_with_formats(table, encoder.formats, reading, _categories(classifier))
    for cells, columns in parsed_chunks:
        inputs = monitor.encode(columns)
        for start in range(0, max(len(inputs), 1), chunk_size):
            rows = slice(start, start + chunk_size)
            yield cells[rows], inputs[rows]
    monitor.report()


def predict_chunks(
    classifier: Classifier, table: Table, reading: ReadOptions, monitor: DriftMonitor | None = None
) -> Iterator[PredictedChunk]:
    """Yield the table's predictions, some rows at a time. Then log notes on drift.

    A caller that wants those notes gives its own `monitor`, which has them after the last chunk.
    """
    monitor = monitor or DriftMonitor(classifier)
    n_rows = 0
    for cells, inputs in encode_chunks(classifier, table, reading, monitor):
        log_probabilities = classifier.log_probabilities(inputs)
        monitor.add_predictions(log_probabilities)
        row_numbers = n_rows + 1 + np.arange(len(inputs))
        yield PredictedChunk(cells, inputs, log_probabilities, row_numbers)
        n_rows += len(inputs)


def top_rows(
    chunks: Iterable[PredictedChunk], n_rows: int | None, key: Callable[[np.ndarray], np.ndarray]
) -> PredictedChunk:
    """Return the rows whose log-probabilities have the largest `key`, in order. None takes all.

    Only `n_rows` are kept from one chunk to the next, so the table may be of any length.
    """

    def best_of(candidates: list[PredictedChunk]) -> PredictedChunk:
        joined = PredictedChunk.concat(candidates)
        order = np.argsort(-key(joined.log_probabilities), kind="stable")
        return joined.take(order[:n_rows])

    kept = []
    for chunk in chunks:
        # A column may have another type in each chunk, so they are joined as text.
        texts = [as_cells(column).alias(column.name) for column in chunk.cells]
        kept.append(replace(chunk, cells=pl.DataFrame(texts)))
        if n_rows is not None:
            kept = [best_of(kept)]
    return best_of(kept)


def _categories(classifier: Classifier) -> dict[str, dict[str, int]]:
    """Return the known values of each categorical column, with their codes."""
    return {category.name: category.codes for category in classifier.encoder.categories}
