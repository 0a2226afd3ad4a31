"""A grid's trials: planned, trained in groups that share an architecture, here or on a Dask cluster, and scored."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlpcls import metrics
from mlpcls.config.schema import Config, DataSpec
from mlpcls.data.dataset import Data
from mlpcls.data.load import submit_loading
from mlpcls.ensemble.cluster import build_for_cluster, run_tasks
from mlpcls.ensemble.fit import fit
from mlpcls.ensemble.fit_result import FitResult
from mlpcls.errors import InputError
from mlpcls.metrics import History
from mlpcls.model.custom.arguments import ignored_keys
from mlpcls.planning import presets
from mlpcls.planning.encoded_dataset import EncodedDataset, encode_dataset
from mlpcls.planning.experiment import Experiment, memory_needed
from mlpcls.prediction.classifier import Classifier
from mlpcls.report import tables
from mlpcls.runs.lifecycle import RunContext
from mlpcls.runs.stored_splits import rows_fingerprint
from mlpcls.sweep.grid import Grid

# The limits of one group, which is also the most that an interruption loses.
MAX_MEMBERS = 64
MAX_BYTES = 1e9
MAX_FLOPS = 2e12

MAX_BOUNDARIES = 36
N_BLOCKS = 20  # of dev rows, that the jackknife leaves out in turn


@dataclass(frozen=True)
class Trial:
    variant: int
    seed: int
    experiment: Experiment
    dataset: int  # an index into the sweep's `datasets`
    keeps_history: bool
    keeps_model: bool  # to draw its decision boundary


@dataclass(frozen=True)
class TrialResult:
    """On the dev rows: no trial sees the test rows."""

    metrics: dict[str, float]  # by their printed names. Empty if the trial diverged.
    score: float
    pseudo_values: np.ndarray  # of the score, by the jackknife
    history: History
    classifier: Classifier | None


@dataclass(frozen=True)
class Objective:
    """The metric that the variants are ranked by."""

    monitor: str  # a value of the config's `monitor`, or "cost"
    uses_class_weights: bool = False

    @property
    def name(self) -> str:
        names = {
            "balanced_accuracy": "balanced accuracy",
            "roc_auc": "ROC AUC",
            "cost": "cost per row",
        }
        name = names.get(self.monitor, self.monitor)
        return f"weighted {name}" if self.uses_class_weights else name

    @property
    def sign(self) -> int:
        """A score is the metric times this, so that higher is better."""
        return -1 if self.monitor in ("loss", "cost") else 1


@dataclass(frozen=True)
class Sweep:
    grid: Grid
    data: dict[DataSpec, Data]
    datasets: list[EncodedDataset]
    trials: list[Trial]  # by variant, then seed
    objective: Objective
    has_same_dev_rows: bool

    def fingerprint(self) -> str:
        """Of all that the trials learn from and are scored on."""
        digest = hashlib.sha256()
        for encoded in self.datasets:
            for array in (
                encoded.inputs,
                encoded.labels,
                encoded.rows["train"],
                encoded.rows["dev"],
            ):
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def plan_sweep(grid: Grid, context: RunContext) -> Sweep:
    """Refuses bad variants before any folder is made. A table is read once, and encoded once per preprocessing."""
    if context.builder and (ignored := ignored_keys(context.builder, grid.axes)):
        raise InputError(
            f"--vary {ignored[0]}: your module has no argument of that name, so that changes nothing."
        )
    specs = dict.fromkeys(config.dataset for config in grid.variants)
    data = {spec: submit_loading(spec, context.background).result() for spec in specs}
    n_trials = len(grid.variants) * len(grid.seeds)
    datasets: dict[tuple[DataSpec, presets.Preprocessing], EncodedDataset] = {}
    trials = []
    for variant, config in enumerate(grid.variants):
        try:
            key = (config.dataset, presets.resolve_preprocessing(config, data[config.dataset]))
            if key not in datasets:
                datasets[key] = encode_dataset(config, data[config.dataset])
            if not len(datasets[key].rows["dev"]):
                raise InputError(
                    "there are no dev rows, and a sweep ranks its variants on those. "
                    "Give the middle part of dataset.split some rows, or set folds to 2 or more."
                )
            experiment = build_for_cluster(
                context.cluster, config, datasets[key], n_trials, context.builder
            )
        except InputError as error:
            raise InputError(f"With {grid.describe(variant)}: {error}") from None
        encoder = datasets[key].encoder
        has_two_features = (
            len(encoder.formats) == 2
            and not encoder.texts
            and encoder.n_numbers == len(encoder.numbers)
        )
        has_boundary = has_two_features and len(grid.variants) <= MAX_BOUNDARIES
        index = list(datasets).index(key)
        for seed in grid.seeds:
            is_first = seed == grid.seeds[0]
            seeded = experiment.with_settings(seed=seed)
            trials.append(Trial(variant, seed, seeded, index, is_first, is_first and has_boundary))
    dev_rows = {
        rows_fingerprint(spec, data[spec], encoded, "dev")
        for (spec, _), encoded in datasets.items()
    }
    return Sweep(
        grid,
        data,
        list(datasets.values()),
        trials,
        common_objective(grid.variants),
        len(dev_rows) == 1,
    )


def make_groups(trials: Sequence[Trial]) -> list[list[Trial]]:
    """Trials that differ only in seed and learning rate train together."""
    similar: dict[tuple[int, str], list[Trial]] = {}
    for trial in trials:
        shared_keys = trial.experiment.config.model_dump_json(exclude={"seed", "lr"})
        similar.setdefault((trial.dataset, shared_keys), []).append(trial)
    groups = []
    for each in similar.values():
        size = _group_size(each[0].experiment)
        groups += [each[start : start + size] for start in range(0, len(each), size)]
    return groups


def _group_size(experiment: Experiment) -> int:
    n_members = experiment.config.folds
    flops_per_row = sum(
        recipe.config.epochs * recipe.architecture.flops_per_row for recipe in experiment.recipes
    )
    by_time = max(2, MAX_FLOPS / (n_members * experiment.n_train * flops_per_row))
    return max(1, int(min(MAX_MEMBERS / n_members, MAX_BYTES / memory_needed(experiment), by_time)))


def train_groups(
    sweep: Sweep, groups: list[list[Trial]], cluster: Any
) -> Iterator[tuple[int, list[TrialResult]]]:
    """Each group's index and results, as it finishes."""
    tasks = [
        (
            [trial.experiment for trial in group],
            sweep.datasets[group[0].dataset],
            group,
            sweep.objective,
        )
        for group in groups
    ]
    if cluster is None:
        return enumerate(_train_group(*task) for task in tasks)
    return run_tasks(cluster, _train_group, tasks, shared=sweep.datasets)


