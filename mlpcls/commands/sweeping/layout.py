"""A grid as trials that are ready to train. All that can be refused is refused here, before any folder is made."""

import hashlib
from dataclasses import dataclass

import numpy as np

from mlpcls.config.grid import Grid
from mlpcls.config.schema import NETWORK_KEYS, DataSpec
from mlpcls.data.dataset import Data
from mlpcls.data.source import start_loading
from mlpcls.errors import InputError
from mlpcls.model.own import OwnShape
from mlpcls.runs.producing import Workshop
from mlpcls.runs.rows import rows_fingerprint
from mlpcls.training import presets
from mlpcls.training.cluster import design_for
from mlpcls.training.problem import Problem, prepare
from mlpcls.training.sweep.merit import Criterion, common_criterion
from mlpcls.training.sweep.trials import Trial

MOST_BOUNDARIES = 36


@dataclass(frozen=True)
class Sweep:
    grid: Grid
    data: dict[DataSpec, Data]
    problems: list[Problem]
    trials: list[list[Trial]]  # by variant, then seed
    criterion: Criterion
    has_same_dev_rows: bool

    @property
    def own_module(self) -> str | None:
        shape = self.trials[0][0].experiment.shape
        return shape.name if isinstance(shape, OwnShape) else None

    def fingerprint(self) -> str:
        """Of all that the trials learn from and are scored on."""
        digest = hashlib.sha256()
        for problem in self.problems:
            for array in (problem.inputs, problem.labels, problem.rows["train"], problem.rows["dev"]):
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def lay_out(grid: Grid, workshop: Workshop) -> Sweep:
    """Each table is read once, and encoded once for each way of scaling and folding it."""
    if workshop.builder and (idle := sorted(NETWORK_KEYS & grid.axes.keys())):
        raise InputError(f"--vary {idle[0]}: --model takes the place of mlpcls's network, so that changes nothing.")
    specs = dict.fromkeys(config.dataset for config in grid.variants)
    data = {spec: start_loading(spec, workshop.background)() for spec in specs}
    places: dict[tuple[DataSpec, presets.Arrangement], int] = {}
    problems: list[Problem] = []
    trials = []
    for variant, config in enumerate(grid.variants):
        try:
            key = (config.dataset, presets.arrange(config, data[config.dataset]))
            if key not in places:
                places[key] = len(problems)
                problems.append(prepare(config, data[config.dataset]))
            trials.append(_trials_of(grid, variant, problems, places[key], workshop))
        except InputError as error:
            if not grid.axes:
                raise
            raise InputError(f"With {grid.describe(variant)}: {error}") from None
    dev_rows = {rows_fingerprint(spec, data[spec], problems[place], "dev") for (spec, _), place in places.items()}
    return Sweep(grid, data, problems, trials, common_criterion(grid.variants), has_same_dev_rows=len(dev_rows) == 1)


def _trials_of(grid: Grid, variant: int, problems: list[Problem], place: int, workshop: Workshop) -> list[Trial]:
    problem = problems[place]
    if not len(problem.rows["dev"]):
        raise InputError(
            "there are no dev rows, and a sweep ranks its variants on those. "
            "Give the middle part of dataset.split some rows, or set folds to 2 or more."
        )
    n_runs = len(grid.variants) * len(grid.seeds)
    experiment = design_for(workshop.cluster, grid.variants[variant], problem, n_runs, workshop.builder)
    has_boundary = len(grid.variants) <= MOST_BOUNDARIES and _is_a_plane(problem)
    return [
        Trial(
            variant=variant,
            experiment=experiment.with_settings(seed=seed),
            problem=place,
            shows_curves=seed == grid.seeds[0],
            shows_boundary=seed == grid.seeds[0] and has_boundary,
        )
        for seed in grid.seeds
    ]


def _is_a_plane(problem: Problem) -> bool:
    encoder = problem.encoder
    return len(encoder.formats) == 2 and not encoder.texts and encoder.n_numbers == len(encoder.numbers)
