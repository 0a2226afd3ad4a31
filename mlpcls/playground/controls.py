"""A Setup as the page shows it: the controls, the labs and the points. All of it stays the same from frame to frame."""

import functools
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from mlpcls.config.loading import Request
from mlpcls.config.schema import Builtin, Config, DataSpec
from mlpcls.config.yaml_text import as_typed
from mlpcls.data.splits import DEV, TEST, subsample
from mlpcls.errors import InputError
from mlpcls.playground.formulas import formulas
from mlpcls.playground.points import numeric_columns
from mlpcls.playground.settings import (
    BLANK,
    CONFIG_KEYS,
    TABLE,
    Settings,
    Setup,
    drawing_key,
    settings_of,
)
from mlpcls.report.plots.grid import class_colours

MAX_POINTS = 3_000  # that are drawn
ALWAYS_SHOWN = 500  # the last rows, which is where the user's own points go

# Each key's label, and the values that its arrows step through. Any value that the schema allows can be typed.
CONTROLS: dict[str, tuple[str, Any]] = {
    "dataset.noise": ("Noise", (0, 0.03, 0.05, 0.1, 0.15, 0.2, 0.35, 0.5, 0.75, 1, 1.5, 2, 3)),
    "dataset.n_samples": ("Points", (20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000)),
    "dataset.centers": ("Classes", range(2, 31)),
    "activation": ("Activation", ()),
    "init": ("Initialisation", ()),
    "optimizer": ("Optimizer", ()),
    "lr": (
        "Learning rate",
        (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 100),
    ),
    "momentum": ("Momentum", (0, 0.5, 0.8, 0.9, 0.95, 0.99)),
    "batch_size": ("Batch size", (1, 4, 8, 16, 32, 64, 128, 256, "full")),
    "weight_decay": ("Weight decay", (0, 0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1)),
    "dropout": ("Dropout", (0, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)),
    "epochs": ("Epochs", (10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000)),
    "seed": ("Seed", range(100)),
}


class Lab(NamedTuple):
    """One of docs/labs.md that can be seen on a plane."""

    command: str  # a shipped config, and its `--set` arguments
    task: str
    premise: str = ""  # the task is shown while these keys have the lab's values


LABS = {
    "Logistic regression": Lab(
        "moons-linear",
        "No line separates the moons. Add a hidden layer, and see how few units are enough.",
    ),
    "A linear boundary": Lab(
        "moons-lab",
        "This network has a hidden layer, yet it does no better than a line. Look at its units: why?",
        "activation optimizer lr momentum hidden_size init",
    ),
    "Width and learning rate": Lab(
        "moons-lab hidden_size=100",
        "At a rate of 0.2, a hundred sigmoids stall as seven do. Try rates of 1 and 5, and then five units.",
        "activation optimizer momentum init",
    ),
    "Large initial weights": Lab(
        "moons-scratch",
        "From normal initial weights, the sigmoids of the lab above bend by the end. Why? Compare init torch.",
        "activation optimizer lr hidden_size",
    ),
    "Zero initialisation": Lab(
        "moons bias_init=0.1 init=zeros",
        "Units that start equal stay equal. Compare their heat maps.",
        "init",
    ),
    "Vanishing gradients": Lab(
        "moons-deep activation=sigmoid",
        "The sigmoid's slope is at most 1/4, and the chain rule multiplies by it in every layer.",
        "activation",
    ),
    "Dead ReLUs": Lab(
        "moons activation=relu bias_init=-3",
        "A ReLU that is never positive has no gradient, so it can't recover. Its heat map stays white.",
        "activation bias_init",
    ),
    "Overfitting": Lab(
        "moons-noisy",
        "With 60 noisy points to train on, the two loss curves separate. Slide back to the best epoch.",
        "dataset.noise dataset.n_samples weight_decay",
    ),
    "Three classes": Lab("blobs", "Which two columns separate the classes best?"),
    "Exploding gradients": Lab(
        "moons-deep init=normal",
        "From normal initial weights, each layer amplifies the signal. Which helps more: a smaller rate, or init he?",
        "activation hidden_size",
    ),
    "Comparing optimizers": Lab(
        "spirals optimizer=sgd",
        "SGD is slow at a rate of 0.01. Choose RMSprop, then Adam. Is one rate fair to all?",
    ),
}


