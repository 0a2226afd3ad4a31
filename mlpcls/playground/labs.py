"""The labs of docs/labs.md that can be seen on a plane, each with its settings and its task."""

import functools
from typing import Any, NamedTuple

from mlpcls.config.loading import Request
from mlpcls.config.schema import Config
from mlpcls.errors import InputError
from mlpcls.playground.settings import (
    CONFIG_KEYS,
    Changes,
    Settings,
    apply_changes,
    drawings_in,
    settings_of,
)
from mlpcls.playground.setup import Setup, build_setup
from mlpcls.playground.sources import read_start

OPTIMIZER_KEYS = ("optimizer", "lr", "momentum", "beta2")


class Lab(NamedTuple):
    command: str  # a shipped config, and its `--set` arguments
    task: str
    # The keys that the task asks to change, or that can't make it false. Any other change hides it.
    free_keys: tuple[str, ...] = ()
    keeps_rate: bool = False  # whether the learning rate stays when the optimizer changes


LABS = {
    "Logistic regression": Lab(
        "moons-linear",
        "No line separates the moons. Add a hidden layer, and see how few units are enough.",
        ("hidden_size", "activation", "init", "epochs", "seed", *OPTIMIZER_KEYS),
    ),
    "A linear boundary": Lab(
        "moons-lab",
        "This network has a hidden layer, yet it does no better than a line. "
        "Look at its units: why?",
    ),
    "Width and learning rate": Lab(
        "moons-lab hidden_size=100",
        "At a rate of 0.2, a hundred sigmoids stall as seven do. "
        "Try rates of 1 and 5, and then five units.",
        ("lr", "hidden_size"),
    ),
    "Large initial weights": Lab(
        "moons-scratch",
        "From normal initial weights, the sigmoids of the lab above bend by the end. "
        "Why? Compare init torch.",
        ("init",),
    ),
    "Zero initialisation": Lab(
        "moons bias_init=0.1 init=zeros",
        "Units that start equal stay equal. Compare their heat maps.",
        ("epochs", "seed", *OPTIMIZER_KEYS),
    ),
    "Vanishing gradients": Lab(
        "moons-deep activation=sigmoid",
        "The sigmoid's slope is at most 1/4, and the chain rule multiplies by it in every layer.",
        ("hidden_size", "epochs", "seed", *OPTIMIZER_KEYS),
    ),
    "Dead ReLUs": Lab(
        "moons activation=relu bias_init=-3",
        "A ReLU that is never positive has no gradient, so it can't recover. "
        "Its heat map stays white.",
        ("epochs", "seed", *OPTIMIZER_KEYS),
    ),
    "Overfitting": Lab(
        "moons-noisy",
        "With 60 noisy points to train on, the two loss curves separate. "
        "Slide back to the best epoch.",
    ),
    "Three classes": Lab(
        "blobs",
        "Which two columns separate the classes best?",
        ("hidden_size", "activation", "epochs", "seed", *OPTIMIZER_KEYS),
    ),
    "Exploding gradients": Lab(
        "moons-deep init=normal",
        "From normal initial weights, each layer amplifies the signal. "
        "Which helps more: a smaller rate, or init he?",
        ("lr", "init"),
    ),
    "Comparing optimizers": Lab(
        "spirals optimizer=sgd",
        "SGD is slow at a rate of 0.01. Choose RMSprop, then Adam. Is one rate fair to all?",
        OPTIMIZER_KEYS,
        keeps_rate=True,
    ),
    "Gradient clipping": Lab(
        "moons-deep init=normal clip=1",
        "The gradients that exploded are now scaled down to a norm of 1. How high can the rate go?",
        ("lr",),
    ),
    "Batch normalisation": Lab(
        "moons-deep activation=sigmoid norm=batch",
        "With each unit's input normalised, the sigmoids whose gradients vanished now learn. "
        "Compare the layers' heat maps in the two labs.",
        ("seed",),
    ),
}


def apply_changes_with_labs(settings: Settings, changes: Changes) -> Settings:
    """Apply the changes. Choosing a lab first replaces all settings but the drawings."""
    title = changes.get("lab")
    if title and "dataset" not in changes:
        settings = settings_of(_lab_config(title)) | drawings_in(settings)
    lab = LABS.get(settings.get("lab", ""))
    if lab and lab.keeps_rate:
        changes = {"lr": settings.get("lr"), **changes}
    return apply_changes(settings, changes)


def current_task(setup: Setup) -> str | None:
    """Return the chosen lab's task, as long as only its free keys differ from the lab's."""
    title = setup.settings.get("lab", "")
    if title not in LABS:
        return None
    lab = LABS[title]
    values = _effective_values(setup)
    for key, lab_value in _lab_values(title).items():
        if key not in lab.free_keys and values[key] != lab_value:
            return None
    return lab.task


@functools.cache
def _lab_config(title: str) -> Config:
    if title not in LABS:
        raise InputError("There is no such lab.")
    name, *overrides = LABS[title].command.split()
    return Request(name, sets=overrides, is_shipped=True).config()


@functools.cache
def _lab_values(title: str) -> dict[str, Any]:
    config = _lab_config(title)
    return _effective_values(build_setup(settings_of(config), read_start(config)))


def _effective_values(setup: Setup) -> dict[str, Any]:
    """Return what a setup trains with, so that a typed value equals the same one by default."""
    values = setup.config.model_dump(include=CONFIG_KEYS)
    values["dataset"] = setup.source and setup.source.spec.model_dump(exclude={"split"})
    values["split"] = setup.points.split_sizes
    return values
