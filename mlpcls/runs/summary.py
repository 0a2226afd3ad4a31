"""`metrics.json` as a record: a finished run's scores and findings, and how it was trained."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlpcls.metrics import Score
from mlpcls.runs import folders, format_1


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


def read_summary(folder: Path) -> Summary:
    """Refuses an unfinished run."""
    stored = folders.read_metrics(folder)
    if "cutoffs" not in stored:
        stored = format_1.migrate_metrics(stored, folder)
    return Summary(**{field.name: stored[field.name] for field in dataclasses.fields(Summary)})
