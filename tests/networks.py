"""Networks of every shape, and encoded rows to feed them."""

import numpy as np
from hypothesis import strategies as st

from mlpcls.data.text import TextSize
from mlpcls.model.architecture import Architecture
from mlpcls.model.numpy_forward import ACTIVATIONS

shapes = st.builds(
    Architecture,
    n_numbers=st.integers(1, 9),
    levels=st.lists(st.sampled_from([1, 2, 5, 32, 33, 70]), max_size=3).map(tuple),
    hidden=st.lists(st.integers(1, 40), max_size=3).map(tuple),
    n_outputs=st.sampled_from([1, 2, 3, 11]),
    activation=st.sampled_from(list(ACTIVATIONS)),
    bias=st.booleans(),
    n_waves=st.sampled_from([0, 1, 7]),
    input_scale=st.booleans(),
    n_steps=st.sampled_from([0, 0, 3]),
    texts=st.sampled_from([(), (), (TextSize(1, 1, False),), (TextSize(30, 6, False), TextSize(9, 4, False))]),
)


def rows_for(shape, n):
    rng = np.random.default_rng(0)
    columns = [rng.normal(size=(n, shape.n_numbers)), *(rng.integers(-1, k, n) for k in shape.levels)]
    for text in shape.texts:
        ids = rng.permuted(np.tile(np.arange(text.n_tokens), (n, 1)), axis=1)[:, : text.run_length]
        n_found = rng.integers(text.run_length + 1, size=(n, 1))
        columns.append(np.where(np.arange(text.run_length) < n_found, ids, -1))
    inputs = np.column_stack(columns)
    return inputs.astype(np.float32), rng.integers(max(2, shape.n_outputs), size=n).astype(np.int32)
