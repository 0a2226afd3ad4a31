"""`mlpcls evaluate`: a saved model on the rows that its run set aside, or on a labelled table."""

import json
from collections.abc import Sequence
from pathlib import Path

from mlpcls import metrics
from mlpcls.commands import terminal
from mlpcls.errors import InputError
from mlpcls.model import predicting
from mlpcls.model.classifier import Classifier
from mlpcls.model.own import import_builder
from mlpcls.runs import folders, rows


def evaluate(
    run: Path | None,
    *,
    split: str | None,
    table: Path | None,
    by: str | None,
    sets: Sequence[str],
    as_json: bool,
    module: str | None,
) -> None:
    found = folders.find(run)
    classifier = Classifier.load(folders.model_path(found), import_builder(module))
    if table is None:
        split = split or "test"
        score = _score_split(found, classifier, split)
        what = f"{split} rows"
    elif split is None:
        score = predicting.score_table(classifier, table, folders.reading_for(found, table, sets))
        what = f"rows of {table}"
    else:
        raise InputError("--data scores a whole table, so it takes no --split.")
    if as_json:
        print(json.dumps(score, ensure_ascii=False))
    else:
        terminal.show_score(score, what)


def _score_split(folder: Path, classifier: Classifier, split: str) -> metrics.Score:
    if not folder.is_dir():
        raise InputError(f"{folder}: a model file holds no rows. Give a labelled table with --data.")
    _, problem = rows.restore(folder, classifier)
    labels = problem.labels[problem.rows[split]]
    if not len(labels):
        raise InputError(f"{folder} has no {split} rows. Use --split dev, or give a labelled table with --data.")
    return metrics.score(rows.log_probabilities(folder, classifier, problem, split), labels, problem.classes)
