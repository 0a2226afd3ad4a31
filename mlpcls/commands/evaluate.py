"""A saved model on the very rows that its run set aside."""

from pathlib import Path

from mlpcls.background import Helper
from mlpcls.data.source import start_loading
from mlpcls.errors import InputError
from mlpcls.metrics import Score, score
from mlpcls.runs import folder as run
from mlpcls.training.problem import prepare


def score_split(folder: Path, split: str) -> Score:
    if not folder.is_dir():
        raise InputError(f"{folder}: a model file holds no rows. Give a labelled table with --data.")
    config = run.read_config(folder)
    with Helper() as helper:
        try:
            get_data = start_loading(config.dataset, helper)
        except InputError as error:
            raise InputError(
                f"The table behind {folder} has changed or moved since training. {error} Score a table with --data."
            ) from None
        from mlpcls.model.classifier import Classifier  # while the helper loads

        classifier, data = Classifier.load(run.model_path(folder)), get_data()
    run.require_same_data(folder, data.fingerprint())
    problem = prepare(config, data, classifier.encoder)
    if not len(rows := problem.rows[split]):
        raise InputError(f"{folder} has no {split} rows. Use --split dev, or give a labelled table with --data.")
    return score(classifier.split_log_probabilities(problem, split), problem.labels[rows], problem.classes)
