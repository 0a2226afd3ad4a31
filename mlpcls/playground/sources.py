"""Reads the data sets that the playground offers, and finds the columns that can be its axes."""

import functools
from dataclasses import replace

from mlpcls import limits
from mlpcls.config.schema import DataSpec
from mlpcls.data.builtin import load_builtin
from mlpcls.data.dataset import Data
from mlpcls.data.encoding import fit_encoder
from mlpcls.data.splits import TRAIN
from mlpcls.errors import InputError
from mlpcls.playground.imports import import_lock
from mlpcls.report.plots.grid import MAX_NAMED

MAX_ROWS = 100_000


def read(spec: DataSpec) -> Data:
    """Generate the built-in data set, or read the file, that the spec names."""
    limits.require_at_most(spec.n_samples or 0, MAX_ROWS, "Points in the playground")
    if spec.path is None:
        with import_lock:
            return load_builtin(spec)
    from mlpcls.data.load import load_file

    return load_file(spec)


load = functools.lru_cache(maxsize=8)(read)


@functools.lru_cache(maxsize=8)
def numeric_columns(spec: DataSpec) -> list[str]:
    """Return the numeric columns that training would keep, so no identifier and no constant."""
    data = load(spec)
    limits.require_at_most(len(data.labels), MAX_ROWS, "Points in the playground")
    limits.require_at_most(len(data.classes), MAX_NAMED, "Classes in the playground")
    names = [name for name in data.columns if data.formats[name].kind == "number"]
    if len(names) > 1:
        numbers = replace(data, columns={name: data.columns[name] for name in names})
        encoder = fit_encoder(numbers, data.rows_of(TRAIN), scaling="none", spellings="keep")
        names = [number.name for number in encoder.numbers]
    if len(names) < 2:
        found = f"only {names[0]!r}" if names else "none"
        raise InputError(f"The playground draws two numeric columns, and the data has {found}.")
    return names
