"""A Setup as the page shows it: all that stays the same from frame to frame."""

from pathlib import Path
from typing import Any

import numpy as np

from mlpcls.config.loading import as_typed
from mlpcls.config.schema import GENERATED
from mlpcls.data.splits import DEV, subsample
from mlpcls.playground import knobs, sketch
from mlpcls.playground.boards import Board
from mlpcls.playground.formulas import formulas
from mlpcls.playground.labs import LABS
from mlpcls.playground.setups import BLANK, TABLE, Setup, Start
from mlpcls.report.plots.palette import class_colours

MOST_POINTS = 3_000  # on show
ALWAYS_SHOWN = 500  # the last rows, which is where drawn points go


def scene(setup: Setup, start: Start) -> dict[str, Any]:
    board = setup.board
    sources = {TABLE: Path(str(start.config.dataset.path)).name} if start.table else {}
    sources |= {name: name for name in knobs.builtin_names()} | {BLANK: "a blank plane"}
    return {
        "sources": sources,
        "source": BLANK if board.source is None else board.source.name or TABLE,
        "offered": board.offered,
        "knobs": knobs.describe(setup.config, board.source, knob_keys(board)),
        "others": {key: as_typed(value) for key, value in setup.other_settings.items()},
        "hidden": setup.config.hidden_size,
        "epochs": setup.config.epochs,
        "labs": [{"title": lab.title, "task": lab.task} for lab in LABS],
        "formulas": formulas(setup.config) if setup.experiment else {},
        "network": _network(setup),
        **_plane(board.sketch),
    }


def knob_keys(board: Board) -> list[str]:
    """Those that mean something for this data."""
    keys = [key for key in knobs.KNOBS if not key.startswith("dataset.")]
    if board.source is not None and board.source.name in GENERATED:
        keys += ["dataset.noise", "dataset.n_samples"]
        if isinstance(board.source.centers, int):
            keys.append("dataset.centers")
    return keys


def _network(setup: Setup) -> dict[str, Any] | None:
    if setup.encoded is None or setup.experiment is None:
        return None
    numbers = setup.encoded.encoder.numbers
    shape = setup.experiment.shape
    return {
        "widths": shape.widths,
        "parameters": shape.n_parameters,
        "inputs": [each.name for each in numbers] + [f"gap in {each.name}" for each in numbers if each.flags_gaps],
        "outputs": setup.encoded.classes[-shape.n_outputs :],  # a lone logit is the second class's
    }


def _plane(points: sketch.Sketch) -> dict[str, Any]:
    rows = points.on_show
    rows = np.union1d(rows[subsample(len(rows), MOST_POINTS)], rows[-ALWAYS_SHOWN:])
    return {
        "columns": points.columns,
        "window": points.window.tolist(),
        "classes": points.classes,
        "colours": (255 * class_colours(len(points.classes))).round().astype(int).tolist(),
        "splitSizes": points.split_sizes,
        "eraser": sketch.ERASER,
        "places": points.places[rows].round(4).tolist(),
        "labels": points.labels[rows].tolist(),
        "isDev": (points.splits[rows] == DEV).tolist(),
    }
