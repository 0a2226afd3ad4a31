"""Makes up for what a run of format 1 lacks.

It kept no splits, and its fingerprint is of the table as that release's reader saw it.
"""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mlpcls import metrics, storage
from mlpcls.config.schema import Config, DataSpec
from mlpcls.data.builtin import load_builtin
from mlpcls.data.dataset import Data
from mlpcls.data.load import load_file
from mlpcls.data.open_tables import open_training_file
from mlpcls.data.reading.table_file import DETECTED_BYTES, find_table_file
from mlpcls.migrations import flat_weights
from mlpcls.planning.encoded_dataset import EncodedDataset, make_folds
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.ensemble import Ensemble
from mlpcls.runs import folders

ENCODINGS = ("utf-8", "cp1252", "cp1250", "cp1251", "gb18030", "cp932")
MAX_SEARCHED_WORDS = 100  # each takes a search of the file's start, in each encoding
TOLERANCE = 1e-4  # far more than rounding, and far less than an edit that could move a score
DEV_LOSS_COLUMN = 2  # of a stored history


def with_encoding(config: Config, classifier: Classifier) -> Config:
    """Return the config with the text encoding in which that release read the table.

    It detected encodings in another way. The words that the model knows show which one it took.
    """
    spec = config.dataset
    words = _non_ascii_words(classifier)[:MAX_SEARCHED_WORDS]
    if spec.path is None or spec.encoding is not None or not words:
        return config
    content = find_table_file(Path(spec.path)).head(DETECTED_BYTES)

    def n_words_found(encoding: str) -> int:
        text = content.decode(encoding, "replace")
        return sum(word in text for word in words)

    encoding = max(ENCODINGS, key=n_words_found)
    if encoding == "utf-8":  # which also wins if no word is found
        return config
    return config.model_copy(update={"dataset": spec.model_copy(update={"encoding": encoding})})


def split_again(config: Config) -> dict[str, np.ndarray]:
    """Return the splits, folds and groups that the run had, as later formats store them."""
    spec = config.dataset
    if spec.path is None:
        data = load_builtin(spec)
    else:
        data = _load_without_features(spec)
    folds = None
    if spec.order is None:  # under an order, the members shared one dev split
        folds = make_folds(config, data, config.folds)
    arrays = {"splits": data.splits, "folds": folds, "groups": data.groups}
    return {name: array for name, array in arrays.items() if array is not None}


def has_same_rows(folder: Path, classifier: Classifier, encoded: EncodedDataset) -> bool:
    """Return whether the model still gives on these rows what the run recorded."""
    if (folder / folders.METRICS).exists():
        return _gives_same_probabilities(folder, classifier, encoded)
    if (folder / folders.STATE).exists():
        return _gives_same_dev_loss(folder, classifier, encoded)
    return True  # it stopped in its first second, and recorded nothing


def migrate_metrics(
    stored: dict[str, Any], held_out: np.ndarray, dev_labels: np.ndarray
) -> dict[str, Any]:
    """Return `metrics.json` with today's keys. Most new scores follow from a confusion matrix."""
    classes = stored["classes"]
    class_sizes = np.sum(stored["train"]["confusion"], axis=1)
    migrated = {"recipes": [], "history_of": "base", "dev_is_held_out": False}
    migrated |= stored
    for split in ("train", "dev", "test"):
        score = stored.get(split)
        if score:
            confusion = np.array(score["confusion"])
            implied = metrics.score_confusion(confusion, classes, None, class_sizes)
            migrated[split] = {"average_precision": None} | implied | score
    migrated["cutoffs"] = metrics.threshold_table(held_out, dev_labels, classes, class_sizes)
    return migrated


def _non_ascii_words(classifier: Classifier) -> list[str]:
    """Return those of the model's classes, column names and categories that are not ASCII."""
    words = [*classifier.classes, *classifier.encoder.layout]
    for category in classifier.encoder.categories:
        words.extend(category.codes)
    return [word for word in words if not word.isascii()]


def _load_without_features(spec: DataSpec) -> Data:
    """Load only what the splits follow from: the labels, the groups and the order."""
    table = open_training_file(spec, version=1)
    keys = [key for key in (spec.target, spec.group, spec.order) if key is not None]
    needed = {table.find(key, "dataset") for key in keys}
    features = tuple(name for name in table.names if name not in needed)
    return load_file(spec.model_copy(update={"drop": features}), version=1)


def _gives_same_probabilities(
    folder: Path, classifier: Classifier, encoded: EncodedDataset
) -> bool:
    """Return whether these rows have the labels and the probabilities that `rows.csv` has."""
    stored = pl.read_csv(folder / folders.ROWS, infer_schema=False)
    if len(stored) != len(encoded.labels):
        return False
    stored = _in_original_order(stored, encoded)
    # Labels may be spelt otherwise in the file, but they must pair off one to one.
    n_pairs = len(set(zip(stored["label"], encoded.labels.tolist(), strict=True)))
    if not n_pairs == stored["label"].n_unique() == len(np.unique(encoded.labels)):
        return False

    stored_probabilities = stored[:, -len(encoded.classes) :].cast(pl.Float64).to_numpy()
    log_probabilities = classifier.log_probabilities(encoded.inputs)
    log_probabilities[encoded.rows["dev"]] = encoded.log_probabilities(classifier, "dev")
    differences = np.abs(np.exp(log_probabilities) - stored_probabilities)
    return bool(differences.max() < TOLERANCE)


def _in_original_order(lines: pl.DataFrame, encoded: EncodedDataset) -> pl.DataFrame:
    """Undo any sorting of `rows.csv`. Test rows from a second table have numbers of their own."""
    lines = lines.sort(pl.col("row").cast(pl.Int64, strict=False))
    is_test_row = np.isin(np.arange(len(lines)), encoded.rows["test"])
    is_test_line = lines["split"].to_numpy() == "test"
    order = np.empty(len(lines), np.int64)
    order[np.argsort(is_test_row, kind="stable")] = np.argsort(is_test_line, kind="stable")
    return lines[order]


def _gives_same_dev_loss(folder: Path, classifier: Classifier, encoded: EncodedDataset) -> bool:
    """Return whether each member that was still training has its last recorded dev loss."""
    with storage.loading(folder / folders.STATE, "state") as (state, _):
        for fold in np.flatnonzero(state["running"]).tolist():
            _, dev_rows = encoded.member_rows(fold)
            weights = flat_weights.unflatten(state["weights"][fold], classifier.architecture)
            logits = Ensemble(classifier.architecture, [weights]).logits(encoded.inputs[dev_rows])
            loss = metrics.mean_loss(metrics.log_softmax(logits[0]), encoded.labels[dev_rows])
            if abs(loss - state["history"][-1, fold, DEV_LOSS_COLUMN]) > TOLERANCE:
                return False
    return True
