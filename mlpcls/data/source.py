"""Loads the data that a config's `dataset` names: a built-in data set, or a file."""

import functools
from collections.abc import Callable
from concurrent.futures import Executor

from mlpcls.config.schema import DataSpec
from mlpcls.data.builtin import GENERATORS, load_builtin
from mlpcls.data.dataset import Data


def start_loading(spec: DataSpec, background: Executor) -> Callable[[], Data]:
    """A file is read at once, so that its errors show early. scikit-learn's sets load in the background."""
    if spec.name in GENERATORS:
        return functools.partial(load_builtin, spec)
    if spec.path is None:
        return background.submit(load_builtin, spec).result
    from mlpcls.data.load import load_file

    return [load_file(spec)].pop  # no reference to a large table stays here once it is returned
