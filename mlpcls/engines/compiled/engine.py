"""The compiled engine: hands a job's arrays to the compiled kernel, and runs it on threads."""

import contextlib
import functools
import math
import threading
import time
from collections.abc import Iterator
from concurrent import futures
from typing import ClassVar

import numpy as np

from mlpcls.background import POLL_SECONDS
from mlpcls.config.support import ANY_VALUE, SupportedSettings
from mlpcls.cores import thread_pool
from mlpcls.engines.compiled import jit, kernel, sharing
from mlpcls.engines.compiled.derivatives import ACTIVATIONS
from mlpcls.engines.compiled.matmul import MIN_BLOCK_WIDTH
from mlpcls.engines.compiled.network import aligned_floats, make_network, make_scratch
from mlpcls.engines.compiled.optimizers import OPTIMIZERS, Optimizer
from mlpcls.engines.layout import Layout
from mlpcls.engines.trainer import EpochPlan, padded
from mlpcls.training.job import Job
from mlpcls.training.update_settings import EPSILON

MAX_MICRO_BATCH_SIZE = 256  # so that its activations stay in the cache

# Each shard costs a pass over the parameters and a handover between threads, so it needs enough
# rows and enough work.
MAX_SHARDS = 8
MIN_SHARD_ROWS = 128
MIN_ROWS_FOR_TWO_SHARDS = 64  # a second shard pays sooner, since it can double the speed
MIN_SHARD_FLOPS = 4e6

MAX_UNINTERRUPTIBLE_SECONDS = 0.2  # compiled code can't hear Ctrl-C
TOTALS_ROW_SIZE = 32  # two values, and padding that keeps threads off each other's cache lines

_compiling = threading.Lock()


def ensure_compiled() -> jit.Loaded:
    """Load the kernel from its cache, or compile it."""
    with _compiling:
        return _loaded_kernel()


@functools.cache
def _loaded_kernel() -> jit.Loaded:
    return jit.load(kernel.train_epoch)


class CompiledEngine:
    """Trains a job's members on the CPU. `engines.trainer.Engine` describes the methods."""

    # The keys that it implements, each with its values.
    SETTINGS: ClassVar[SupportedSettings] = {
        "hidden_size": ANY_VALUE,
        "activation": ACTIVATIONS,
        "bias": ANY_VALUE,
        "dropout": ANY_VALUE,
        "embedding": ANY_VALUE,
        "steps": ANY_VALUE,
        "input_scale": ANY_VALUE,
        "loss": ANY_VALUE,
        "label_smoothing": ANY_VALUE,
        "optimizer": OPTIMIZERS,
        "momentum": ANY_VALUE,
        "beta2": ANY_VALUE,
        "weight_decay": ANY_VALUE,
        "l1": ANY_VALUE,
        "layer_rates": ANY_VALUE,
    }

    def __init__(self, job: Job, weights: np.ndarray, moments: np.ndarray) -> None:
        self.n_threads = job.n_threads
        self.n_shards = _n_shards(job)
        self.task = _make_task(job, weights, moments, self.n_shards)
        self.epochs_are_short = False

        n_rows = max(self.task.micro_batch_size, kernel.DEV_BATCH_SIZE)
        n_workers = min(job.n_threads, len(job.members) * self.n_shards)
        self.workers = []
        for _ in range(n_workers):
            shards = aligned_floats(self.n_shards, job.architecture.n_parameters)
            self.workers.append(kernel.Worker(shards, make_scratch(job.architecture, n_rows)))

    @staticmethod
    def from_numpy(values: np.ndarray, device: str) -> np.ndarray:
        aligned = aligned_floats(*values.shape)
        aligned[...] = values
        return aligned

    @staticmethod
    def to_numpy(values: np.ndarray) -> np.ndarray:
        return values

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        ensure_compiled()
        self.task.stop[0] = 0
        with thread_pool(self.n_threads) as self.pool:
            try:
                yield
            finally:
                self.task.stop[0] = 1  # or the pool would wait for the rest of an interrupted epoch

    def run_epoch(self, plan: EpochPlan) -> tuple[np.ndarray, np.ndarray]:
        schedule = kernel.Schedule(
            rows=_typed(plan.rows, np.int32),
            rates=_typed(plan.rates, np.float32),
            first_step=_typed(plan.first_step, np.int64),
            dropout_keys=_typed(plan.dropout_keys, np.int64),
        )
        self.task.totals.fill(0)
        started = time.perf_counter()
        self._train(schedule, plan.running.tolist())
        self.epochs_are_short = time.perf_counter() - started < MAX_UNINTERRUPTIBLE_SECONDS

        by_shard = self.task.totals.reshape(-1, self.n_shards, TOTALS_ROW_SIZE)
        totals = by_shard[..., :2].sum(axis=1)  # [members, 2]
        return totals, self.task.dev_logits

    def _train(self, schedule: kernel.Schedule, members: list[int]) -> None:
        """Train these members for one epoch, on as many threads as there is work for."""
        queue = sharing.make_queue(members, self.n_threads, max_group_size=self.n_shards)
        workers = self.workers[: len(queue.assignments)]
        work = functools.partial(_loaded_kernel().entry_point, self.task, schedule, queue)
        if self.epochs_are_short:  # then this thread joins in, since it will soon be back
            pending = {self.pool.submit(work, worker) for worker in workers[1:]}
            work(workers[0])
        else:
            pending = {self.pool.submit(work, worker) for worker in workers}

        # Once all members are trained, threads that are late will find nothing left to claim. So
        # they needn't be waited for.
        while queue.n_trained[0] < len(members):
            done, pending = futures.wait(pending, POLL_SECONDS, futures.FIRST_COMPLETED)
            for future in done:
                future.result()  # raises what the thread raised
        for future in pending:
            future.cancel()


