"""The Data that a config's `dataset` names."""

from collections.abc import Callable
from concurrent.futures import Executor

from mlpcls.config.schema import Dataset
from mlpcls.data.builtin import load_builtin
from mlpcls.data.dataset import Data


def start_loading(spec: Dataset, helper: Executor) -> Callable[[], Data]:
    """A file is read at once, so that its faults show early. A built-in loads in the helper until it is asked for."""
    if spec.path is None:
        return helper.submit(load_builtin, spec).result
    from mlpcls.data.load import load_file

    data = load_file(spec)
    return lambda: data
