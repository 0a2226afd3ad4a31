"""Scores several runs, each on its own rows or all on one table, and says what doesn't compare."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mlpcls import metrics
from mlpcls.commands.compare.runs import Runs
from mlpcls.commands.load_model import ModelRequest, load_model
from mlpcls.errors import InputError
from mlpcls.messages import brief, count
from mlpcls.prediction.labelled_rows import Predicted
from mlpcls.prediction.labelled_table import predict_labelled
from mlpcls.report.model_comparison import compare_scores
from mlpcls.report.plots.figure_data import FigureData
from mlpcls.runs import folders, trained_rows
from mlpcls.runs.rows_file import read_rows

Scores = dict[str, metrics.Score]  # of one run: by split, or under "data" for a table

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Comparison:
    """Each run's scores by its name, and sentences that help to read them."""

    scores: dict[str, Scores]
    notes: list[str]


def score_runs(runs: Runs, table: Path | None, module: str | None) -> Comparison:
    """Score the runs on a table or, without one, on their own splits."""
    if not runs:
        return Comparison(scores={}, notes=[])
    if table is None:
        scores = {name: _score_splits(run) for name, run in runs.items()}
        notes = _caveats(runs, scores)
    else:
        scores, notes = _score_table(runs, table, module)
    if not _have_same_costs(runs):
        notes.append(
            "These runs have different costs, so they flag at different thresholds. "
            "Compare their losses."
        )
    return Comparison(scores, notes)


def _have_same_costs(runs: Runs) -> bool:
    """Return whether all runs were trained with the same costs, or all with none."""
    return len({str(run.summary.train["costs"]) for run in runs.values()}) == 1


def _score_splits(run: FigureData) -> Scores:
    """Score each split that has lines in `rows.csv`. Train has none if its rows are in folds."""
    scores = {}
    for split in ("train", "dev", "test"):
        _, rows = read_rows(run.folder, [split])
        if len(rows) > 0:
            scores[split] = rows.score(run.classifier.costs, run.classifier.class_sizes)
    return scores


def _caveats(runs: Runs, scores: dict[str, Scores]) -> list[str]:
    """Return a sentence for each reason why the runs' own scores don't compare."""
    unlike_splits = []
    for split in ("dev", "test"):
        with_split = [run for name, run in runs.items() if split in scores[name]]
        fingerprints = {folders.read_record(run.folder)[split] for run in with_split}
        if len(fingerprints) > 1:
            unlike_splits.append(split)

    caveats = []
    if len({tuple(run.classes) for run in runs.values()}) > 1:
        caveats.append("These runs predict different classes, so their scores don't compare.")
    elif unlike_splits:
        caveats.append(
            f"These runs were scored on different rows ({' and '.join(unlike_splits)}), "
            "so those scores don't compare."
        )
    with_dev = [name for name in runs if "dev" in scores[name]]
    optimistic = [name for name in with_dev if not runs[name].summary.dev_is_held_out]
    if 0 < len(optimistic) < len(with_dev):
        caveats.append(
            f"Dev rows picked the checkpoint of {brief(optimistic)}, "
            "so its dev score is optimistic."
        )
    return caveats


def _score_table(
    runs: Runs, table: Path, module: str | None
) -> tuple[dict[str, Scores], list[str]]:
    """Score the runs on the table's rows that trained none, and test each against the first."""
    predicted, n_left_out = _predict_new_rows(runs, table, module)
    has_same_costs = _have_same_costs(runs)
    first_name = next(iter(runs))
    errors = {}
    scores = {}
    notes = []
    for name, run in runs.items():
        rows = predicted[name]
        costs = run.classifier.costs
        errors[name] = metrics.row_costs(rows.log_probabilities, rows.labels, costs)
        if not has_same_costs:  # then every error counts as 1
            errors[name] = np.sign(errors[name])
        differences = errors[name] - errors[first_name]
        score = rows.score(costs, run.classifier.class_sizes)
        score["p_value"] = metrics.paired_p_value(differences, rows.weights, rows.groups)
        scores[name] = {"data": score}
        if name != first_name:
            rivals = {first_name: scores[first_name]["data"], name: score}
            notes.append(compare_scores(rivals, count(len(rows), "row")))
    notes.append(f"Left out {count(n_left_out, 'row')} of {table} that a run was trained on.")
    return scores, notes


def _predict_new_rows(
    runs: Runs, table: Path, module: str | None
) -> tuple[dict[str, Predicted], int]:
    """Return each run's predictions for the rows that trained no run, and the number of others."""
    predicted = {}
    trained_masks = []
    for name, run in runs.items():
        request = ModelRequest(run.folder, module if run.classifier.needs_users_code else None)
        classifier = load_model(request)
        predicted[name] = predict_labelled(classifier, table, request.reading_for(table))
        is_trained = trained_rows.find(run.folder, classifier, predicted[name])
        trained_masks.append(is_trained)
        if not is_trained.any() and trained_rows.is_training_file(run.folder, table):
            log.warning(
                f"{name} was trained on {table}, but its rows can't be told apart, "
                "so its score is optimistic."
            )

    targets = {run.encoder.target for run in runs.values()}
    lengths = {len(rows) for rows in predicted.values()}
    if len(targets) > 1 or len(lengths) > 1:
        raise InputError(
            f"These runs read different labels from {table}, "
            "so they can't be scored on the same rows."
        )
    is_old = np.any(trained_masks, axis=0)
    if is_old.all():
        raise InputError(
            f"{table}: every row trained one of these runs. Give a table with new rows."
        )

    # If one run has weights or groups, all get them, or else their scores wouldn't compare.
    weights = _first_present(rows.weights for rows in predicted.values())
    groups = _first_present(rows.groups for rows in predicted.values())
    new_rows = {}
    for name, rows in predicted.items():
        new_rows[name] = replace(rows, weights=weights, groups=groups)[~is_old]
    return new_rows, int(is_old.sum())


def _first_present(arrays: Iterable[np.ndarray | None]) -> np.ndarray | None:
    """Return the first array that is not None, if there is one."""
    return next((array for array in arrays if array is not None), None)