def _train_group(
    experiments: Sequence[Experiment],
    encoded: EncodedDataset,
    group: Sequence[Trial],
    objective: Objective,
) -> list[TrialResult]:
    """`experiments` are those of the group, on the device that is to train them."""
    fits = fit(experiments, encoded)
    return [
        _evaluate(trial, fitted, encoded, objective)
        for trial, fitted in zip(group, fits, strict=True)
    ]


def _evaluate(
    trial: Trial, fitted: FitResult, encoded: EncodedDataset, objective: Objective
) -> TrialResult:
    history = (
        fitted.main_result.history if trial.keeps_history else History.from_array(np.empty((0, 4)))
    )
    if fitted.main_result.diverged:
        return TrialResult({}, np.nan, np.empty(0), history, None)
    dev = encoded.score(fitted.held_out, "dev", fitted.classifier.costs)
    score, pseudo_values = jackknife(fitted, encoded, objective)
    shown = tables.leading_figures(dev) | {"loss": dev["loss"]}
    if objective.name not in shown:
        shown = {objective.name: objective.sign * score} | shown
    return TrialResult(
        shown, score, pseudo_values, history, fitted.classifier if trial.keeps_model else None
    )


def common_objective(variants: Sequence[Config]) -> Objective:
    """What all the variants optimise, or plain accuracy where they differ."""
    first = variants[0]
    aims = [(each.monitor, each.class_weight, each.costs) for each in variants]
    if any(aim != aims[0] for aim in aims):
        return Objective("accuracy")
    if first.monitor == "accuracy" and first.costs is not None:
        return Objective("cost")
    return Objective(
        first.monitor, first.monitor in ("accuracy", "loss") and first.class_weight is not None
    )


def jackknife(
    fitted: FitResult, encoded: EncodedDataset, objective: Objective
) -> tuple[float, np.ndarray]:
    """A trial's score, and a pseudo-value for each block of dev rows. They give its standard error, as a mean's."""
    rows = encoded.rows["dev"]
    labels, weights = encoded.labels[rows], encoded.weights[rows]
    if objective.uses_class_weights:
        weights = weights * fitted.experiment.class_weights[labels]
    blocks = (
        np.unique(rows if encoded.groups is None else encoded.groups[rows], return_inverse=True)[1]
        % N_BLOCKS
    )

    def score(kept: np.ndarray) -> float:
        return _score(
            objective.monitor,
            fitted.held_out[kept],
            labels[kept],
            weights[kept],
            fitted.classifier.costs,
        )

    whole = score(blocks >= 0)
    without = np.array(
        [score(blocks != block) if blocks.any() else whole for block in range(N_BLOCKS)]
    )
    return whole, N_BLOCKS * whole - (N_BLOCKS - 1) * without


def _score(
    monitor: str,
    log_probabilities: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    costs: np.ndarray | None,
) -> float:
    if monitor == "loss":
        return -metrics.mean_loss(log_probabilities, labels, weights)
    if monitor == "roc_auc":
        return metrics.roc_auc(log_probabilities, labels, weights) if np.ptp(labels) else 0.5
    is_right = metrics.decide(log_probabilities, costs) == labels
    if monitor == "cost" and costs is not None:
        return -float(np.average(~is_right * costs[labels], weights=weights))
    if monitor == "balanced_accuracy":
        weights = weights / np.bincount(labels, weights)[labels]
    return float(np.average(is_right, weights=weights))
