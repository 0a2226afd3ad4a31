"""`mlpcls review`: the rows that a person should look at."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from mlpcls import files, metrics
from mlpcls.commands.load_model import load_model, reading_sets
from mlpcls.commands.predict import copied_columns, write_output
from mlpcls.config.schema import ReadOptions
from mlpcls.data.reading.parsing import as_cells
from mlpcls.errors import InputError, count
from mlpcls.model.classifier import Classifier
from mlpcls.model.drift import columns_outside_range
from mlpcls.model.inference import open_for, predict_chunks
from mlpcls.runs import folders
from mlpcls.runs.records import read_rows, read_summary, renamed_apart

REFERRED = (0, 0.05, 0.1, 0.2, 0.3, 0.5)  # fractions of the rows that go to a person
FEWEST_LISTED = 20

log = logging.getLogger(__name__)


def review(
    run: Path | None,
    table: Path | None,
    out: Path | None,
    *,
    top: int | None,
    keep: Sequence[str],
    sets: Sequence[str],
    module: str | None,
) -> None:
    found = folders.find(run)
    if table is None:
        if keep or sets or not found.is_dir():
            raise InputError("Without --data, review needs a run's folder, and takes no --keep and no --set.")
        write_output(_likely_label_errors(found, top), out)
        return
    classifier = load_model(found, module, sets)
    reading = folders.reading_for(found, table, reading_sets(sets))
    write_output(_least_certain(classifier, table, reading, keep, top), out)
    if (found / folders.METRICS).exists():
        _log_selective_accuracy(classifier, found)


def _likely_label_errors(folder: Path, top: int | None) -> Iterator[str]:
    """Ranked by how far another class's probability is above the label's, for a model that didn't train on the row."""
    summary = read_summary(folder)
    rows = read_rows(folder, ["dev", "test"])
    if not len(rows.labels):
        raise InputError(f"{folder} has no held-out predictions. Train with folds, as in --set folds=5.")
    if not summary.dev_is_held_out:
        log.warning("Only dev and test rows have held-out predictions. To review every row, train with --set folds=5.")
    probabilities = np.exp(rows.log_probabilities)
    is_label = rows.labels[:, None] == np.arange(len(summary.classes))
    others = np.where(is_label, -1, probabilities)
    margins = others.max(axis=1) - probabilities[is_label]
    n_doubted = int((margins > 0).sum())
    log.info(f"The model disagrees with {n_doubted:,} of {count(len(margins), 'held-out label')}.")
    outputs = [
        pl.Series("suggested_label", summary.classes).gather(others.argmax(axis=1)),
        pl.Series("probability", others.max(axis=1)).round_sig_figs(7),
    ]
    worst = np.argsort(-margins, kind="stable")[: top or n_doubted]
    columns = [*renamed_apart(rows.cells.get_columns(), outputs), *outputs]
    yield files.csv_text([column[worst] for column in columns], header=True)


def _least_certain(
    classifier: Classifier, path: Path, reading: ReadOptions, keep: Sequence[str], top: int | None
) -> Iterator[str]:
    table = open_for(classifier, path, reading)
    copied = copied_columns(classifier, table, keep)
    parts, certainties = [], []
    for chunk in predict_chunks(classifier, table, reading):
        weighted = _weighted_by_costs(classifier, chunk.log_probabilities)
        first, second = np.argsort(-weighted, axis=1, kind="stable").T[:2]
        probabilities, each_row = np.exp(chunk.log_probabilities), np.arange(len(first))
        number, *outputs = [
            pl.Series("row", chunk.row_numbers),
            pl.Series("prediction", classifier.classes).gather(first),
            pl.Series("probability", probabilities[each_row, first]).round_sig_figs(7),
            pl.Series("runner_up", classifier.classes).gather(second),
            pl.Series("runner_up_probability", probabilities[each_row, second]).round_sig_figs(7),
            pl.Series("outside_range", columns_outside_range(classifier.encoder, chunk.inputs)),
        ]
        inputs = [as_cells(chunk.cells[name]).alias(name) for name in copied]
        parts.append([number, *renamed_apart(inputs, [number, *outputs]), *outputs])
        certainties.append(weighted.max(axis=1))
    order = np.argsort(np.concatenate(certainties), kind="stable")
    listed = order[: top or max(FEWEST_LISTED, len(order) // 10)]
    yield files.csv_text([pl.concat(column)[listed] for column in zip(*parts, strict=True)], header=True)


def _weighted_by_costs(classifier: Classifier, log_probabilities: np.ndarray) -> np.ndarray:
    """Log-probabilities whose largest is the prediction, and which are level at the threshold."""
    return metrics.log_softmax(log_probabilities + (0 if classifier.costs is None else np.log(classifier.costs)))


def _log_selective_accuracy(classifier: Classifier, folder: Path) -> None:
    dev = read_rows(folder, ["dev"])
    if not len(dev.labels):
        return
    weighted = _weighted_by_costs(classifier, dev.log_probabilities)
    is_right = (weighted.argmax(axis=1) == dev.labels)[np.argsort(weighted.max(axis=1), kind="stable")]
    log.info(f"If the least certain rows go to a person, on the run's {count(len(is_right), 'dev row')}:")
    log.info("to a person  accuracy on the rest")
    for fraction in REFERRED:
        log.info(f"{fraction:11.0%}  {is_right[int(fraction * len(is_right)) :].mean():20.3f}")
