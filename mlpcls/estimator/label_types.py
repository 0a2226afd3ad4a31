"""Labels in Python's types. A model file holds its classes as text, with a letter for their type."""

import re
from collections.abc import Sequence

import numpy as np

# Otherwise that letter is NumPy's kind. The command line knows no type, and writes "U".
GIVEN_AS_TEXT = "O"
WHOLE_NUMBER = re.compile(r"([-+]?(?:0|[1-9][0-9]{0,17}))(?:\.0+)?")  # 007 is a code, and no number


def type_of(classes: np.ndarray) -> str:
    kind = np.array(classes.tolist()).dtype.kind
    return kind if kind in "iufb" else GIVEN_AS_TEXT


def in_their_type(classes: Sequence[str], label_type: str) -> np.ndarray:
    if label_type in ("i", "u"):
        return np.array([int(text) for text in classes])
    if label_type == "f":
        return np.array([float(text) for text in classes])
    if label_type == "b":
        return np.array([text.lower() == "true" for text in classes])
    numbers = [int(match[1]) for text in classes if (match := WHOLE_NUMBER.fullmatch(text))]
    are_whole_numbers = label_type != GIVEN_AS_TEXT and len(set(numbers)) == len(classes)
    return np.array(numbers if are_whole_numbers else classes)
