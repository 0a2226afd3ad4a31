"""The `backprop` engine: hands the module's own parameters to the compiled kernel, and the members to threads."""

import contextlib
import functools
import logging
import math
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import scipy.linalg.cython_blas  # noqa: F401  (the kernel's BLAS, which must be loaded before its threads are set)
import torch
from numba.core import event
from threadpoolctl import ThreadpoolController

from mlpcls.model.shape import Shape
from mlpcls.training.engines import ADAM_EPSILON, Job, Plan
from mlpcls.training.engines.backprop import kernel, passes
from mlpcls.training.engines.backprop.derivatives import ACTIVATIONS

MOST_TILE_ROWS = 256
MOST_LANES = 8
LANE_FLOPS = 4e6  # less work than this isn't worth a meeting of threads
SHORT_EPOCH_SECONDS = 0.2

log = logging.getLogger(__name__)


class Backprop:
    def __init__(self, job: Job) -> None:
        self.job = job
        n_members, (n_lanes, tile) = len(job.weights), _lanes_and_tile(job)
        self.network, self.recipe = _network(job.shape), _recipe(job, tile)
        n_cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.stop = np.zeros(1, np.int64)
        n_teams = min(n_cores, n_members)
        size = min(n_cores // n_teams, n_lanes)
        self.teams = [
            kernel.Team(size, _floats(n_lanes, job.shape.n_parameters), np.zeros(32, np.int64), self.stop)
            for _ in range(n_teams)
        ]
        self.threads = [
            (team, rank, _scratch(job, self.recipe.tile)) for team in range(n_teams) for rank in range(size)
        ]
        self.arrays = (job.weights.numpy(), job.moments.numpy(), job.inputs, job.labels, job.n_train, job.dev_rows)
        self.totals = np.zeros((n_members, n_lanes, 16))  # two are used; the rest keeps threads off one cache line
        self.dev_logits = np.zeros((n_members, job.shape.n_outputs, job.dev_rows.shape[1]), np.float32)
        self.pool = ThreadPoolExecutor(len(self.threads))
        self.epochs_are_short = False

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        n_torch_threads = torch.get_num_threads()
        torch.set_num_threads(1)  # after a copy, its idle threads would spin on the kernel's cores
        try:
            with (
                _thread_pools().limit(limits=1, user_api="blas"),
                event.install_listener("numba:compile", _CompileNotice()),
            ):
                yield
        finally:
            self.stop[0] = 1
            self.pool.shutdown(wait=False)
            torch.set_num_threads(n_torch_threads)

    def epoch(self, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
        started = time.perf_counter()
        self.totals.fill(0)
        threads = [thread for thread in self.threads if thread[0] < len(plan.running)]
        # Compiled code can't hear Ctrl-C, so this thread joins in only when it will soon be back.
        own = threads.pop() if self.epochs_are_short else None
        futures = [self.pool.submit(self._work, plan, *thread) for thread in threads]
        if own is not None:
            self._work(plan, *own)
        for future in futures:
            while wait([future], timeout=0.2).not_done:  # on Windows a wait without a timeout can't hear it either
                pass
            future.result()
        self.epochs_are_short = time.perf_counter() - started < SHORT_EPOCH_SECONDS
        return self.totals[..., :2].sum(axis=1), self.dev_logits

    def _work(self, plan: Plan, team: int, rank: int, scratch: passes.Scratch) -> None:
        members = plan.running[team :: len(self.teams)].copy()
        torch.set_flush_denormal(True)  # per thread; moments that decay towards 0 would slow every step
        try:
            kernel.epoch(
                self.network, self.recipe, scratch, self.teams[team], rank, members, *self.arrays,
                plan.rows, plan.rates, plan.first_step, plan.dropout_keys, self.totals, self.dev_logits,
            )  # fmt: skip
        finally:
            torch.set_flush_denormal(False)


class _CompileNotice(event.Listener):
    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"] is kernel.epoch:
            log.info("Compiling the backprop engine. This happens once, and takes about 20 seconds.")

    def on_end(self, ended: event.Event) -> None:
        pass


_thread_pools = functools.cache(ThreadpoolController)  # finding the loaded libraries takes milliseconds


def _network(shape: Shape) -> passes.Network:
    starts = {name: span.start for name, span in shape.spans().items()}
    layers = range(len(shape.hidden) + 1)
    return passes.Network(
        widths=np.array(shape.widths),
        unit_at=np.cumsum([0, *shape.widths[:-1]]),
        weight_at=np.array([starts[f"weight{layer}"] for layer in layers]),
        bias_at=np.array([starts.get(f"bias{layer}", passes.ABSENT) for layer in layers]),
        levels=np.array(shape.levels, np.int64),
        n_numbers=shape.n_numbers,
        n_waves=shape.n_waves,
        activation=ACTIVATIONS.index(shape.activation),
        **{f"{name}_at": starts.get(name, passes.ABSENT) for name in ("frequency", "phase", "mix", "lookup", "scale")},
    )


def _lanes_and_tile(job: Job) -> tuple[int, int]:
    batch = job.batch_size
    # Each lane costs a pass over the parameters, so it needs enough rows to be worth that.
    most_lanes = min(
        MOST_LANES, max(2 * (batch >= 64), batch // 128), int(batch * job.shape.flops_per_row / LANE_FLOPS)
    )
    n_lanes = 2 ** int(math.log2(max(most_lanes, 1)))
    n_tiles = n_lanes * math.ceil(batch / n_lanes / MOST_TILE_ROWS)
    return n_lanes, 16 * math.ceil(batch / n_tiles / 16)


def _recipe(job: Job, tile: int) -> kernel.Recipe:
    config = job.config
    rate_factors, decay_factors = np.array(list(job.factors.values()), float).T.copy()
    return kernel.Recipe(
        batch_size=job.batch_size,
        tile=tile,
        dropout=float(config.dropout),
        smoothing=float(config.label_smoothing),
        is_adamw=config.optimizer == "adamw",
        beta1=float(config.momentum),
        beta2=float(config.beta2),
        epsilon=ADAM_EPSILON,
        edges=np.array([0, *(span.stop for span in job.shape.spans().values())]),
        rate_factors=rate_factors,
        decays=decay_factors * config.weight_decay,
        class_weights=job.class_weights,
    )


def _scratch(job: Job, tile: int) -> passes.Scratch:
    shape, n_units, tile = job.shape, sum(job.shape.widths), max(tile, kernel.DEV_TILE)
    return passes.Scratch(
        columns=_floats(len(shape.levels) * tile),
        a=_floats(n_units * tile),
        kept=_floats(n_units * tile),
        d=_floats(n_units * tile),
        waves=_floats(shape.n_numbers * shape.n_waves * tile),
        per_row=_floats(3 * tile),
        labels=np.empty(tile, np.int32),
        spare=_floats(max(shape.widths) * tile),
        tile_gradient=_floats(shape.n_parameters),
    )


def _floats(*size: int) -> np.ndarray:
    return torch.empty(size, dtype=torch.float32).numpy()  # PyTorch aligns to cache lines; NumPy doesn't
