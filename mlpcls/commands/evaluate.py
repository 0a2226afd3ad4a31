"""`mlpcls evaluate`: a saved model on the rows that its run set aside, or on a labelled table."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlpcls import metrics
from mlpcls.commands.load_model import ModelRequest, find_training_columns, load_model
from mlpcls.data.reading.columns import Text
from mlpcls.errors import InputError
from mlpcls.explain.segments import score_segments, segment_name
from mlpcls.messages import count
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.drift.monitor import DriftMonitor
from mlpcls.prediction.drift.notes import DriftNote
from mlpcls.prediction.labelled_rows import Predicted
from mlpcls.prediction.labelled_table import predict_labelled
from mlpcls.report import tables, terminal
from mlpcls.report.formatting import quoted
from mlpcls.report.sentences import split_note
from mlpcls.runs import folders, moved_tables, stored_splits, trained_rows
from mlpcls.runs.records import Summary, read_summary
from mlpcls.runs.rows_file import read_rows

OWN_TABLE_CAVEAT = (
    "The model was trained on this file, so expect less on new rows. "
    "Leave out --data to score its test rows."
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """A score, and what to say of the rows that it is about."""

    score: metrics.Score
    description: str  # such as "test rows"
    caveat: str  # why the score is optimistic, if it is
    predicted: Predicted | None  # the rows, unless the score is a stored one
    drift: list[DriftNote] | None = None  # only of a table


def evaluate(
    request: ModelRequest, split: str | None, table: Path | None, by: Sequence[str], as_json: bool
) -> None:
    """Print a model's score on a split or on a table, and on each segment of the columns `by`."""
    if table is not None and split is not None:
        raise InputError("--data scores a whole table, so it takes no --split.")
    run = request.run
    classifier = load_model(request)
    encoder = classifier.encoder
    for name in by:
        if name in encoder.formats and encoder.formats[name].shape:
            raise InputError(
                f"--by: column {name!r} holds vectors, which can't divide the rows into segments."
            )
    summary = None
    if (run / folders.METRICS).exists():
        summary = read_summary(run)

    if table is not None:
        evaluation = _evaluate_table(request, classifier, table, by)
    else:
        by = find_training_columns(run, classifier, by, "--by")
        evaluation = _evaluate_split(request, classifier, summary, split, by)

    score = dict(evaluation.score)
    segments = {}
    if by:
        assert evaluation.predicted is not None
        by = list(evaluation.predicted.by)  # each once, as the table spells it
        segments = score_segments(classifier, evaluation.predicted)
        score["by"] = {segment_name(values): each for values, each in segments.items()}
    if evaluation.drift is not None:
        score["drift"] = [note._asdict() for note in evaluation.drift]
    if as_json:
        print(json.dumps(score, ensure_ascii=False))
        return

    if request.goals:  # these costs only stand for a threshold, so they would save nothing real
        score["costs"] = None
    _show_total_weight(score)
    is_lab = summary is not None and folders.read_config(run).is_lab
    terminal.show_score(score, evaluation.description, evaluation.caveat, is_lab)
    if by:
        terminal.say()
        segment_table = tables.segment_table(
            by, segments, with_intervals=not evaluation.caveat, with_cost=not request.goals
        )
        terminal.show_table(*segment_table, n_left=len(by))
    elif not request.goals and _needs_thresholds(run, score):
        dev_thresholds = summary.cutoffs if summary and table is None else []
        _show_thresholds(classifier, dev_thresholds, evaluation)


def _evaluate_table(
    request: ModelRequest, classifier: Classifier, table: Path, by: Sequence[str]
) -> Evaluation:
    """Score a labelled table. Rows that trained the model are left out, unless all did."""
    monitor = DriftMonitor(classifier)
    predicted = predict_labelled(classifier, table, request.reading_for(table), by, monitor)
    is_trained = trained_rows.find(request.run, classifier, predicted)
    caveat = ""
    if is_trained.all():
        caveat = OWN_TABLE_CAVEAT
    elif is_trained.any():
        left_out = count(int(is_trained.sum()), "row")
        log.warning(f"{table}: left out {left_out} that the model was trained on.")
        predicted = predicted[~is_trained]
    elif trained_rows.is_training_file(request.run, table):
        caveat = OWN_TABLE_CAVEAT
    score = predicted.score(classifier.costs, classifier.class_sizes)
    return Evaluation(score, f"rows of {table}", caveat, predicted, monitor.notes)


