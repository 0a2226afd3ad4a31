"""The knobs: which keys of the config the page may set, and how they are shown. The schema says what is allowed."""

import functools
from dataclasses import dataclass
from typing import Any

from mlpcls.config.loading import as_typed
from mlpcls.config.schema import Config, DataSpec


@dataclass(frozen=True)
class Knob:
    label: str
    stops: tuple[float | str, ...] = ()  # what the arrows step through. Any value that the schema allows can be typed.


RATES = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 100)
KNOBS = {
    "dataset.noise": Knob("Noise", (0, 0.03, 0.05, 0.1, 0.15, 0.2, 0.35, 0.5, 0.75, 1, 1.5, 2, 3)),
    "dataset.n_samples": Knob("Points", (20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000)),
    "dataset.centers": Knob("Classes", tuple(range(2, 31))),
    "activation": Knob("Activation"),
    "init": Knob("Initialisation"),
    "optimizer": Knob("Optimizer"),
    "lr": Knob("Learning rate", RATES),
    "momentum": Knob("Momentum", (0, 0.5, 0.8, 0.9, 0.95, 0.99)),
    "batch_size": Knob("Batch size", (1, 4, 8, 16, 32, 64, 128, 256, "full")),
    "weight_decay": Knob("Weight decay", (0, 0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1)),
    "dropout": Knob("Dropout", (0, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)),
    "epochs": Knob("Epochs", (10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000)),
    "seed": Knob("Seed", tuple(range(100))),
}


def describe(config: Config, source: DataSpec | None, keys: list[str]) -> list[dict[str, Any]]:
    """What the page needs to draw each of these knobs. `source` is the data set before any drawing."""
    described = []
    for key in keys:
        name = key.removeprefix("dataset.")
        is_of_data = name != key
        rule = (_data_rules() if is_of_data else _schema()["properties"])[name]
        described.append(
            {
                "key": key,
                "label": KNOBS[key].label,
                "help": rule["description"].replace("`", ""),
                "value": as_typed(getattr(source if is_of_data else config, name)),
                "choices": rule.get("enum"),
                "stops": [as_typed(stop) for stop in KNOBS[key].stops],
            }
        )
    return described


def builtin_names() -> list[str]:
    return list(_data_rules()["name"]["anyOf"][0]["enum"])


def _data_rules() -> Any:
    return _schema()["$defs"]["DataSpec"]["properties"]


@functools.cache
def _schema() -> dict[str, Any]:
    return Config.model_json_schema(mode="serialization")
