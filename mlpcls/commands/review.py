"""`mlpcls review`: the rows that a person should look at."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from mlpcls import metrics
from mlpcls.commands.load_model import ModelRequest, load_model
from mlpcls.commands.predict import identifiers, top_rows, with_inputs, write_output
from mlpcls.config.schema import ReadOptions
from mlpcls.errors import InputError
from mlpcls.messages import count
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.drift import columns_outside_range
from mlpcls.prediction.inference import open_for, predict_chunks
from mlpcls.runs import folders
from mlpcls.runs.records import read_rows, read_summary, renamed_apart
from mlpcls.spreadsheet import csv_text

REFERRED = (0, 0.05, 0.1, 0.2, 0.3, 0.5)  # fractions of the rows that go to a person
N_LEAST_CERTAIN = 100

log = logging.getLogger(__name__)


def review(
    request: ModelRequest,
    table: Path | None,
    out: Path | None,
    top: int | None,
    keep: Sequence[str],
) -> None:
    if table is None:
        if keep or request.sets or not request.run.is_dir():
            raise InputError(
                "Without --data, review needs a run's folder, and takes no --keep and no --set."
            )
        write_output(_likely_label_errors(request.run, top), out)
        return
    classifier = load_model(request)
    write_output(
        _least_certain(classifier, table, request.reading_for(table), keep, top or N_LEAST_CERTAIN),
        out,
    )
    if (request.run / folders.METRICS).exists():
        _log_selective_accuracy(classifier, request.run)


def _likely_label_errors(folder: Path, top: int | None) -> Iterator[str]:
    """Those that a model which didn't train on the row finds least probable."""
    cells, rows = read_rows(folder, ["dev", "test"])
    is_first_part = (
        cells["row"].rle_id().is_first_distinct()
    )  # a row of counts is divided into parts
    cells, rows = cells.filter(is_first_part), rows[is_first_part.to_numpy()]
    if not len(rows.labels):
        raise InputError(
            f"{folder} has no held-out predictions. Train with folds, as in --set folds=5."
        )
    if not read_summary(folder).dev_is_held_out or folders.read_config(folder).fold_size:
        log.warning(
            "Only dev and test rows are reviewed. For all, train with --set folds=5 and no dataset.order."
        )
    probabilities = np.exp(rows.log_probabilities)
    is_label = rows.labels[:, None] == np.arange(len(rows.classes))
    others = np.where(is_label, -1, probabilities)
    is_doubted = others.max(axis=1) > probabilities[is_label]
    log.info(
        f"The model disagrees with {is_doubted.sum():,} of {count(len(is_doubted), 'held-out label')}."
    )
    outputs = [
        pl.Series("suggested_label", rows.classes).gather(others.argmax(axis=1)),
        pl.Series("probability", others.max(axis=1)).round_sig_figs(7),
        pl.Series("label_probability", probabilities[is_label]).round_sig_figs(7),
    ]
    worst = np.lexsort((probabilities[is_label], ~is_doubted))[: top or is_doubted.sum()]
    columns = [*renamed_apart(cells.get_columns(), outputs), *outputs]
    yield csv_text([column[worst] for column in columns], header=True)


def _least_certain(
    classifier: Classifier, path: Path, reading: ReadOptions, keep: Sequence[str], n: int
) -> Iterator[str]:
    table = open_for(classifier, path, reading)
    copied = [*identifiers(classifier, table), *(table.find(name, "--keep") for name in keep)]
    rows = top_rows(
        predict_chunks(classifier, table, reading),
        n,
        lambda each: -_weighted(classifier, each).max(axis=1),
    )
    first, second = np.argsort(
        -_weighted(classifier, rows.log_probabilities), axis=1, kind="stable"
    ).T[:2]
    probabilities, each_row = np.exp(rows.log_probabilities), np.arange(len(first))
    outputs = [
        pl.Series("row", rows.row_numbers),
        pl.Series("prediction", classifier.classes).gather(first),
        pl.Series("probability", probabilities[each_row, first]).round_sig_figs(7),
        pl.Series("runner_up", classifier.classes).gather(second),
        pl.Series("runner_up_probability", probabilities[each_row, second]).round_sig_figs(7),
        pl.Series("outside_range", columns_outside_range(classifier.encoder, rows.inputs)),
    ]
    yield csv_text(with_inputs(rows, copied, outputs), header=True)


def _weighted(classifier: Classifier, log_probabilities: np.ndarray) -> np.ndarray:
    """Log-probabilities weighted by the costs: the largest is the prediction, and two are level at the threshold."""
    return metrics.log_softmax(
        log_probabilities + (0 if classifier.costs is None else np.log(classifier.costs))
    )


def _log_selective_accuracy(classifier: Classifier, folder: Path) -> None:
    _, dev = read_rows(folder, ["dev"])
    if not len(dev.labels):
        return
    weighted = _weighted(classifier, dev.log_probabilities)
    is_right = (weighted.argmax(axis=1) == dev.labels)[
        np.argsort(weighted.max(axis=1), kind="stable")
    ]
    log.info(
        f"If the least certain rows go to a person, on the run's {count(len(is_right), 'dev row')}:"
    )
    log.info("to a person  accuracy on the rest")
    for fraction in REFERRED:
        log.info(f"{fraction:11.0%}  {is_right[int(fraction * len(is_right)) :].mean():20.3f}")
