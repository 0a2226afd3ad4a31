"""A grid as trials that are ready to train. All that can be refused is refused here, before any folder is made."""

import hashlib
from dataclasses import dataclass

import numpy as np

from mlpcls.config.schema import NETWORK_KEYS, DataSpec
from mlpcls.data.dataset import Data
from mlpcls.data.source import start_loading
from mlpcls.errors import InputError
from mlpcls.model.custom import CustomArchitecture
from mlpcls.runs.lifecycle import RunContext
from mlpcls.runs.stored_splits import rows_fingerprint
from mlpcls.sweep.grid import Grid
from mlpcls.sweep.objective import Criterion, common_criterion
from mlpcls.sweep.trials import Trial
from mlpcls.training import presets
from mlpcls.training.cluster import build_for_cluster
from mlpcls.training.encoded_dataset import EncodedDataset, encode_dataset

MOST_BOUNDARIES = 36


@dataclass(frozen=True)
class Sweep:
    grid: Grid
    data: dict[DataSpec, Data]
    encoded_datasets: list[EncodedDataset]
    trials: list[list[Trial]]  # by variant, then seed
    criterion: Criterion
    has_same_dev_rows: bool

    @property
    def own_module(self) -> str | None:
        shape = self.trials[0][0].experiment.shape
        return shape.name if isinstance(shape, CustomArchitecture) else None

    def fingerprint(self) -> str:
        """Of all that the trials learn from and are scored on."""
        digest = hashlib.sha256()
        for encoded in self.encoded_datasets:
            for array in (encoded.inputs, encoded.labels, encoded.rows["train"], encoded.rows["dev"]):
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def lay_out(grid: Grid, context: RunContext) -> Sweep:
    """Each table is read once, and encoded once for each way of scaling and folding it."""
    if context.builder and (idle := sorted(NETWORK_KEYS & grid.axes.keys())):
        raise InputError(f"--vary {idle[0]}: --model takes the place of mlpcls's network, so that changes nothing.")
    specs = dict.fromkeys(config.dataset for config in grid.variants)
    data = {spec: start_loading(spec, context.background)() for spec in specs}
    places: dict[tuple[DataSpec, presets.Preprocessing], int] = {}
    encoded_datasets: list[EncodedDataset] = []
    trials = []
    for variant, config in enumerate(grid.variants):
        try:
            key = (config.dataset, presets.resolve_preprocessing(config, data[config.dataset]))
            if key not in places:
                places[key] = len(encoded_datasets)
                encoded_datasets.append(encode_dataset(config, data[config.dataset]))
            trials.append(_trials_of(grid, variant, encoded_datasets, places[key], context))
        except InputError as error:
            if not grid.axes:
                raise
            raise InputError(f"With {grid.describe(variant)}: {error}") from None
    dev_rows = {
        rows_fingerprint(spec, data[spec], encoded_datasets[place], "dev") for (spec, _), place in places.items()
    }
    return Sweep(
        grid, data, encoded_datasets, trials, common_criterion(grid.variants), has_same_dev_rows=len(dev_rows) == 1
    )


def _trials_of(
    grid: Grid, variant: int, encoded_datasets: list[EncodedDataset], place: int, context: RunContext
) -> list[Trial]:
    encoded = encoded_datasets[place]
    if not len(encoded.rows["dev"]):
        raise InputError(
            "there are no dev rows, and a sweep ranks its variants on those. "
            "Give the middle part of dataset.split some rows, or set folds to 2 or more."
        )
    n_runs = len(grid.variants) * len(grid.seeds)
    experiment = build_for_cluster(context.cluster, grid.variants[variant], encoded, n_runs, context.builder)
    has_boundary = len(grid.variants) <= MOST_BOUNDARIES and _is_a_plane(encoded)
    return [
        Trial(
            variant=variant,
            experiment=experiment.with_settings(seed=seed),
            encoded=place,
            shows_curves=seed == grid.seeds[0],
            shows_boundary=seed == grid.seeds[0] and has_boundary,
        )
        for seed in grid.seeds
    ]


def _is_a_plane(encoded: EncodedDataset) -> bool:
    encoder = encoded.encoder
    return len(encoder.formats) == 2 and not encoder.texts and encoder.n_numbers == len(encoder.numbers)
