"""Networks of every architecture, encoded rows to feed them, and each engine to train them."""

import dataclasses
import itertools

import numpy as np
from hypothesis import strategies as st

from mlpcls.config.schema import Config
from mlpcls.data.text import TextSize
from mlpcls.engines.batched.engine import BatchedEngine
from mlpcls.engines.compiled.engine import CompiledEngine
from mlpcls.engines.layout import Layout
from mlpcls.engines.numpy_forward import ACTIVATIONS
from mlpcls.engines.trainer import EngineTrainer
from mlpcls.ensemble.members import initial_state
from mlpcls.model.architecture import FROZEN, Architecture
from mlpcls.training.job import Job, Member
from mlpcls.training.member_runner import RunnerTrainer


def with_vector(n_numbers, n_vector_entries, **sizes):
    return Architecture(n_numbers + n_vector_entries, n_vector_entries=n_vector_entries, **sizes)


architectures = st.builds(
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
    n_bins=st.sampled_from([0, 0, 3]),
    texts=st.sampled_from(
        [(), (), (TextSize(1, 1, False),), (TextSize(30, 6, False), TextSize(9, 4, False))]
    ),
)


def rows_for(architecture, n):
    rng = np.random.default_rng(0)
    columns = [
        rng.normal(size=(n, architecture.n_numbers)),
        *(rng.integers(-1, k, n) for k in architecture.levels),
    ]
    for text in architecture.texts:
        ids = rng.permuted(np.tile(np.arange(text.n_tokens), (n, 1)), axis=1)[:, : text.run_length]
        n_found = rng.integers(text.run_length + 1, size=(n, 1))
        columns.append(np.where(np.arange(text.run_length) < n_found, ids, -1))
    inputs = np.column_stack(columns)
    return inputs.astype(np.float32), rng.integers(max(2, architecture.n_outputs), size=n).astype(
        np.int32
    )


N_DEV = 11
ENGINES = ["plain", "batched", "compiled"]


def make_job(
    architecture,
    sizes=(50,),
    seeds=None,
    class_weights=None,
    row_weights=None,
    n_threads=1,
    **settings,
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
    weights = np.ones(max(2, architecture.n_outputs)) if class_weights is None else class_weights
    inputs, labels = rows_for(architecture, N_DEV + max(2_000, *sizes))
    row_weights = np.resize(1.0 if row_weights is None else row_weights, len(labels))
    architecture = dataclasses.replace(architecture, dropout=config.dropout)
    return Job(config, architecture, members, inputs, labels, row_weights, weights, n_threads)


def start_of(job):
    """The initial state, with bins and token weights that are not all 0."""
    state = initial_state(job)
    for checkpoint in state.checkpoints:
        for name in checkpoint.weights.keys() & FROZEN:
            values = checkpoint.weights[name]
            values.flat = np.linspace(-1, 2, values.size).clip(min=0)
    return state


def random_weights(architecture, seed=0, dtype=np.float64):
    layout = Layout(architecture)
    return layout.unflatten(np.random.default_rng(seed).normal(0, 0.3, layout.size).astype(dtype))


def make_trainer(engine, job, state):
    if engine == "plain":
        return RunnerTrainer(job, state.logs, state.checkpoints)
    engine_class = {"batched": BatchedEngine, "compiled": CompiledEngine}[engine]
    return EngineTrainer(engine_class, job, state.logs, state.checkpoints)


def run(engine, job, state=None):
    """The state after training to the job's last epoch."""
    state = state or start_of(job)
    for log in state.logs:
        log.last_epoch = job.config.epochs
    trainer = make_trainer(engine, job, state)
    checkpoints = []

    def keep_the_last(dev_logits):  # since a Runner ends by going back to its best weights
        if not any(log.is_running(job.config.patience) for log in state.logs):
            checkpoints.extend(trainer.checkpoint(index) for index in range(len(job.members)))

    with np.errstate(all="ignore"):
        trainer.train(keep_the_last)
    return dataclasses.replace(state, checkpoints=checkpoints)


def as_vector(weights):
    return np.concatenate([values.ravel() for _, values in sorted(weights.items())])


def last_weights(state):
    """`[members, parameters]`."""
    return np.stack([as_vector(checkpoint.weights) for checkpoint in state.checkpoints])


def best_weights(state):
    return np.stack([as_vector(checkpoint.best_weights) for checkpoint in state.checkpoints])


def moment(state, name="momentum_buffer", member=0):
    """One of the optimizer's running averages, for each trained parameter."""
    states = state.checkpoints[member].optimizer_state
    return {parameter: averages[name] for parameter, averages in states.items()}


def trained(engine, architecture, sizes=(50,), **settings):
    return run(engine, make_job(architecture, sizes, **settings))
