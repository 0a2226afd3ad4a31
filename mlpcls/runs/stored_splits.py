"""A run's own rows. The run keeps their splits and folds; their values are read again by the model's formats.

So nothing is detected or drawn a second time, and a better reader can't make an old run disown its table.
"""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mlpcls import storage
from mlpcls.config.schema import Config, DataSpec
from mlpcls.data.arrays import find_bundle
from mlpcls.data.builtin import load_builtin
from mlpcls.data.dataset import Data
from mlpcls.data.hashing import row_hashes
from mlpcls.data.load import reread
from mlpcls.errors import InputError
from mlpcls.migrations import format_1_runs
from mlpcls.planning.encoded_dataset import EncodedDataset, assemble
from mlpcls.planning.experiment import Experiment
from mlpcls.planning.presets import Preprocessing
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.inference import Predicted
from mlpcls.runs import folders

MAX_NATURAL_REPEATS = 0.05  # as a share of the training rows


def store(folder: Path, experiment: Experiment, data: Data, encoded: EncodedDataset) -> None:
    """Write the splits, the config and the record, before training starts."""
    spec = experiment.config.dataset
    arrays = {
        "splits": data.splits,
        "folds": encoded.all_folds,
        "groups": data.groups,
        "weights": data.weights,
    }
    arrays["trained"] = _trained_hashes(encoded)
    if (
        data.weights is not None
    ):  # the parts that a count was divided into are adjacent, and have one row number
        arrays["n_parts"] = np.diff(np.flatnonzero(np.diff(data.row_numbers, prepend=0, append=0)))
    storage.save(
        folder / folders.SPLITS,
        "splits",
        {name: a for name, a in arrays.items() if a is not None},
        {},
    )
    record = {split: rows_fingerprint(spec, data, encoded, split) for split in ("dev", "test")}
    record["data"] = _fingerprint(spec, data, encoded)
    if experiment.architecture.name:
        record["own_module"] = experiment.architecture.name
    if experiment.functions.names:
        record["own_functions"] = ", ".join(
            f"{key}={name}" for key, name in experiment.functions.names.items()
        )
    folders.write_record(folder, experiment.config, record)


def store_outcome(folder: Path, config: Config, held_out: np.ndarray) -> None:
    """Add what only the fit could tell: the dev rows' predictions, and the number of recipes that was reached."""
    storage.save(
        folder / folders.SPLITS, "splits", _read_splits(folder) | {"held_out": held_out}, {}
    )
    folders.write_record(folder, config, folders.read_record(folder))


def log_probabilities(
    folder: Path, classifier: Classifier, encoded: EncodedDataset, split: str
) -> np.ndarray:
    """The run keeps its dev rows' predictions: with folds, the saved members' would be optimistic."""
    if (
        split == "dev"
        and (folder / folders.SPLITS).exists()
        and "held_out" in (stored := _read_splits(folder))
    ):
        return stored["held_out"]
    return encoded.log_probabilities(classifier, split)


def restore(
    folder: Path, classifier: Classifier, also: Sequence[str] = ()
) -> tuple[Data, EncodedDataset]:
    """The rows as training had them. `also` names further columns to read, which come as text in `Data.written`."""
    record = folders.read_record(folder)
    config = folders.read_config(folder)
    spec = config.dataset
    source = " or ".join(filter(None, (spec.name, spec.path, spec.test_path)))
    changed = InputError(
        f"{source} has changed since {folder} was trained, so the run's splits can't be found in it. "
        "Put the old table back, or score the new one with `mlpcls evaluate --data`."
    )
    try:
        is_format_1 = record["format_version"] == 1
        if is_format_1:
            config = format_1_runs.with_encoding(config, classifier)
        if spec.path is None:
            data = load_builtin(spec)
        else:
            data = reread(config.dataset, classifier.encoder, classifier.classes, also, is_format_1)
        assigned = format_1_runs.split_again(config) if is_format_1 else _read_splits(folder)
    except InputError as error:
        raise InputError(
            f"The table behind {folder} has changed or moved since training. {error} Score a table with --data."
        ) from None
    if data.weights is not None and len(assigned["n_parts"]) == len(data.labels):
        data = data.repeat_rows(assigned["n_parts"])
    if len(assigned["splits"]) != len(data.labels):
        raise changed
    data = dataclasses.replace(data, splits=assigned["splits"], groups=assigned.get("groups"))
    encoded = assemble(
        data, classifier.encoder, assigned.get("folds"), Preprocessing(config.folds, config.scaling)
    )
    if is_format_1:
        is_same = format_1_runs.has_same_rows(folder, classifier, encoded)
    else:
        is_same = _fingerprint(spec, data, encoded) == record["data"]
    if not is_same:
        raise changed
    return data, encoded


