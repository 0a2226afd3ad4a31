"""Recognises LIBSVM's sparse format, which would otherwise pass for a table split by spaces."""

import re
from pathlib import Path

from mlpcls.errors import InputError

N_EXAMINED_CHARACTERS = 20_000
N_EXAMINED_LINES = 20
# A label, then pairs such as 3:0.5, which are no times of day.
LINE = re.compile(
    r"^[-+\d.,e]+( +qid:\d+)?( +\d+:[-+\d.eE]+)* +(?!\d\d?:\d\d\s)\d+:[-+\d.eE]+ *(#.*)?$",
    re.MULTILINE,
)


def refuse_if_libsvm(head: str, path: Path) -> None:
    """Raise, with advice, if `head` is the start of a file in LIBSVM's format."""
    top_lines = head[:N_EXAMINED_CHARACTERS].split("\n")[:N_EXAMINED_LINES]
    with_pairs = [line for line in top_lines if ":" in line and not line.startswith("#")]
    n_matching = sum(bool(LINE.match(line + "\n")) for line in with_pairs)
    if n_matching > len(with_pairs) / 2:
        raise InputError(
            f"{path}: this is in LIBSVM's sparse format, which mlpcls doesn't read. "
            "Load it with sklearn.datasets.load_svmlight_file, and save it as CSV."
        )
