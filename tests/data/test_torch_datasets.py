"""A DataLoader gives what it yields, and tensors are read wherever they are."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils import data

from mlpcls import limits
from mlpcls.data.reading.frames import frame_table
from mlpcls.data.reading.torch_datasets import examples_of
from mlpcls.errors import InputError

X = torch.arange(30.0).reshape(10, 3)
Y = torch.arange(10) % 2
DATASET = data.TensorDataset(X, Y)


class Stream(data.IterableDataset):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return iter(self.items)


def loader(**options):
    return data.DataLoader(DATASET, **options)


@pytest.mark.parametrize(
    ("source", "rows"),
    [
        (loader(batch_size=2, sampler=[7, 1, 4]), [7, 1, 4]),
        (loader(batch_sampler=[[0, 1], [8]]), [0, 1, 8]),
        (loader(batch_size=None, sampler=[2, 3]), [2, 3]),
        (loader(batch_size=None, sampler=data.BatchSampler([2, 3, 5], 2, False)), [2, 3, 5]),
        (loader(batch_size=4, drop_last=True), range(8)),
        (loader(batch_size=4, shuffle=True), range(10)),
        (loader(sampler=data.RandomSampler(range(6))), range(6)),
        (loader(sampler=data.SubsetRandomSampler(torch.tensor([5, 2]))), [5, 2]),
        (loader(sampler=data.WeightedRandomSampler([9, 0, 1] + [0] * 7, 50)), [0, 2]),
        (data.Subset(DATASET, [9, 0]), [9, 0]),
        (Stream(list(DATASET)), range(10)),
        (data.DataLoader(Stream(list(DATASET)), batch_size=3), range(10)),
        (data.DataLoader(Stream([(X[:4], Y[:4])]), batch_size=None), range(4)),
        (data.DataLoader([{"image": x, "label": y, "id": 1} for x, y in DATASET], 4), range(10)),
    ],
)
def test_the_rows_are_those_that_a_source_yields(source, rows):
    inputs, labels = examples_of(source)
    np.testing.assert_array_equal(inputs, X[list(rows)])
    np.testing.assert_array_equal(labels, Y[list(rows)])


@pytest.mark.parametrize("shuffle", [False, True])
def test_collate_fn_is_applied(shuffle):
    def collate(examples):
        inputs, labels = data.default_collate(examples)
        return inputs / 2, ["ab"[label] for label in labels]

    inputs, labels = examples_of(loader(batch_size=4, collate_fn=collate, shuffle=shuffle))
    np.testing.assert_array_equal(inputs, X / 2)
    assert labels.tolist() == ["a", "b"] * 5


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (loader(sampler=[]), "yields no examples"),
        (data.TensorDataset(X, X, Y), "3 parts"),
        (data.DataLoader([(X[0], 0), (X[1, :2], 1)], 2), "one shape"),
        (data.DataLoader([(X[0], 0), (X[1, :2], 1)], 1), "one shape"),
        (Stream([{"a": X[0], "b": 1}]), "keys: a, b"),
        (Stream(iter(lambda: DATASET[0], None)), "past the limit"),
    ],
)
def test_a_faulty_source_is_refused(source, message, monkeypatch):
    monkeypatch.setattr(limits, "ROWS", 100)
    with pytest.raises(InputError, match=message):
        examples_of(source)


def assert_cells_are_read(tensor):
    frame = pd.DataFrame(index=range(10))
    cells = {"v": list(tensor), "n": list(tensor[:, 0]), "l": [list(row) for row in tensor]}
    for name, values in cells.items():
        column = np.empty(10, object)
        for row, value in enumerate(values):
            column[row] = value
        frame[name] = column
    chunk = next(frame_table(frame).chunks)
    assert chunk["v"].to_list() == chunk["l"].to_list() == X.tolist()
    assert chunk["n"].to_list() == X[:, 0].tolist()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_tensors_in_cells_may_require_grad(dtype):
    assert_cells_are_read(X.to(dtype, copy=True).requires_grad_())


def test_tensors_in_cells_may_be_on_a_gpu(cuda):
    assert_cells_are_read(X.to(cuda))
