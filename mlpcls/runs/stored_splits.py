"""Stores a run's splits and folds, and restores its rows as training had them.

The values are read again by the model's own formats, and nothing is detected or drawn a second
time. So a later, better reader still finds an old run's rows in its table.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mlpcls import storage
from mlpcls.config.schema import Config
from mlpcls.data.builtin import load_builtin
from mlpcls.data.dataset import Data
from mlpcls.data.hashing import row_hashes
from mlpcls.data.load import reread
from mlpcls.data.timeline import Timeline
from mlpcls.errors import InputError
from mlpcls.migrations import format_1_runs
from mlpcls.planning.encoded_dataset import EncodedDataset, assemble
from mlpcls.planning.experiment import Experiment
from mlpcls.planning.presets import Preprocessing
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.overlap import RowKeys, identifier_hashes
from mlpcls.runs import folders, moved_tables
from mlpcls.runs.fingerprints import data_fingerprint, rows_fingerprint
from mlpcls.storage import Arrays

TRAINED_PREFIX = "trained/"  # of the stored arrays of `trained_keys`


def store(folder: Path, experiment: Experiment, data: Data, encoded: EncodedDataset) -> None:
    """Write the splits, the config and the record, before training starts."""
    storage.save(folder / folders.SPLITS, "splits", _split_arrays(data, encoded), {})

    spec = experiment.config.dataset
    record = {split: rows_fingerprint(spec, data, encoded, split) for split in ("dev", "test")}
    record["data"] = data_fingerprint(spec, data, encoded)
    if experiment.architecture.name:
        record["own_module"] = experiment.architecture.name
    function_names = experiment.functions.names
    if function_names:
        assignments = [f"{keyword}={name}" for keyword, name in function_names.items()]
        record["own_functions"] = ", ".join(assignments)
    if data.timeline is not None:
        record["time_kind"] = data.timeline.kind
        record["time_column"] = data.timeline.column or ""
    folders.write_record(folder, experiment.config, record | {"has_test_file": data.has_test_file})


def store_outcome(folder: Path, config: Config, held_out: np.ndarray) -> None:
    """Add what only the fit can tell: the dev rows' predictions, and the number of recipes."""
    arrays = read_arrays(folder) | {"held_out": held_out}
    storage.save(folder / folders.SPLITS, "splits", arrays, {})
    folders.write_record(folder, config, folders.read_record(folder))


def read_arrays(folder: Path) -> Arrays:
    """Return the arrays of a run's `splits.safetensors`."""
    with storage.loading(folder / folders.SPLITS, "splits") as (arrays, _):
        return {"splits": arrays["splits"], **arrays}  # a file that lacks them counts as damaged


def log_probabilities(
    folder: Path, classifier: Classifier, encoded: EncodedDataset, split: str
) -> np.ndarray:
    """Predict a split's rows.

    The dev rows get their stored predictions, since the saved members' would be optimistic.
    """
    if split == "dev" and (folder / folders.SPLITS).exists():
        arrays = read_arrays(folder)
        if "held_out" in arrays:
            return arrays["held_out"]
    return encoded.log_probabilities(classifier, split)


def restore(
    folder: Path, classifier: Classifier, also: Sequence[str] = ()
) -> tuple[Data, EncodedDataset]:
    """Return the run's rows as training had them. Raise an InputError if they have changed.

    `also` names further columns to read, which come as text in `Data.written`.
    """
    record = folders.read_record(folder)
    config = moved_tables.read_config(folder)
    is_format_1 = record["format_version"] == 1
    try:
        data, arrays = _read_again(folder, config, classifier, also, is_format_1)
    except InputError as error:
        raise InputError(
            f"The table behind {folder} has changed or moved since training. {error} "
            "Score a table with --data."
        ) from None

    if data.weights is not None and len(arrays["n_parts"]) == len(data.labels):
        data = data.repeat_rows(arrays["n_parts"])
    if len(arrays["splits"]) != len(data.labels):
        raise _changed_error(folder, config)
    timeline = None
    if "times" in arrays:
        timeline = Timeline(arrays["times"], record["time_kind"], record["time_column"] or None)
    data = dataclasses.replace(
        data, splits=arrays["splits"], groups=arrays.get("groups"), timeline=timeline
    )
    preprocessing = Preprocessing(config.folds, config.scaling)
    encoded = assemble(data, classifier.encoder, arrays.get("folds"), preprocessing)

    if is_format_1:
        is_same = format_1_runs.has_same_rows(folder, classifier, encoded)
    else:
        is_same = data_fingerprint(config.dataset, data, encoded) == record["data"]
    if not is_same:
        raise _changed_error(folder, config)
    return data, encoded


def trained_keys(data: Data, encoded: EncodedDataset) -> RowKeys:
    """Return what the train and dev rows can be recognised by in another table."""
    is_trained_on = np.zeros(len(encoded.labels), bool)
    is_trained_on[encoded.rows["train"]] = True
    is_trained_on[encoded.rows["dev"]] = True
    rows = np.flatnonzero(is_trained_on)
    # A table of counts lists the same rows every time, so an equal row there is not an old one.
    if data.weights is not None and _n_parts(data).max() > 1:
        rows = rows[:0]
    ids = identifier_hashes(encoded.encoder, data.written)
    return RowKeys(
        values=row_hashes(encoded.inputs, encoded.encoder.inexact_indices)[rows],
        labels=data.labels[rows],
        ids=None if ids is None else ids[rows],
        groups=None if data.groups is None else data.groups[rows],
        positions=rows,
    )


def _split_arrays(data: Data, encoded: EncodedDataset) -> Arrays:
    """Return the arrays to store in `splits.safetensors`."""
    arrays = {"splits": data.splits}
    for name, keys in vars(trained_keys(data, encoded)).items():
        if keys is not None:
            arrays[TRAINED_PREFIX + name] = keys
    folds = encoded.all_folds
    if folds is not None:
        arrays["folds"] = folds
    if data.groups is not None:
        arrays["groups"] = data.groups
    if data.timeline is not None:
        arrays["times"] = data.timeline.times
    if data.weights is not None:
        arrays["weights"] = data.weights
        arrays["n_parts"] = _n_parts(data)
    return arrays


def _n_parts(data: Data) -> np.ndarray:
    """Return the number of parts of each row of the table. Only a row of counts has several."""
    # The parts are adjacent, and have one row number.
    boundaries = np.flatnonzero(np.diff(data.row_numbers, prepend=0, append=0))
    return np.diff(boundaries)


def _read_again(
    folder: Path, config: Config, classifier: Classifier, also: Sequence[str], is_format_1: bool
) -> tuple[Data, Arrays]:
    """Return the run's data as it is now, and the arrays that assign its rows to splits."""
    if is_format_1:
        config = format_1_runs.with_encoding(config, classifier)
    spec = config.dataset
    if spec.path is None:
        data = load_builtin(spec)
    else:
        data = reread(spec, classifier.encoder, classifier.classes, also, is_format_1)
    if is_format_1:
        return data, format_1_runs.split_again(config)
    return data, read_arrays(folder)


def _changed_error(folder: Path, config: Config) -> InputError:
    """Return the error for a run whose data is no longer what it was trained on."""
    spec = config.dataset
    sources = [source for source in (spec.name, spec.path, spec.test_path) if source]
    return InputError(
        f"{' or '.join(sources)} has changed since {folder} was trained, so the run's splits "
        "can't be found in it. "
        "Put the old table back, or score the new one with `mlpcls evaluate --data`."
    )
