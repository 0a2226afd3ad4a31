"""Collects the examples of PyTorch's data sets and loaders, and reads a pair `(X, y)`.

PyTorch is imported only once one of its objects has been given.
"""

from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any

import numpy as np

from mlpcls import limits
from mlpcls.data.reading.array_files import INPUTS_KEY, LABELS_KEY, key_of
from mlpcls.data.reading.arrays import as_array, as_frame, unequal_shapes_error
from mlpcls.data.reading.listing import LABEL
from mlpcls.errors import InputError
from mlpcls.memory import require_memory
from mlpcls.messages import brief
from mlpcls.progress import progress

N_COPIES = 2  # that are made of the collected examples: one array of them, and a frame

Batch = list[np.ndarray]  # the inputs and any labels, each with a row for each example


def labelled_frame(source: Any) -> Any:
    """Return `(X, y)`, a Dataset or a DataLoader as a frame with labels. Otherwise return None."""
    pair = examples_of(source) or source
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        return None
    X, y = pair
    if not hasattr(X, "columns"):
        return as_frame(X, y)
    if LABEL in X.columns:
        raise InputError(
            f"X has a column named {LABEL!r}. "
            "Pass one frame with its labels, and name them by target=."
        )
    return {name: X[name] for name in X.columns} | {LABEL: as_array(y).ravel()}


def examples_of(source: Any) -> Batch:
    """Return `X` and any `y` from one pass over a Dataset or a DataLoader, and [] for all else."""
    modules = [base.__module__ for base in type(source).__mro__]
    if not any(module.startswith("torch.utils.data") for module in modules):
        return []
    from torch.utils.data import DataLoader, IterableDataset

    if isinstance(source, DataLoader):
        loader = _without_shuffling(source)
        return _collect(_loader_batches(loader), _length(loader))
    if isinstance(source, IterableDataset):
        return _collect(map(_batch_of_one, source), _length(source))
    if not isinstance(source, Sized):
        raise InputError("The Dataset needs a length. Or collect its examples, and pass (X, y).")
    examples = (source[index] for index in range(len(source)))  # type: ignore[index]
    return _collect(map(_batch_of_one, examples), len(source))


def _without_shuffling(loader: Any) -> Any:
    """Replace one of PyTorch's random samplers by the rows that it draws from, each once.

    Then a seed gives the same split each time, no drawn copy of a test row is trained on, and
    predictions come in the data set's order. Any other loader is returned as it is.
    """
    from torch.utils import data

    sampler = loader.sampler
    has_own_loop = type(loader).__iter__ is not data.DataLoader.__iter__
    if has_own_loop or loader.batch_size is None:
        return loader
    if type(sampler) is data.RandomSampler:
        rows = list(range(len(sampler.data_source)))
    elif type(sampler) is data.SubsetRandomSampler:
        rows = [int(index) for index in sampler.indices]
    elif type(sampler) is data.WeightedRandomSampler:
        rows = np.flatnonzero(as_array(sampler.weights)).tolist()
    else:
        return loader
    return data.DataLoader(
        loader.dataset, loader.batch_size, sampler=rows, collate_fn=loader.collate_fn
    )


def _loader_batches(loader: Any) -> Iterator[Batch]:
    """Yield what a loader yields, as batches even if it makes none itself."""
    from torch.utils.data import BatchSampler

    makes_batches = loader.batch_sampler is not None or isinstance(loader.sampler, BatchSampler)
    try:
        for item in loader:
            X, *labels = batch = _inputs_and_labels(item)
            has_label_per_row = X.ndim > 1 and bool(labels) and labels[0].shape == X.shape[:1]
            if makes_batches or has_label_per_row:
                yield batch
            else:
                yield _batch_of_one(batch)
    except RuntimeError as error:
        if "equal size" not in str(error):  # which PyTorch says of examples that it can't stack
            raise
        raise unequal_shapes_error() from None


def _batch_of_one(example: Any) -> Batch:
    """Return one example as a batch."""
    return [array[np.newaxis] for array in _inputs_and_labels(example)]


def _inputs_and_labels(item: Any) -> list[np.ndarray]:
    """Return the inputs and any labels in an example or a batch: a pair, a dict, or the inputs."""
    if isinstance(item, Mapping):
        parts = _by_usual_keys(item)
    elif isinstance(item, tuple | list):
        parts = list(item)
    else:
        parts = [item]
    if len(parts) not in (1, 2):
        raise InputError(
            f"Each example has {len(parts)} parts. It must be its inputs and at most one label."
        )
    return [as_array(part).copy() for part in parts]  # a loader may use its memory again


def _by_usual_keys(item: Mapping[Any, Any]) -> list[Any]:
    """Return the inputs and any labels in a dict such as {"image": ..., "label": ...}."""
    inputs = [value for key, value in item.items() if INPUTS_KEY.fullmatch(key_of(str(key)))]
    labels = [value for key, value in item.items() if LABELS_KEY.fullmatch(key_of(str(key)))]
    if len(inputs) != 1 or len(labels) > 1:
        raise InputError(
            f"Can't find the inputs and the label among an example's keys: {brief(item)}. "
            "Name them x and y, or yield a pair."
        )
    return inputs + labels


def _length(source: Any) -> int:
    """Return how many items a data set or a loader says that it yields, or 0 for a stream."""
    try:
        return len(source)
    except TypeError:
        return 0


def _collect(batches: Iterable[Batch], n_batches: int) -> Batch:
    """Join the batches into one. A stream may never end, so its size is checked as it grows."""
    collected = []
    n_rows = 0
    n_bytes = 0
    next_check = 0
    with progress(n_batches) as advance:
        for batch in batches:
            collected.append(batch)
            n_rows += len(batch[0])
            n_bytes += batch[0].nbytes
            limits.require_at_most(n_rows, limits.ROWS, "Examples in a Dataset")
            if n_bytes >= next_check:
                expected_bytes = max(n_bytes, n_batches * n_bytes // len(collected))
                require_memory((1 + N_COPIES) * expected_bytes - n_bytes, "The Dataset")
                next_check = 2 * n_bytes
            advance(len(collected), lambda: "reading the Dataset")
    if not collected:
        raise InputError("The Dataset or DataLoader yields no examples.")
    try:
        return [np.concatenate(parts) for parts in zip(*collected, strict=True)]
    except ValueError:
        raise unequal_shapes_error() from None
