"""`mlpcls evaluate`: a saved model on the rows that its run set aside, or on a labelled table."""

import json
import logging
from pathlib import Path

from mlpcls.commands.load_model import ModelRequest, load_model
from mlpcls.data.reading.columns import Text
from mlpcls.data.reading.table import Table
from mlpcls.errors import InputError
from mlpcls.explain.segments import score_segments
from mlpcls.messages import count
from mlpcls.metrics import Threshold, threshold_table
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.inference import Predicted, predict_labelled
from mlpcls.report import tables, terminal
from mlpcls.runs import folders, stored_splits
from mlpcls.runs.records import read_summary

OWN_TABLE = "The model was trained on this file, so expect less on new rows. Leave out --data to score its test rows."

log = logging.getLogger(__name__)


def evaluate(
    request: ModelRequest, split: str | None, table: Path | None, by: str | None, as_json: bool
) -> None:
    if table is not None and split is not None:
        raise InputError("--data scores a whole table, so it takes no --split.")
    found = request.run
    classifier = load_model(request)
    if by in classifier.encoder.formats and classifier.encoder.formats[by].shape:
        raise InputError(
            f"--by: column {by!r} holds vectors, which can't divide the rows into segments."
        )
    summary = read_summary(found) if (found / folders.METRICS).exists() else None
    if table is not None:
        predicted = predict_labelled(classifier, table, request.reading_for(table), by)
        what = f"rows of {table}"
        is_trained = stored_splits.trained_rows(found, classifier, predicted)
        caveat = ""
        if is_trained.all() or (
            not is_trained.any() and stored_splits.reads_training_file(found, table)
        ):
            caveat = OWN_TABLE
        elif is_trained.any():
            log.warning(
                f"{table}: left out {count(int(is_trained.sum()), 'row')} that the model was trained on."
            )
            predicted = predicted[~is_trained]
    elif request.reading_sets:
        raise InputError(f"--set {request.reading_sets[0]}: without --data, only costs can be set.")
    else:
        by = by and Table(str(found), classifier.encoder.layout, iter([])).find(by, "--by")
        split, predicted = _predict_split(found, classifier, split, by)
        what = f"{split} rows"
        caveat = (
            ""
            if split == "test" or (summary and summary.is_held_out(split))
            else tables.split_note(split)
        )
        if split == "dev" and (request.precision or request.recall):
            caveat = "The threshold was chosen on these rows, so their score is optimistic."

    score = predicted.score(classifier.costs, classifier.class_sizes)
    segments = score_segments(classifier, predicted, by) if by else {}
    if as_json:
        print(json.dumps(score | ({"by": segments} if by else {}), ensure_ascii=False))
        return
    is_brief = found.is_dir() and folders.read_config(found).is_lab and not score["rare_classes"]
    terminal.show_score(score | {"costs": None} if request.goals else score, what, caveat)
    if by:
        terminal.say()
        terminal.show_table(*tables.segment_table(by, segments, not caveat))
    elif not is_brief and not request.goals:
        _show_thresholds(classifier, summary.cutoffs if summary else [], predicted, what)


def _predict_split(
    folder: Path, classifier: Classifier, split: str | None, by: str | None
) -> tuple[str, Predicted]:
    """With the split's name: by default test, or dev in a run that has no test rows."""
    if not folder.is_dir():
        raise InputError(
            f"{folder}: a model file holds no rows. Give a labelled table with --data."
        )
    data, encoded = stored_splits.restore(folder, classifier, also=[by] if by else [])
    filled = [name for name in ("test", "dev", "train") if len(encoded.rows[name])]
    split = split or ("dev" if filled[0] == "dev" else "test")
    if split not in filled:
        raise InputError(
            f"{folder} has no {split} rows. Use --split {filled[0]}, or give a labelled table with --data."
        )
    own = encoded.rows[split]
    columns = {data.target: Text(data.labels, data.classes)} | data.written | data.columns
    log_probabilities = stored_splits.log_probabilities(folder, classifier, encoded, split)
    weights, groups = (None if each is None else each[own] for each in (data.weights, data.groups))
    by_cells = columns[by][own] if by else None
    return split, Predicted(
        log_probabilities, data.labels[own], data.classes, by_cells, weights, groups
    )


def _show_thresholds(
    classifier: Classifier, of_dev: list[Threshold], predicted: Predicted, what: str
) -> None:
    """From the run's dev rows where it has them, so that costs are chosen without a look at the test rows."""
    classes, sizes = classifier.classes, classifier.class_sizes
    found = of_dev or threshold_table(
        predicted.log_probabilities, predicted.labels, classes, sizes, predicted.weights
    )
    if not found:
        return
    terminal.say(
        f"\nThresholds, on the {'dev rows' if of_dev else what}. "
        f"A row is flagged if its probability of {tables.quoted(found[0]['class'])} is above the threshold.\n"
        "Lift is the precision over that of flagging at random. To use one, give --threshold."
    )
    terminal.show_table(*tables.threshold_table(found), n_left=0, ends_in_text=True)
    if not of_dev:
        terminal.say(
            "Costs that you choose by this table will look better on these rows than on new ones."
        )
