"""The learning curves of a training run."""

from dataclasses import dataclass, field, fields

import numpy as np

OPTIONAL_CURVES = ("lr", "test_loss", "test_accuracy")


def _no_curve() -> np.ndarray:
    return np.empty(0)


@dataclass(frozen=True)
class History:
    """The loss and accuracy at each epoch. Without dev rows, the dev values are NaN."""

    train_loss: np.ndarray
    train_accuracy: np.ndarray
    dev_loss: np.ndarray
    dev_accuracy: np.ndarray
    # These may be unknown, which `has` tells.
    lr: np.ndarray = field(default_factory=_no_curve)  # of each epoch's first step
    test_loss: np.ndarray = field(default_factory=_no_curve)  # only for a run without dev rows
    test_accuracy: np.ndarray = field(default_factory=_no_curve)

    def __len__(self) -> int:
        """Return the number of epochs."""
        return len(self.train_loss)

    @classmethod
    def from_array(cls, stored: np.ndarray) -> "History":
        """Make a history from an array with a column for each field, or for the first four."""
        return cls(*stored.T)

    def has(self, name: str) -> bool:
        """Return whether a curve, such as "lr" or "test_loss", has any value."""
        return not np.isnan(getattr(self, name)).all()

    def to_array(self) -> np.ndarray:
        """Return the curves as `[epochs, fields]`, as files hold them. Unknown ones are NaN."""
        stored = np.full((len(self), len(fields(self))), np.nan)
        for column, curve in enumerate(vars(self).values()):
            stored[: len(curve), column] = curve
        return stored

    def to_dict(self) -> dict[str, list[float]]:
        """Return the columns of `history.csv`: the epoch's number, and the curves."""
        columns: dict[str, list[float]] = {"epoch": list(range(1, len(self) + 1))}
        for name, curve in vars(self).items():
            if name not in OPTIONAL_CURVES or self.has(name):
                columns[name] = curve.tolist()
        return columns

    def curves(self, metric: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the train curve and the dev curve of "loss" or of "accuracy"."""
        if metric == "loss":
            return self.train_loss, self.dev_loss
        return self.train_accuracy, self.dev_accuracy
