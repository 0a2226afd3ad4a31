"""What a run of format 1 lacks: it kept no splits, and fingerprinted its table as that release's reader saw it."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mlpcls import metrics, storage
from mlpcls.config.schema import Config
from mlpcls.data.builtin import load_builtin
from mlpcls.data.load import load_file
from mlpcls.data.open_tables import open_training_file
from mlpcls.data.reading.table_file import DETECTED_BYTES, find_table_file
from mlpcls.migrations import flat_weights
from mlpcls.planning.encoded_dataset import EncodedDataset, make_folds
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.ensemble import Ensemble
from mlpcls.runs import folders

ENCODINGS = ("utf-8", "cp1252", "cp1250", "cp1251", "gb18030", "cp932")
TOLERANCE = 1e-4  # far more than rounding, and far less than an edit that could move a score


def with_encoding(config: Config, classifier: Classifier) -> Config:
    """That release told encodings in another way. The words that the model has show which one it took."""
    spec, encoder = config.dataset, classifier.encoder
    spellings = [text for category in encoder.categories for text in category.codes]
    words = [
        word for word in (*classifier.classes, *encoder.layout, *spellings) if not word.isascii()
    ][:100]
    if spec.path is None or spec.encoding is not None or not words:
        return config
    content = find_table_file(Path(spec.path)).head(DETECTED_BYTES)
    texts = {encoding: content.decode(encoding, "replace") for encoding in ENCODINGS}
    n_found = {encoding: sum(word in text for word in words) for encoding, text in texts.items()}
    encoding = max(n_found, key=n_found.__getitem__)
    if encoding == "utf-8" or not n_found[encoding]:
        return config
    return config.model_copy(update={"dataset": spec.model_copy(update={"encoding": encoding})})


def split_again(config: Config) -> dict[str, np.ndarray]:
    """Splits and folds follow from the labels, the groups and the order, so no feature has to be understood."""
    spec = config.dataset
    if spec.path is None:
        data = load_builtin(spec)
    else:
        assert spec.target is not None
        table = open_training_file(spec, version=1)
        needed = {
            table.find(name, "dataset")
            for name in (spec.target, spec.group, spec.order)
            if name is not None
        }
        data = load_file(
            spec.model_copy(update={"drop": tuple(set(table.names) - needed)}), version=1
        )
    assigned = {
        "splits": data.splits,
        "folds": make_folds(config, data, config.folds),
        "groups": data.groups,
    }
    return {name: array for name, array in assigned.items() if array is not None}


def has_same_rows(folder: Path, classifier: Classifier, encoded: EncodedDataset) -> bool:
    """Whether these rows give what the run recorded: each row's probabilities, or while unfinished its dev loss."""
    if not (
        folder / folders.METRICS
    ).exists():  # without a state, it stopped in its first second and recorded nothing
        return not (folder / folders.STATE).exists() or _gives_same_dev_loss(
            folder, classifier, encoded
        )
    stored = pl.read_csv(folder / folders.ROWS, infer_schema=False)
    if len(stored) != len(encoded.labels):
        return False
    n_pairs = len(set(zip(stored["label"], encoded.labels.tolist(), strict=True)))
    if not n_pairs == stored["label"].n_unique() == len(np.unique(encoded.labels)):
        return False
    probabilities = stored[:, -len(encoded.classes) :].cast(pl.Float64).to_numpy()
    found = classifier.log_probabilities(encoded.inputs)
    found[encoded.rows["dev"]] = encoded.log_probabilities(classifier, "dev")
    return bool(np.abs(np.exp(found) - probabilities).max() < TOLERANCE)


def _gives_same_dev_loss(folder: Path, classifier: Classifier, encoded: EncodedDataset) -> bool:
    with storage.loading(folder / folders.STATE, "state") as (state, _):
        for fold in np.flatnonzero(state["running"]).tolist():
            rows = encoded.member_rows(fold)[1]
            weights = flat_weights.unflatten(state["weights"][fold], classifier.architecture)
            logits = Ensemble(classifier.architecture, [weights]).logits(encoded.inputs[rows])
            loss = metrics.mean_loss(metrics.log_softmax(logits[0]), encoded.labels[rows])
            if abs(loss - state["history"][-1, fold, 2]) > TOLERANCE:
                return False
    return True


def migrate_metrics(
    stored: dict[str, Any], held_out: np.ndarray, dev_labels: np.ndarray
) -> dict[str, Any]:
    """`metrics.json` with today's keys. Most further scores follow from the confusion matrices."""
    sizes = np.sum(stored["train"]["confusion"], axis=1)
    migrated = {"recipes": [], "history_of": "base", "dev_is_held_out": False}
    migrated |= stored
    for split in filter(stored.get, ("train", "dev", "test")):
        implied = metrics.score_confusion(
            np.array(stored[split]["confusion"]), stored["classes"], None, sizes
        )
        migrated[split] = {"average_precision": None} | implied | stored[split]
    migrated["cutoffs"] = metrics.threshold_table(held_out, dev_labels, stored["classes"], sizes)
    return migrated
