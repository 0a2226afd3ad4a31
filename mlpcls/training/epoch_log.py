"""The scores of each epoch, and the rule that says which epoch is the best."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple


class Score(NamedTuple):
    loss: float
    accuracy: float
    rank: tuple[float, float] | None = None  # picks the checkpoint: the higher, the better


NO_SCORE = Score(math.nan, math.nan)  # where there are no dev rows


@dataclass
class EpochLog:
    """The scores of each epoch so far, and which epoch is the best."""

    train_scores: list[Score] = field(default_factory=list)
    dev_scores: list[Score] = field(default_factory=list)
    best_epoch: int = 0
    best_rank: tuple[float, float] = (-math.inf, -math.inf)
    max_loss: float = math.inf  # a train loss that isn't below this has diverged
    diverged: bool = False

    @property
    def epoch(self) -> int:
        return len(self.train_scores)

    def record(self, train: Score, dev: Score) -> None:
        self.train_scores.append(train)
        self.dev_scores.append(dev)
        dev_is_finite = dev.rank is None or math.isfinite(dev.loss)
        self.diverged = not (train.loss < self.max_loss and dev_is_finite)
        if self.diverged:
            return
        if dev.rank is None:  # without dev rows, the last epoch is kept
            self.best_epoch = self.epoch
        elif dev.rank > self.best_rank:
            self.best_epoch = self.epoch
            self.best_rank = dev.rank

    def is_stalled(self, patience: int | None) -> bool:
        return patience is not None and self.epoch - self.best_epoch >= patience

    def history(self) -> dict[str, list[float]]:
        return {
            "epoch": list(range(1, self.epoch + 1)),
            "train_loss": [score.loss for score in self.train_scores],
            "train_accuracy": [score.accuracy for score in self.train_scores],
            "dev_loss": [score.loss for score in self.dev_scores],
            "dev_accuracy": [score.accuracy for score in self.dev_scores],
        }
