"""Train, explain and ship an MLP classifier from a YAML file or a table."""

import importlib
from typing import TYPE_CHECKING

from mlpcls.errors import InputError, TrainingError

if TYPE_CHECKING:
    from mlpcls.api import Run, load, train
    from mlpcls.estimator import MLPClassifier
    from mlpcls.model.by_hand.module import ByHand
    from mlpcls.teaching.gradient_check import check_gradients
    from mlpcls.training.runner import Runner

__version__ = "0.5.0"
__all__ = [
    "ByHand",
    "InputError",
    "MLPClassifier",
    "Run",
    "Runner",
    "TrainingError",
    "check_gradients",
    "load",
    "train",
]
_HOMES = {
    "train": "api",
    "load": "api",
    "Run": "api",
    "Runner": "training.runner",
    "MLPClassifier": "estimator",
    "ByHand": "model.by_hand.module",
    "check_gradients": "teaching.gradient_check",
}


def __getattr__(name: str) -> object:
    """Each of these brings in large libraries, so it is imported only when it is asked for."""
    if name not in _HOMES:
        raise AttributeError(f"module 'mlpcls' has no attribute {name!r}")
    return getattr(importlib.import_module(f"mlpcls.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    """So that a notebook completes those names too."""
    return sorted({*globals(), *__all__})
