"""The learning curves of a training run."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class History:
    """The loss and accuracy at each epoch. Without dev rows, the dev values are NaN."""

    train_loss: np.ndarray
    train_accuracy: np.ndarray
    dev_loss: np.ndarray
    dev_accuracy: np.ndarray

    def __len__(self) -> int:
        """Return the number of epochs."""
        return len(self.train_loss)

    @classmethod
    def from_array(cls, stored: np.ndarray) -> "History":
        """Make a history from `[epochs, 4]`, which has a column for each field."""
        return cls(*stored.T)

    def to_array(self) -> np.ndarray:
        """Return the curves as `[epochs, 4]`, as files hold them."""
        curves = [self.train_loss, self.train_accuracy, self.dev_loss, self.dev_accuracy]
        return np.stack(curves, axis=1)

    def to_dict(self) -> dict[str, list[float]]:
        """Return the columns of `history.csv`: the epoch's number, and the four curves."""
        curves = {name: curve.tolist() for name, curve in vars(self).items()}
        return {"epoch": list(range(1, len(self) + 1)), **curves}

    def curves(self, metric: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the train curve and the dev curve of "loss" or of "accuracy"."""
        if metric == "loss":
            return self.train_loss, self.dev_loss
        return self.train_accuracy, self.dev_accuracy
