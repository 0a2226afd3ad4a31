"""The labs of docs/labs.md that can be seen on a plane, each with its settings and its task."""

import functools
from typing import NamedTuple

from mlpcls.config.loading import Request
from mlpcls.errors import InputError
from mlpcls.playground.settings import Settings, settings_of


class Lab(NamedTuple):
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
        "This network has a hidden layer, yet it does no better than a line. "
        "Look at its units: why?",
        "activation optimizer lr momentum hidden_size init",
    ),
    "Width and learning rate": Lab(
        "moons-lab hidden_size=100",
        "At a rate of 0.2, a hundred sigmoids stall as seven do. "
        "Try rates of 1 and 5, and then five units.",
        "activation optimizer momentum init",
    ),
    "Large initial weights": Lab(
        "moons-scratch",
        "From normal initial weights, the sigmoids of the lab above bend by the end. "
        "Why? Compare init torch.",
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
        "A ReLU that is never positive has no gradient, so it can't recover. "
        "Its heat map stays white.",
        "activation bias_init",
    ),
    "Overfitting": Lab(
        "moons-noisy",
        "With 60 noisy points to train on, the two loss curves separate. "
        "Slide back to the best epoch.",
        "dataset.noise dataset.n_samples weight_decay",
    ),
    "Three classes": Lab("blobs", "Which two columns separate the classes best?"),
    "Exploding gradients": Lab(
        "moons-deep init=normal",
        "From normal initial weights, each layer amplifies the signal. "
        "Which helps more: a smaller rate, or init he?",
        "activation hidden_size",
    ),
    "Comparing optimizers": Lab(
        "spirals optimizer=sgd",
        "SGD is slow at a rate of 0.01. Choose RMSprop, then Adam. Is one rate fair to all?",
    ),
}


@functools.cache
def lab_settings(title: str) -> Settings:
    """Return the settings that a lab starts with."""
    if title not in LABS:
        raise InputError("There is no such lab.")
    name, *overrides = LABS[title].command.split()
    return settings_of(Request(name, sets=overrides, is_shipped=True).config())


def current_task(settings: Settings) -> str | None:
    """Return the chosen lab's task, as long as the settings leave it true."""
    title = settings.get("lab", "")
    if title not in LABS:
        return None
    for key in LABS[title].premise.split():
        if settings.get(key) != lab_settings(title).get(key):
            return None
    return LABS[title].task
