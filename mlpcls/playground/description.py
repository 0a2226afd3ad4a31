"""A Setup as the page shows it: the controls, the network's layers and the points.

All of it stays the same from frame to frame.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from mlpcls.config.schema import Builtin, Config, DataSpec
from mlpcls.config.yaml_text import as_typed
from mlpcls.data.splits import DEV, subsample
from mlpcls.playground.drawing import drawing_key, drawn_planes
from mlpcls.playground.formulas import formulas
from mlpcls.playground.labs import LABS, current_task
from mlpcls.playground.settings import BLANK, CONFIG_KEYS, TABLE
from mlpcls.playground.setup import Setup
from mlpcls.playground.sources import Start
from mlpcls.report.plots.colours import class_colours

MAX_SAMPLED_POINTS = 3_000  # more would only cover each other
N_LAST_POINTS = 500  # are shown besides the sample, since the user's own points come last


class Control(NamedTuple):
    label: str
    # What its arrows step through, though any value that the schema allows can be typed.
    # A control without them is a list of the schema's choices.
    steps: Sequence[float | str] = ()


RATES = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 100)
DECAYS = (0, 0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1)
NOISES = (0, 0.03, 0.05, 0.1, 0.15, 0.2, 0.35, 0.5, 0.75, 1, 1.5, 2, 3)
CONTROLS = {
    "dataset.noise": Control("Noise", NOISES),
    "dataset.n_samples": Control("Points", (20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000)),
    "dataset.centers": Control("Classes", range(2, 31)),
    "activation": Control("Activation"),
    "init": Control("Initialisation"),
    "optimizer": Control("Optimizer"),
    "lr": Control("Learning rate", RATES),
    "momentum": Control("Momentum", (0, 0.5, 0.8, 0.9, 0.95, 0.99)),
    "batch_size": Control("Batch size", (1, 4, 8, 16, 32, 64, 128, 256, "full")),
    "weight_decay": Control("Weight decay", DECAYS),
    "dropout": Control("Dropout", (0, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)),
    "epochs": Control("Epochs", (10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000)),
    "seed": Control("Seed", range(100)),
}
# The network's picture shows the hidden sizes, and the formulas show the loss.
KEYS_WITHOUT_CONTROL = CONFIG_KEYS - {*CONTROLS, "hidden_size", "loss"}


def describe(setup: Setup, start: Start) -> dict[str, Any]:
    """Return all that the page shows of a setup, as values for JSON."""
    return {
        "settings": setup.settings,
        "sources": _source_labels(start.config),
        "offered": setup.source.axis_columns if setup.source else [],
        "otherDrawings": _other_drawings(setup),
        "controls": _controls(setup),
        "others": _settings_without_control(setup),
        "hidden": setup.config.hidden_size,
        "labs": list(LABS),
        "task": current_task(setup),
        "formulas": formulas(setup.config) if setup.experiment else {},
        "network": _network(setup),
        **_plane(setup),
    }


def _source_labels(start: Config) -> dict[str, str]:
    """Return the label of each value that the setting `dataset` can take."""
    labels = {}
    if start.dataset.path:
        labels[TABLE] = Path(start.dataset.path).name
    for name in get_args(Builtin):
        labels[name] = name
    labels[BLANK] = "a blank plane"
    return labels


def _other_drawings(setup: Setup) -> list[tuple[str, str]]:
    """Return the columns of each drawing on this data set that the page doesn't show."""
    columns = setup.source.axis_columns if setup.source else setup.points.columns
    pairs = drawn_planes(setup.settings, columns)
    if "lab" in setup.settings:
        return pairs
    return [pair for pair in pairs if set(pair) != set(setup.points.columns)]


def _controls(setup: Setup) -> list[dict[str, Any]]:
    """Describe each control that means something for this data, with its current value."""
    controls = []
    for key, control in CONTROLS.items():
        name = key.removeprefix("dataset.")
        if key.startswith("dataset."):
            value = getattr(setup.source.spec, name) if setup.source else None
            field = DataSpec.model_fields[name]
        else:
            value = getattr(setup.config, name)
            field = Config.model_fields[name]
        if value is None or isinstance(value, tuple):  # `centers` may hold coordinates
            continue
        controls.append(
            {
                "key": key,
                "label": control.label,
                "help": (field.description or "").replace("`", ""),
                "value": as_typed(value),
                "choices": None if control.steps else get_args(field.annotation),
                "steps": [as_typed(step) for step in control.steps],
            }
        )
    return controls


def _settings_without_control(setup: Setup) -> dict[str, str]:
    """Return the settings that differ from their defaults, and that the page shows nowhere else."""
    keys = KEYS_WITHOUT_CONTROL & setup.settings.keys()
    unusual = setup.config.model_dump(include=keys, exclude_defaults=True)
    return {key: setup.settings[key] for key in unusual}


def _network(setup: Setup) -> dict[str, Any] | None:
    """Describe the layers, and name the inputs and outputs. None if there is no network yet."""
    if setup.encoded is None or setup.experiment is None:
        return None
    architecture = setup.experiment.architecture
    numbers = setup.encoded.encoder.numbers
    inputs = [number.name for number in numbers]
    inputs += [f"{number.name} missing" for number in numbers if number.flags_gaps]
    # A single logit is the second class's.
    outputs = setup.encoded.classes[-architecture.n_outputs :]
    return {
        "widths": architecture.widths,
        "parameters": architecture.n_parameters,
        "inputs": inputs,
        "outputs": outputs,
    }


def _plane(setup: Setup) -> dict[str, Any]:
    """Describe the axes, the classes and the points that are shown."""
    points = setup.points
    has_position = np.isfinite(points.xy).all(axis=1)
    rows = np.flatnonzero(points.is_visible & has_position)
    sample = rows[subsample(len(rows), MAX_SAMPLED_POINTS)]
    rows = np.union1d(sample, rows[-N_LAST_POINTS:])
    positions = points.positions_of(points.xy[rows]).clip(0, 1)  # outliers go to the edge
    return {
        "drawingKey": drawing_key(setup.settings, points.columns),
        "columns": points.columns,
        "bounds": points.bounds.tolist(),
        "classes": points.classes,
        "colours": _colours(points.classes),
        "splitSizes": points.split_sizes,
        "nOutside": points.n_outside,
        "positions": positions.round(4).tolist(),
        "labels": points.labels[rows].tolist(),
        "isDev": (points.splits[rows] == DEV).tolist(),
    }


def _colours(classes: list[str]) -> list[list[int]]:
    """Return each class's red, green and blue, from 0 to 255.

    They are given out as in a report, by the order in which a table's labels are sorted.
    """
    try:
        order = sorted(classes, key=float)
    except ValueError:
        order = sorted(sorted(classes), key=str.casefold)
    colours = class_colours(len(order))[[order.index(name) for name in classes]]
    return (255 * colours).round().astype(int).tolist()
