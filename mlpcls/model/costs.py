"""A number for each class, as `costs` and `class_weight` give them."""

from collections.abc import Mapping, Sequence

import numpy as np

from mlpcls.data.reading import spelling
from mlpcls.errors import InputError, brief, suggest


def per_class(
    setting: str | Mapping[str, float] | None, classes: Sequence[str], sizes: np.ndarray | None, key: str
) -> np.ndarray:
    """`sizes` are training's rows of each class. Under `balanced` the largest class gets 1, as does any left out."""
    if isinstance(setting, str):
        if sizes is None:
            raise InputError(f"{key}: this model doesn't know its classes' sizes. Give a number for each class.")
        return sizes.max() / np.maximum(sizes, 1)
    values = np.ones(len(classes))
    match = spelling.Matcher({name: index for index, name in enumerate(classes)})
    for label, value in (setting or {}).items():
        if (index := match(label)) is None:
            raise InputError(f"{key}: no class {label!r}.{suggest(label, classes)} The classes are {brief(classes)}.")
        values[index] = value
    return values
