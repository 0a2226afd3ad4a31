"""What a finished run stores, as typed records: `metrics.json` and `view.safetensors`."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mlpcls import storage
from mlpcls.data.splits import DEV, SPLITS, TRAIN
from mlpcls.explain.sample import Sample
from mlpcls.metrics import History, Score
from mlpcls.migrations import flat_weights
from mlpcls.model.architecture import Weights
from mlpcls.prediction.model_file import load_classifier
from mlpcls.runs import folders


@dataclass(frozen=True)
class Summary:
    """A run's `metrics.json`. The fields are the file's keys, which docs/commands.md explains."""

    classes: list[str]
    best_epoch: int
    best_epochs: list[int]  # one for each member
    engine: str
    device: str
    train_seconds: float
    recipes: list[dict[str, Any]]
    history_of: str  # the recipe with the largest share
    dev_is_held_out: bool
    features: dict[str, list[str]]
    findings: list[dict[str, Any]]
    train: Score
    dev: Score | None
    test: Score | None
    baseline: dict[str, Score | None]  # the linear model's, on dev and on test
    trees: dict[str, Score | None]  # the gradient-boosted trees', likewise
    cutoffs: list[dict[str, Any]]  # decision thresholds for two classes
    periods: list[dict[str, Any]]  # the dev and test scores by period, where the split follows time
    test_period: str | None  # the time that the test rows span, if they are the newest rows

    @property
    def scores(self) -> dict[str, Score]:
        """The score of each split that has rows."""
        splits = {"train": self.train, "dev": self.dev, "test": self.test}
        return {split: score for split, score in splits.items() if score}

    @property
    def main_split(self) -> str:
        """The split whose score says most about new rows."""
        return list(self.scores)[-1]

    @property
    def divergence(self) -> str | None:
        """How the run diverged, if it did."""
        return folders.divergence(self.findings)

    def is_held_out(self, split: str) -> bool:
        """Return whether a split's rows neither trained the model nor picked its checkpoint."""
        return split == "test" or (split == "dev" and self.dev_is_held_out)


@dataclass(frozen=True)
class PlotInputs:
    """A sample of a run's rows, and its history. Figures need no more, so the table may move."""

    inputs: np.ndarray  # [rows, encoded columns]
    labels: np.ndarray
    splits: np.ndarray
    folds: np.ndarray
    log_probabilities: np.ndarray  # [rows, classes]
    history: History
    snapshots: list[Weights]  # the first member's, as it trained
    snapshot_epochs: np.ndarray
    gradient_sizes: np.ndarray  # [snapshots, weight matrices]
    # The rows' own values in the numeric columns that scaling clips, by their index in a row.
    unclipped: dict[int, np.ndarray]

    def save(self, folder: Path) -> None:
        """Write the arrays into a run's folder."""
        arrays = vars(self) | {"history": self.history.to_array()}
        del arrays["snapshots"], arrays["unclipped"]
        arrays |= {f"unclipped/{index}": values for index, values in self.unclipped.items()}
        arrays |= storage.stack_weights(self.snapshots, "snapshots/")
        storage.save(folder / folders.VIEW, "view", arrays, {})

    @classmethod
    def load(cls, folder: Path) -> "PlotInputs":
        """Read the arrays from a run's folder."""
        with storage.loading(folder / folders.VIEW, "view") as (arrays, details):
            if details["format_version"] < 4:
                architecture = load_classifier(folders.model_path(folder)).architecture
                arrays = flat_weights.migrate_snapshots(arrays, architecture)
            unclipped = storage.under_prefix(arrays, "unclipped/")
            return cls(
                inputs=arrays["inputs"],
                labels=arrays["labels"],
                splits=arrays["splits"],
                folds=arrays["folds"],
                log_probabilities=arrays["log_probabilities"],
                history=History.from_array(arrays["history"]),
                snapshots=storage.unstack_weights(arrays, "snapshots/"),
                snapshot_epochs=arrays["snapshot_epochs"],
                gradient_sizes=arrays["gradient_sizes"],
                unclipped={int(index): values for index, values in unclipped.items()},
            )

    def sample(self) -> Sample:
        """Return the rows to explain the model on: dev rows, or train rows where there are none.

        They come fold by fold, shuffled within each. So the first few are a fair sample that needs
        few members.
        """
        split = DEV if (self.splits == DEV).any() else TRAIN
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.splits == split))
        rows = rows[np.argsort(self.folds[rows], kind="stable")]
        unclipped = {index: values[rows] for index, values in self.unclipped.items()}
        return Sample(
            SPLITS[split], self.inputs[rows], self.labels[rows], self.folds[rows], unclipped
        )


def read_summary(folder: Path) -> Summary:
    """Read a run's `metrics.json`. Raise an InputError if the run is unfinished."""
    absent_in_older_runs: dict[str, Any] = {
        "trees": {"dev": None, "test": None},
        "periods": [],
        "test_period": None,
    }
    stored = absent_in_older_runs | folders.read_metrics(folder)
    if "cutoffs" not in stored:
        from mlpcls.migrations.format_1_runs import migrate_metrics

        sample = PlotInputs.load(folder)
        is_dev = sample.splits == DEV
        stored = migrate_metrics(stored, sample.log_probabilities[is_dev], sample.labels[is_dev])
    return Summary(**{field.name: stored[field.name] for field in dataclasses.fields(Summary)})