def _evaluate_split(
    request: ModelRequest,
    classifier: Classifier,
    summary: Summary | None,
    split: str | None,
    by: Sequence[str],
) -> Evaluation:
    """Score one of the run's own splits: from its table, or from its records if that is gone."""
    folder = request.run
    if request.reading_sets:
        raise InputError(f"--set {request.reading_sets[0]}: without --data, only costs can be set.")
    if not folder.is_dir():
        raise InputError(
            f"{folder}: a model file holds no rows. Give a labelled table with --data."
        )

    missing_tables = moved_tables.missing_tables(folder)
    if missing_tables and summary is not None and not by:
        log.info(f"{missing_tables[0]} can't be found, so these are the run's stored results.")
        split = _choose_split(folder, split, with_rows=list(summary.scores))
        score = _stored_score(request, classifier, summary, split)
        predicted = None
    else:
        split, predicted = _predict_split(folder, classifier, split, by)
        score = predicted.score(classifier.costs, classifier.class_sizes)
    return Evaluation(score, f"{split} rows", _split_caveat(request, summary, split), predicted)


def _split_caveat(request: ModelRequest, summary: Summary | None, split: str) -> str:
    """Return why a split's score is optimistic, or "" if it is not."""
    if split == "dev" and (request.precision or request.recall):
        return "The threshold was chosen on these rows, so their score is optimistic."
    if split == "test" or (summary is not None and summary.is_held_out(split)):
        return ""
    return split_note(split)


def _predict_split(
    folder: Path, classifier: Classifier, split: str | None, by: Sequence[str]
) -> tuple[str, Predicted]:
    """Read the run's data again, and return the name and the predictions of a split."""
    data, encoded = stored_splits.restore(folder, classifier, also=by)
    with_rows = [name for name, rows in encoded.rows.items() if len(rows) > 0]
    split = _choose_split(folder, split, with_rows)
    rows = encoded.rows[split]
    columns = {data.target: Text(data.labels, data.classes)} | data.written | data.columns
    return split, Predicted(
        log_probabilities=stored_splits.log_probabilities(folder, classifier, encoded, split),
        labels=data.labels[rows],
        classes=data.classes,
        by={name: columns[name][rows] for name in by},
        weights=None if data.weights is None else data.weights[rows],
        groups=None if data.groups is None else data.groups[rows],
    )


def _stored_score(
    request: ModelRequest, classifier: Classifier, summary: Summary, split: str
) -> metrics.Score:
    """Return a split's score from training or, under other costs, that of its stored rows."""
    if not request.goals and not request.cost_sets:
        return summary.scores[split]
    _, predicted = read_rows(request.run, [split])
    if len(predicted) != summary.scores[split]["rows"]:  # with folds, train rows are there as dev
        raise InputError(
            f"{request.run / folders.ROWS} doesn't have the predictions of all {split} rows, "
            "so other costs need the table. Put it back, or choose another --split."
        )
    return predicted.score(classifier.costs, classifier.class_sizes)


def _choose_split(folder: Path, split: str | None, with_rows: list[str]) -> str:
    """Return the split that was asked for: by default test, or else dev. Raise if it is empty."""
    best_split = next(name for name in ("test", "dev", "train") if name in with_rows)
    if split is None:
        split = "dev" if best_split == "dev" else "test"
    if split not in with_rows:
        raise InputError(
            f"{folder} has no {split} rows. "
            f"Use --split {best_split}, or give a labelled table with --data."
        )
    return split


def _show_total_weight(score: metrics.Score) -> None:
    """Say that the counts which follow are sums of weights, if they are."""
    total_weight = score.get("total_weight")  # which the stored scores of older runs lack
    if total_weight:
        terminal.say(
            f"The {score['rows']:,} rows have a total weight of {total_weight:,.0f}. "
            "The counts by class, segment or threshold below are sums of weights.\n"
        )


def _needs_thresholds(run: Path, score: metrics.Score) -> bool:
    """Return whether to print a table of thresholds. A lab needs one only for a rare class."""
    is_lab = run.is_dir() and folders.read_config(run).is_lab
    return not is_lab or bool(score["rare_classes"])


def _show_thresholds(
    classifier: Classifier, dev_thresholds: list[dict[str, Any]], evaluation: Evaluation
) -> None:
    """Print the precision and recall at several thresholds, for a model of two classes.

    A split shows those of the dev rows, if there are any, so that the test rows don't steer the
    choice. Otherwise they are counted on the rows that were scored.
    """
    thresholds = dev_thresholds
    description = "dev rows"
    predicted = evaluation.predicted
    if not dev_thresholds and predicted is not None:
        thresholds = metrics.threshold_table(
            predicted.log_probabilities,
            predicted.labels,
            classifier.classes,
            classifier.class_sizes,
            predicted.weights,
        )
        description = evaluation.description
    if not thresholds:
        return

    positive_class = quoted(thresholds[0]["class"])
    terminal.say(
        f"\nThresholds, on the {description}. "
        f"A row is flagged if its probability of {positive_class} is above the threshold.\n"
        "Lift is the precision over that of flagging at random. To use one, give --threshold."
    )
    terminal.show_table(*tables.threshold_table(thresholds), n_left=0, ends_in_text=True)
    if not dev_thresholds:
        terminal.say(
            "Costs that you choose by this table will look better on these rows than on new ones."
        )
