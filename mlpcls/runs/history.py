"""Each epoch's loss and accuracy, as Python callers get them: a list for each column of `history.csv`."""

from pathlib import Path

import numpy as np

from mlpcls.model import storage
from mlpcls.runs import folders

FIGURES = ("train_loss", "train_accuracy", "dev_loss", "dev_accuracy")

History = dict[str, list[float]]


def as_history(figures: np.ndarray) -> History:
    """From `[epochs, 4]`."""
    return {"epoch": list(range(1, len(figures) + 1)), **dict(zip(FIGURES, figures.T.tolist(), strict=True))}


def read_history(folder: Path) -> History:
    """From the view, since people open `history.csv` in a spreadsheet and save it in another form."""
    with storage.loading(folder / folders.VIEW, "view") as (arrays, _):
        return as_history(arrays["history"])