def _n_shards(job: Job) -> int:
    """Return the number of shards in a batch: a power of two, so that threads share them evenly."""
    if job.batch_size < MIN_ROWS_FOR_TWO_SHARDS:
        return 1
    limit_by_rows = max(2, job.batch_size // MIN_SHARD_ROWS)
    batch_flops = job.batch_size * job.architecture.flops_per_row
    limit_by_work = max(1, int(batch_flops / MIN_SHARD_FLOPS))
    limit = min(MAX_SHARDS, limit_by_rows, limit_by_work)
    return 2 ** int(math.log2(limit))


def _micro_batch_size(batch_size: int, n_shards: int) -> int:
    """Return a size that gives each shard as many micro-batches, and fills the matmul's blocks."""
    n_per_shard = math.ceil(batch_size / n_shards / MAX_MICRO_BATCH_SIZE)
    n_rows = batch_size / (n_shards * n_per_shard)
    return MIN_BLOCK_WIDTH * math.ceil(n_rows / MIN_BLOCK_WIDTH)


def _make_task(job: Job, weights: np.ndarray, moments: np.ndarray, n_shards: int) -> kernel.Task:
    """Gather the job's arrays and settings, in the types that the kernel was compiled for."""
    architecture = job.architecture
    dev_rows = padded([member.dev_rows for member in job.members])
    n_members, n_dev_rows = dev_rows.shape
    max_groups_with_helpers = min(n_members, job.n_threads // 2)
    return kernel.Task(
        net=make_network(architecture),
        optimizer=_make_optimizer(job),
        inputs=_typed(job.inputs, np.float32),
        labels=_typed(job.labels, np.int32),
        loss_weights=_typed(job.loss_weights, np.float32),
        row_weights=_typed(job.row_weights, np.float32),
        batch_size=int(job.batch_size),
        micro_batch_size=_micro_batch_size(job.batch_size, n_shards),
        dropout=float(job.config.dropout),
        smoothing=float(job.config.label_smoothing),
        weights=weights,
        moments=moments,
        group_shards=aligned_floats(max_groups_with_helpers, n_shards, architecture.n_parameters),
        n_train=_typed(job.n_train, np.int64),
        dev_rows=dev_rows,
        dev_logits=np.zeros((n_members, architecture.n_outputs, n_dev_rows), np.float32),
        totals=np.zeros((n_members * n_shards, TOTALS_ROW_SIZE)),
        stop=sharing.new_counter(),
    )


def _make_optimizer(job: Job) -> Optimizer:
    """Describe the job's optimizer for compiled code."""
    layout = Layout(job.architecture)
    spans = []
    for name in layout.trained:
        span = layout.spans[name]
        n_columns = layout.stored_shape(name)[-1]
        spans.append((span.start, span.stop, n_columns))
    settings = job.update_settings(layout.trained)
    return Optimizer(
        kind=OPTIMIZERS.index(job.config.optimizer),
        beta1=float(job.config.momentum),
        beta2=float(job.config.beta2),
        epsilon=EPSILON,
        spans=np.array(spans),
        settings=np.array(list(settings.values()), float),
    )


def _typed(array: np.ndarray, dtype: type) -> np.ndarray:
    """Return the array in this type, contiguous and writable. It is copied only if it isn't."""
    return np.require(array, dtype, ["C", "W"])
