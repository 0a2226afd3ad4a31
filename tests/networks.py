"""Networks of every shape, encoded rows to feed them, and each engine to train them."""

import itertools

import numpy as np
import torch
from hypothesis import strategies as st
from mlpcls.engines.epochs import engine_epochs, plain_epochs

from mlpcls.config.schema import Config
from mlpcls.data.text import TextSize
from mlpcls.engines.batched import BatchedEngine
from mlpcls.engines.compiled.engine import CompiledEngine
from mlpcls.engines.numpy_forward import ACTIVATIONS
from mlpcls.ensemble.state import initial_state
from mlpcls.model.architecture import Architecture
from mlpcls.training.job import Job, Member


def with_vector(n_numbers, n_vector_entries, **sizes):
    return Architecture(n_numbers + n_vector_entries, n_vector_entries=n_vector_entries, **sizes)


shapes = st.builds(
    with_vector,
    n_vector_entries=st.sampled_from([0, 5]),
    n_numbers=st.integers(1, 9),
    levels=st.lists(st.sampled_from([1, 2, 5, 32, 33, 70]), max_size=3).map(tuple),
    hidden=st.lists(st.integers(1, 40), max_size=3).map(tuple),
    n_outputs=st.sampled_from([1, 2, 3, 11]),
    activation=st.sampled_from(list(ACTIVATIONS)),
    bias=st.booleans(),
    n_frequencies=st.sampled_from([0, 1, 7]),
    input_scale=st.booleans(),
    n_steps=st.sampled_from([0, 0, 3]),
    texts=st.sampled_from(
        [(), (), (TextSize(1, 1, False),), (TextSize(30, 6, False), TextSize(9, 4, False))]
    ),
)


def rows_for(shape, n):
    rng = np.random.default_rng(0)
    columns = [
        rng.normal(size=(n, shape.n_numbers)),
        *(rng.integers(-1, k, n) for k in shape.levels),
    ]
    for text in shape.texts:
        ids = rng.permuted(np.tile(np.arange(text.n_tokens), (n, 1)), axis=1)[:, : text.run_length]
        n_found = rng.integers(text.run_length + 1, size=(n, 1))
        columns.append(np.where(np.arange(text.run_length) < n_found, ids, -1))
    inputs = np.column_stack(columns)
    return inputs.astype(np.float32), rng.integers(max(2, shape.n_outputs), size=n).astype(np.int32)


N_DEV = 11
ENGINES = ["plain", "batched", "compiled"]


def make_job(
    shape, sizes=(50,), seeds=None, class_weights=None, row_weights=None, n_threads=1, **settings
):
    config = Config(**{"dataset": "moons", "device": "cpu", "epochs": 3, "lr": 0.05} | settings)
    if config.batch_size == "auto":
        config = config.model_copy(update={"batch_size": "full"})
    members = [
        Member(
            np.arange(N_DEV, N_DEV + n), np.arange(N_DEV), (seed, 0), config.lr * (1 + seed / 10)
        )
        for n, seed in zip(sizes, seeds or itertools.count(), strict=False)
    ]
    weights = np.ones(max(2, shape.n_outputs)) if class_weights is None else class_weights
    inputs, labels = rows_for(shape, N_DEV + max(2_000, *sizes))
    row_weights = np.resize(1.0 if row_weights is None else row_weights, len(labels))
    return Job(config, shape, members, inputs, labels, row_weights, weights, n_threads)


def start_of(job):
    """With bins and token weights that are not all 0."""
    state = initial_state(job)
    for name, span in job.architecture.spans().items():
        if name not in job.architecture.trained():
            state.weights[:, span] = (
                torch.linspace(-1, 2, span.stop - span.start).clamp(min=0).to(job.config.device)
            )
    return state


def run(engine, job, state=None):
    state = state or start_of(job)
    make_engine = {"batched": BatchedEngine, "compiled": CompiledEngine}.get(engine)
    for _ in engine_epochs(job, state, make_engine) if make_engine else plain_epochs(job, state):
        pass
    return state


def trained(engine, shape, sizes=(50,), **settings):
    return run(engine, make_job(shape, sizes, **settings))
