"""Each epoch's loss and accuracy: in `history.csv`, and for Python callers as a list for each of its columns."""

import math
from pathlib import Path

import numpy as np

from mlpcls import files
from mlpcls.model import storage
from mlpcls.runs import folders

FIGURES = ("train_loss", "train_accuracy", "dev_loss", "dev_accuracy")

History = dict[str, list[float]]


def as_history(figures: np.ndarray) -> History:
    """From `[epochs, 4]`."""
    return {"epoch": list(range(1, len(figures) + 1)), **dict(zip(FIGURES, figures.T.tolist(), strict=True))}


def write_csv(folder: Path, figures: np.ndarray) -> None:
    """A figure that a run doesn't have is left blank."""
    history = as_history(figures)
    epochs = (["" if math.isnan(cell) else cell for cell in row] for row in zip(*history.values(), strict=True))
    files.write_csv(folder / folders.HISTORY, files.csv_lines([list(history), *epochs]))


def read_history(folder: Path) -> History:
    """From the view, since people open `history.csv` in a spreadsheet and save it in another form."""
    with storage.loading(folder / folders.VIEW, "view") as (arrays, _):
        return as_history(arrays["history"])
