"""What a finished run stores, as typed records: `metrics.json`, `view.safetensors`, and `rows.csv`."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mlpcls import storage
from mlpcls.data.splits import DEV, SPLITS, TRAIN
from mlpcls.errors import InputError
from mlpcls.explain.partial_dependence import Sample
from mlpcls.metrics import History, Score
from mlpcls.migrations import flat_weights
from mlpcls.model.architecture import Weights
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.inference import Predicted
from mlpcls.prediction.model_file import load_classifier
from mlpcls.runs import folders
from mlpcls.spreadsheet import GUARDED_FORMULA


@dataclass(frozen=True)
class Summary:
    """The fields are the file's keys, which docs/commands.md explains."""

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

    @property
    def scores(self) -> dict[str, Score]:
        """Of the splits that have rows."""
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
        """Whether its rows neither trained the model nor picked its checkpoint. Other scores are optimistic."""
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

    def save(self, folder: Path) -> None:
        arrays = vars(self) | {"history": self.history.to_array()}
        del arrays["snapshots"]
        arrays |= storage.stack_weights(self.snapshots, "snapshots/")
        storage.save(folder / folders.VIEW, "view", arrays, {})

    @classmethod
    def load(cls, folder: Path) -> "PlotInputs":
        with storage.loading(folder / folders.VIEW, "view") as (arrays, details):
            if details["format_version"] < 4:
                architecture = load_classifier(folders.model_path(folder)).architecture
                arrays = flat_weights.migrate_snapshots(arrays, architecture)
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
            )

    def sample(self) -> Sample:
        """The rows to explain the model on: dev rows, or train rows where there are none.

        They come fold by fold, shuffled within each. So the first few are a fair sample that needs few members.
        """
        split = DEV if (self.splits == DEV).any() else TRAIN
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.splits == split))
        rows = rows[np.argsort(self.folds[rows], kind="stable")]
        return Sample(SPLITS[split], self.inputs[rows], self.labels[rows], self.folds[rows])


def read_rows(run: Path, splits: Sequence[str]) -> tuple[pl.DataFrame, Predicted]:
    """The lines of `rows.csv` in these splits: their leading cells as text, and their predictions."""
    classes = read_summary(run).classes
    try:
        table = pl.read_csv(run / folders.ROWS, infer_schema=False)
        cells = table[:, : -len(classes) - 1].with_columns(
            pl.all().str.replace(GUARDED_FORMULA, "$1")
        )
        labels = (
            cells["label"]
            .fill_null("")
            .replace_strict(classes, range(len(classes)), return_dtype=pl.Int64)
        )
        probabilities = table[:, -len(classes) :].cast(pl.Float64).to_numpy()
        predicted = Predicted(np.log(probabilities.clip(min=1e-300)), labels.to_numpy(), classes)
        if (run / folders.SPLITS).exists():
            with storage.loading(run / folders.SPLITS, "splits") as (arrays, _):
                predicted = dataclasses.replace(
                    predicted, weights=arrays.get("weights"), groups=arrays.get("groups")
                )
        is_wanted = cells["split"].is_in(splits)
        return cells.filter(is_wanted), predicted[is_wanted.to_numpy()]
    except (pl.exceptions.PolarsError, IndexError):
        raise InputError(
            f"{run / folders.ROWS} has been edited or damaged since training."
        ) from None


def read_summary(folder: Path) -> Summary:
    """Refuses an unfinished run."""
    stored: dict[str, Any] = {"trees": {"dev": None, "test": None}} | folders.read_metrics(folder)
    if "cutoffs" not in stored:
        from mlpcls.migrations.format_1_runs import migrate_metrics

        view = PlotInputs.load(folder)
        is_dev = view.splits == DEV
        stored = migrate_metrics(stored, view.log_probabilities[is_dev], view.labels[is_dev])
    return Summary(**{field.name: stored[field.name] for field in dataclasses.fields(Summary)})


def prediction_columns(classifier: Classifier, log_probabilities: np.ndarray) -> list[pl.Series]:
    """`prediction`, then `p_<class>` for each class, as `rows.csv` and `predict` write them."""
    labels = pl.Series("prediction", classifier.classes).gather(
        classifier.decide(log_probabilities)
    )
    probabilities = np.exp(
        log_probabilities.T.clip(min=-600), dtype=float
    )  # spreadsheets can't read smaller numbers
    named = zip(classifier.classes, probabilities, strict=True)
    return [labels, *(pl.Series(f"p_{name}", own).round_sig_figs(7) for name, own in named)]


def renamed_apart(inputs: list[pl.Series], outputs: list[pl.Series]) -> list[pl.Series]:
    """The user's own columns, renamed where an output column has the same name."""
    taken = {column.name for column in outputs}
    return [
        column.alias(f"{column.name} (input)") if column.name in taken else column
        for column in inputs
    ]