@functools.cache
def lab_settings(title: str) -> Settings:
    if title not in LABS:
        raise InputError("There is no such lab.")
    name, *overrides = LABS[title].command.split()
    return settings_of(Request(name, sets=overrides, is_shipped=True).config())


def describe(setup: Setup, start: Config) -> dict[str, Any]:
    config, settings = setup.config, setup.settings
    lab = LABS.get(title := settings.get("lab", ""))
    applies = lab and all(
        settings.get(key) == lab_settings(title).get(key) for key in lab.premise.split()
    )
    table = {TABLE: Path(start.dataset.path).name} if start.dataset.path else {}
    builtins = {name: name for name in get_args(Builtin)}
    hidden_keys = CONFIG_KEYS - {*CONTROLS, "hidden_size", "loss"}  # the formulas show the loss
    others = config.model_dump(include=hidden_keys & setup.settings.keys(), exclude_defaults=True)
    return {
        "settings": setup.settings,
        "sources": table | builtins | {BLANK: "a blank plane"},
        "offered": numeric_columns(setup.source) if setup.source else [],
        "controls": [control for key in CONTROLS if (control := _control(key, setup))],
        "others": {key: setup.settings[key] for key in others},
        "hidden": config.hidden_size,
        "labs": list(LABS),
        "task": lab.task if lab and applies else None,
        "formulas": formulas(config) if setup.experiment else {},
        "network": _network(setup),
        **_plane(setup),
    }


def _control(key: str, setup: Setup) -> dict[str, Any] | None:
    """None where the key means nothing for this data."""
    name = key.removeprefix("dataset.")
    value = getattr(setup.config if name == key else setup.source, name, None)
    if value is None or isinstance(value, tuple):
        return None
    label, steps = CONTROLS[key]
    field = (Config if name == key else DataSpec).model_fields[name]
    return {
        "key": key,
        "label": label,
        "help": (field.description or "").replace("`", ""),
        "value": as_typed(value),
        "choices": get_args(field.annotation) if not steps else None,
        "steps": [as_typed(step) for step in steps],
    }


def _network(setup: Setup) -> dict[str, Any] | None:
    if setup.encoded is None or setup.experiment is None:
        return None
    numbers = setup.encoded.encoder.numbers
    shape = setup.experiment.architecture
    return {
        "widths": shape.widths,
        "parameters": shape.n_parameters,
        "inputs": [each.name for each in numbers]
        + [f"{each.name} missing" for each in numbers if each.flags_gaps],
        "outputs": setup.encoded.classes[
            -shape.n_outputs :
        ],  # a single logit is the second class's
    }


def _plane(setup: Setup) -> dict[str, Any]:
    points = setup.points
    rows = np.flatnonzero((points.splits < TEST) & np.isfinite(points.xy).all(axis=1))
    rows = np.union1d(rows[subsample(len(rows), MAX_POINTS)], rows[-ALWAYS_SHOWN:])
    positions = (points.xy[rows] - points.bounds[0]) / np.ptp(points.bounds, axis=0)
    # The report colours the classes by their order in training, which has only those with points.
    order = list(dict.fromkeys([*(setup.data.classes if setup.data else []), *points.classes]))
    colours = class_colours(len(order))[[order.index(name) for name in points.classes]]
    return {
        "drawingKey": drawing_key(setup.settings, points),
        "columns": points.columns,
        "bounds": points.bounds.tolist(),
        "classes": points.classes,
        "colours": (255 * colours).round().astype(int).tolist(),
        "splitSizes": points.split_sizes,
        "nOutside": points.n_outside,
        "positions": positions.clip(0, 1).round(4).tolist(),
        "labels": points.labels[rows].tolist(),
        "isDev": (points.splits[rows] == DEV).tolist(),
    }