def trained_rows(run: Path, classifier: Classifier, predicted: Predicted) -> np.ndarray:
    """Whether each row of a table equals a train or dev row of the run. A lone model file knows of none."""
    hashes = _read_splits(run).get("trained") if (run / folders.SPLITS).exists() else None
    if hashes is None and (run / folders.RECORD).exists():
        with contextlib.suppress(
            InputError
        ):  # an earlier release stored none, so it needs its table unchanged
            hashes = _trained_hashes(restore(run, classifier)[1])
    assert predicted.hashes is not None
    return np.isin(predicted.hashes, [] if hashes is None else hashes)


def reads_training_file(run: Path, table: Path) -> bool:
    """Arrays or a folder with a test part don't count, since only that part is read again."""
    return folders.was_trained_on(run, table) and not (
        (bundle := find_bundle(table)) and bundle.test
    )


def _trained_hashes(encoded: EncodedDataset) -> np.ndarray:
    """Empty where independent rows are often equal, since an equal row in another table is then a new one."""
    rows = np.union1d(encoded.rows["train"], encoded.rows["dev"])
    hashes = row_hashes(encoded.inputs, encoded.encoder.inexact_indices)[rows]
    groups = rows if encoded.groups is None else encoded.groups[rows]
    _, counts = np.unique(hashes[np.unique(groups, return_index=True)[1]], return_counts=True)
    repeats_by_nature = counts[counts > 1].sum() > MAX_NATURAL_REPEATS * counts.sum()
    return hashes[:0] if repeats_by_nature else np.unique(hashes)


def rows_fingerprint(spec: DataSpec, data: Data, encoded: EncodedDataset, split: str) -> str:
    """Of which rows a split holds: the scores of two runs compare only where this is equal."""
    # A file's rows are the same rows whichever columns are used. Generated points move with their settings.
    points = _points_fingerprint(data) if spec.path is None else None
    source = json.dumps([data.classes, data.layout, points]).encode()
    numbered = np.stack([data.row_numbers, data.labels], axis=1).astype("<i8")
    return hashlib.sha256(source + numbered[encoded.rows[split]].tobytes()).hexdigest()


def _read_splits(folder: Path) -> dict[str, np.ndarray]:
    with storage.loading(folder / folders.SPLITS, "splits") as (arrays, _):
        return {"splits": arrays["splits"], **arrays}


def _fingerprint(spec: DataSpec, data: Data, encoded: EncodedDataset) -> str:
    """Changes with any label, and any value that the model uses, but not with the way in which the file was saved."""
    if spec.path is None:
        return _points_fingerprint(data)
    digest = hashlib.sha256(data.labels.astype("<i4").tobytes())
    if data.weights is not None:
        digest.update(data.weights.astype("<f8").tobytes())
    encoder = encoded.encoder
    for name in (
        vector.name for vector in encoder.vectors if vector.format.shape
    ):  # a text counts by its tokens
        digest.update(np.ascontiguousarray(data.columns[name]).data)
    for j in np.delete(range(len(encoder.sources)), encoder.vector_indices):
        column = data.columns[encoder.sources[j]]
        # Numbers count in full, since float32 would hide a millisecond in a timestamp. Text counts by its codes.
        values = column if isinstance(column, np.ndarray) else encoded.inputs[:, j]
        digest.update(
            np.nan_to_num(values.astype("<f8") + 0.0, nan=np.pi).tobytes()
        )  # + 0.0 turns −0 into 0
    return digest.hexdigest()


def _points_fingerprint(data: Data) -> str:
    """As float32, since generated points differ in their last digits from one processor to another."""
    names = sorted(data.columns)
    digest = hashlib.sha256(json.dumps([data.classes, names]).encode())
    with np.errstate(over="ignore"):
        for column in (data.labels, data.splits, *(data.columns[name] for name in names)):
            digest.update(np.asarray(column).astype("<f4").tobytes())
    return digest.hexdigest()
