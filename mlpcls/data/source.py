"""The Data that a config's `dataset` names."""

from collections.abc import Callable
from concurrent.futures import Executor

from mlpcls.config.schema import DataSpec
from mlpcls.data.builtin import load_builtin
from mlpcls.data.dataset import Data


def start_loading(spec: DataSpec, background: Executor) -> Callable[[], Data]:
    """A file is read at once, so that its faults show early. A built-in loads in the background."""
    if spec.path is None:
        return background.submit(load_builtin, spec).result
    from mlpcls.data.load import load_file

    data = load_file(spec)
    return lambda: data
