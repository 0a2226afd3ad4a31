"""A grid as a list of trials, each with its encoded data and its experiment."""

import hashlib
from dataclasses import dataclass

import numpy as np

from mlpcls.config.schema import Config
from mlpcls.data.dataset import Data
from mlpcls.data.load import load_file, submit_loading
from mlpcls.ensemble.cluster import build_for_cluster
from mlpcls.errors import InputError
from mlpcls.migrations.reader_rules import READER_VERSION
from mlpcls.model.custom.arguments import ignored_keys
from mlpcls.planning.encoded_dataset import EncodedDataset, encode_dataset
from mlpcls.planning.experiment import Experiment
from mlpcls.planning.presets import Preprocessing, resolve_preprocessing
from mlpcls.runs.fingerprints import rows_fingerprint
from mlpcls.runs.lifecycle import RunContext
from mlpcls.sweep.grid import Grid
from mlpcls.sweep.objective import Objective, common_objective

MAX_BOUNDARIES = 36  # variants, in the figure that has a panel for each


@dataclass(frozen=True)
class Trial:
    """One variant with one seed."""

    variant: int
    seed: int
    experiment: Experiment
    dataset: int  # an index into the sweep's `datasets`
    keeps_history: bool  # to draw its learning curves
    keeps_model: bool  # to draw its decision boundary


@dataclass(frozen=True)
class Sweep:
    grid: Grid
    data: list[Data]  # of each variant. Variants that read the same rows share them.
    datasets: list[EncodedDataset]
    trials: list[Trial]  # by variant, then seed
    objective: Objective
    has_same_dev_rows: bool

    def fingerprint(self) -> str:
        """Return a hash of all that the trials learn from and are scored on."""
        digest = hashlib.sha256()
        for encoded in self.datasets:
            arrays = (encoded.inputs, encoded.labels, encoded.rows["train"], encoded.rows["dev"])
            for array in arrays:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def plan_sweep(grid: Grid, context: RunContext, reader_version: int = READER_VERSION) -> Sweep:
    """Prepare every trial, so that a bad variant is refused before any folder is made."""
    _require_varied_keys_matter(grid, context)
    data = _load_each_variant(grid, context, reader_version)
    datasets: list[EncodedDataset] = []
    # The data is encoded once for each way to preprocess it.
    dataset_indices: dict[tuple[str, Preprocessing], int] = {}
    dev_fingerprints = set()
    trials = []
    for variant, config in enumerate(grid.variants):
        try:
            key = (_data_key(config), resolve_preprocessing(config, data[variant]))
            if key not in dataset_indices:
                dataset_indices[key] = len(datasets)
                encoded = _encode_with_dev_rows(config, data[variant])
                datasets.append(encoded)
                dev_fingerprints.add(
                    rows_fingerprint(config.dataset, data[variant], encoded, "dev")
                )
            trials += _plan_trials(grid, variant, datasets, dataset_indices[key], context)
        except InputError as error:
            raise InputError(f"With {grid.describe(variant)}: {error}") from None
    objective = common_objective(grid.variants)
    has_same_dev_rows = len(dev_fingerprints) == 1
    return Sweep(grid, data, datasets, trials, objective, has_same_dev_rows)


def _require_varied_keys_matter(grid: Grid, context: RunContext) -> None:
    """Raise if the grid varies a key that the user's own module ignores."""
    if context.builder is None:
        return
    ignored = ignored_keys(context.builder, grid.axes)
    if ignored:
        raise InputError(
            f"--vary {ignored[0]}: your module has no argument of that name, "
            "so that changes nothing."
        )


def _load_each_variant(grid: Grid, context: RunContext, reader_version: int) -> list[Data]:
    """Return each variant's data. A table is read once for all variants that read it alike."""
    loaded: dict[str, Data] = {}
    for config in grid.variants:
        key = _data_key(config)
        if key in loaded:
            continue
        if config.dataset.path is None:
            loaded[key] = submit_loading(config.dataset, context.background).result()
        else:
            loaded[key] = load_file(config.dataset, reader_version)
    return [loaded[_data_key(config)] for config in grid.variants]


def _data_key(config: Config) -> str:
    """Return what a config says of its data as text, since a key's value may not be hashable."""
    return config.dataset.model_dump_json()


def _encode_with_dev_rows(config: Config, data: Data) -> EncodedDataset:
    """Encode the data, or raise if it has no dev rows."""
    encoded = encode_dataset(config, data)
    if not len(encoded.rows["dev"]):
        raise InputError(
            "there are no dev rows, and a sweep ranks its variants on those. "
            "Give the middle part of dataset.split some rows, or set folds to 2 or more."
        )
    return encoded


def _plan_trials(
    grid: Grid, variant: int, datasets: list[EncodedDataset], dataset: int, context: RunContext
) -> list[Trial]:
    """Return one variant's trial for each seed. Figures show only the first."""
    encoded = datasets[dataset]
    n_trials = len(grid.variants) * len(grid.seeds)
    config = grid.variants[variant]
    experiment = build_for_cluster(context.cluster, config, encoded, n_trials, context.builder)
    has_boundary = _lies_on_a_plane(encoded) and len(grid.variants) <= MAX_BOUNDARIES
    trials = []
    for seed in grid.seeds:
        is_first = seed == grid.seeds[0]
        trial = Trial(
            variant,
            seed,
            experiment.with_settings(seed=seed),
            dataset,
            keeps_history=is_first,
            keeps_model=is_first and has_boundary,
        )
        trials.append(trial)
    return trials


def _lies_on_a_plane(encoded: EncodedDataset) -> bool:
    """Return whether two axes can show all that the network sees."""
    encoder = encoded.encoder
    has_derived_numbers = encoder.n_numbers != len(encoder.numbers)  # such as a date's cycles
    return len(encoder.formats) == 2 and not encoder.texts and not has_derived_numbers
