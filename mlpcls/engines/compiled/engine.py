"""The compiled engine: hands the members' weights to the compiled kernel, and the members to threads."""

import contextlib
import functools
import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from mlpcls.background import result_of
from mlpcls.config.support import SupportedSettings
from mlpcls.cores import thread_pool
from mlpcls.engines.compiled import jit, kernel
from mlpcls.engines.compiled.derivatives import ACTIVATIONS
from mlpcls.engines.compiled.matmul import MIN_BLOCK_WIDTH
from mlpcls.engines.compiled.network import aligned_floats, make_network, make_scratch
from mlpcls.engines.compiled.optimizers import OPTIMIZERS, Optimizer
from mlpcls.engines.layout import Layout
from mlpcls.engines.trainer import EpochPlan, padded
from mlpcls.model.torch_state import torch_threads
from mlpcls.training.job import Job
from mlpcls.training.update_settings import EPSILON

MAX_MICRO_BATCH = 256
MAX_SHARDS = 8
MIN_SHARD_FLOPS = 4e6  # less work than this isn't worth a barrier
SHORT_SECONDS = 0.2
PADDED = (
    32  # values in an array of which one or two are used: the rest keeps threads off one cache line
)

_compiling = threading.Lock()


def ensure_compiled() -> None:
    """Loads the kernel from its cache, or compiles it."""
    with _compiling:
        _train_epoch()


@functools.cache
def _train_epoch() -> Callable[..., None]:
    return jit.load(kernel.train_epoch)


class CompiledEngine:
    SETTINGS: ClassVar[SupportedSettings] = {
        **dict.fromkeys(("hidden_size", "bias", "dropout")),
        **dict.fromkeys(("embedding", "steps", "input_scale", "loss", "label_smoothing")),
        **dict.fromkeys(("momentum", "beta2", "weight_decay", "l1", "layer_rates")),
        "activation": ACTIVATIONS,
        "optimizer": OPTIMIZERS,
    }

    def __init__(self, job: Job, weights: Tensor, moments: Tensor) -> None:
        self.n_threads = job.n_threads
        self.n_shards, micro_batch_size = _shards_and_micro_batch_size(job)
        self.task = _task(job, weights, moments, self.n_shards, micro_batch_size)
        n_groups = min(job.n_threads, len(job.members))
        n_workers = min(job.n_threads, n_groups * self.n_shards)
        self.shards = [
            aligned_floats(self.n_shards, job.architecture.n_parameters) for _ in range(n_groups)
        ]
        self.scratches = [
            make_scratch(job.architecture, max(micro_batch_size, kernel.DEV_BATCH))
            for _ in range(n_workers)
        ]
        self.epochs_are_short = False

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        ensure_compiled()
        self.task.stop[0] = 0
        # After copying a checkpoint, PyTorch's idle threads would spin on the kernel's cores.
        with thread_pool(self.n_threads) as self.pool, torch_threads(1):
            try:
                yield
            finally:
                self.task.stop[0] = 1  # or the pool would wait for the rest of an interrupted epoch

    def run_epoch(self, plan: EpochPlan) -> tuple[np.ndarray, np.ndarray]:
        started = time.perf_counter()
        self.task.totals.fill(0)
        schedule = kernel.Schedule(
            rows=_typed(plan.rows, np.int32),
            rates=_typed(plan.rates, np.float32),
            first_step=_typed(plan.first_step, np.int64),
            dropout_keys=_typed(plan.dropout_keys, np.int64),
        )
        # Each thread trains as many members as the others. Those that are left over get several threads each.
        n_even = len(plan.running) - len(plan.running) % self.n_threads
        for members in (plan.running[:n_even], plan.running[n_even:]):
            if len(members):
                self._train(schedule, members)
        self.epochs_are_short = time.perf_counter() - started < SHORT_SECONDS
        totals = self.task.totals.reshape(-1, self.n_shards, PADDED)[..., :2].sum(axis=1)
        return totals, self.task.dev_logits

    def _train(self, schedule: kernel.Schedule, members: np.ndarray) -> None:
        n_groups = min(self.n_threads, len(members))
        group_size = min(self.n_threads // n_groups, self.n_shards)
        calls: list[Callable[[], None]] = []
        for group in range(n_groups):
            own_members = _typed(members[group::n_groups], np.int64)
            arrivals = np.zeros(PADDED, np.int64)
            for rank in range(group_size):
                worker = kernel.Worker(
                    rank, group_size, self.shards[group], arrivals, self.scratches[len(calls)]
                )
                calls.append(functools.partial(self._work, schedule, own_members, worker))
        # Compiled code can't hear Ctrl-C, so this thread joins in only when it will soon be back.
        n_here = 1 if self.epochs_are_short else 0
        futures = [self.pool.submit(call) for call in calls[n_here:]]
        if n_here:
            calls[0]()
        for future in futures:
            result_of(future)

    def _work(self, schedule: kernel.Schedule, members: np.ndarray, worker: kernel.Worker) -> None:
        torch.set_flush_denormal(
            True
        )  # per thread; moments that decay towards 0 would slow every step
        try:
            _train_epoch()(self.task, schedule, members, worker)
        except Exception:
            self.task.stop[0] = 1  # or its group would wait for this thread for ever
            raise
        finally:
            torch.set_flush_denormal(False)


def _shards_and_micro_batch_size(job: Job) -> tuple[int, int]:
    batch = job.batch_size
    # Each shard costs a pass over the parameters, so it needs enough rows to be worth that.
    by_rows = max(2, batch // 128) if batch >= 64 else 1
    by_work = max(1, int(batch * job.architecture.flops_per_row / MIN_SHARD_FLOPS))
    n_shards = 2 ** int(math.log2(min(MAX_SHARDS, by_rows, by_work)))
    n_micro_batches = n_shards * math.ceil(batch / n_shards / MAX_MICRO_BATCH)
    return n_shards, MIN_BLOCK_WIDTH * math.ceil(batch / n_micro_batches / MIN_BLOCK_WIDTH)


def _task(
    job: Job, weights: Tensor, moments: Tensor, n_shards: int, micro_batch_size: int
) -> kernel.Task:
    dev_rows = padded([member.dev_rows for member in job.members])
    n_members, n_dev_rows = dev_rows.shape
    return kernel.Task(
        net=make_network(job.architecture),
        optimizer=_optimizer(job),
        inputs=_typed(job.inputs, np.float32),
        labels=_typed(job.labels, np.int32),
        loss_weights=_typed(job.loss_weights, np.float32),
        row_weights=_typed(job.row_weights, np.float32),
        batch_size=int(job.batch_size),
        micro_batch_size=micro_batch_size,
        dropout=float(job.config.dropout),
        smoothing=float(job.config.label_smoothing),
        weights=weights.numpy(),
        moments=moments.numpy(),
        n_train=_typed(job.n_train, np.int64),
        dev_rows=dev_rows,
        dev_logits=np.zeros((n_members, job.architecture.n_outputs, n_dev_rows), np.float32),
        totals=np.zeros((n_members * n_shards, PADDED)),
        stop=np.zeros(PADDED, np.int64),
    )


def _optimizer(job: Job) -> Optimizer:
    layout = Layout(job.architecture)
    spans = []
    for name in layout.trained:
        n_columns = layout.stored_shape(name)[-1]
        spans.append((layout.spans[name].start, layout.spans[name].stop, n_columns))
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
    """As the kernel was compiled for: contiguous and writable. It is copied only if it isn't."""
    return np.require(array, dtype, ["C", "W"])
