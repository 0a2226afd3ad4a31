"""The `backprop` engine: hands the module's own parameters to the compiled kernel, a share of the members per thread."""

import contextlib
import functools
import logging
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import scipy.linalg.cython_blas  # noqa: F401  (the kernel's BLAS, which must be loaded before its threads are set)
import torch
from numba.core import event
from threadpoolctl import ThreadpoolController

from mlpcls.engines import ADAM_EPSILON, Job, Plan, kernel
from mlpcls.engines.operators import ACTIVATIONS
from mlpcls.shape import Shape

TILE_ROWS = 512
LARGE_STEP_FLOPS = 2e7  # from here on, cores without a member of their own help with the matrix products
SHORT_EPOCH_SECONDS = 0.2

log = logging.getLogger(__name__)


class Backprop:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.network, self.recipe = _network(job.shape), _recipe(job)
        n_members = len(job.weights)
        self.n_cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.scratches = [_scratch(job, self.recipe.tile) for _ in range(min(self.n_cores, n_members))]
        self.arrays = (job.weights.numpy(), job.moments.numpy(), job.inputs, job.labels, job.n_train, job.dev_rows)
        self.totals = np.zeros((n_members, 2))
        self.dev_logits = np.zeros((n_members, job.shape.n_outputs, job.dev_rows.shape[1]), np.float32)
        self.stop = np.zeros(1, bool)
        self.pool = ThreadPoolExecutor(len(self.scratches))
        self.epochs_are_short = False

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        helps = len(self.job.weights) == 1 and self.job.shape.flops_per_row * self.recipe.tile >= LARGE_STEP_FLOPS
        n_torch_threads = torch.get_num_threads()
        torch.set_num_threads(1)  # after a copy, its idle threads would spin on the kernel's cores
        try:
            with (
                _thread_pools().limit(limits=self.n_cores if helps else 1, user_api="blas"),
                event.install_listener("numba:compile", _CompileNotice()),
            ):
                yield
        finally:
            self.stop[0] = True
            self.pool.shutdown(wait=False)
            torch.set_num_threads(n_torch_threads)

    def epoch(self, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
        started = time.perf_counter()
        shares = list(range(min(len(self.scratches), len(plan.running))))
        # Compiled code can't hear Ctrl-C, so this thread joins in only when it will soon be back.
        own = shares.pop() if self.epochs_are_short else None
        futures = [self.pool.submit(self._work, share, plan) for share in shares]
        if own is not None:
            self._work(own, plan)
        for future in futures:
            while wait([future], timeout=0.2).not_done:  # on Windows a wait without a timeout can't hear it either
                pass
            future.result()
        self.epochs_are_short = time.perf_counter() - started < SHORT_EPOCH_SECONDS
        return self.totals, self.dev_logits

    def _work(self, share: int, plan: Plan) -> None:
        members = plan.running[share :: len(self.scratches)].copy()
        torch.set_flush_denormal(True)  # per thread; moments that decay towards 0 would slow every step
        try:
            kernel.epoch(
                self.network, self.recipe, self.scratches[share], members, *self.arrays,
                plan.rows, plan.rates, plan.first_step, plan.dropout_keys, self.totals, self.dev_logits, self.stop,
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


def _network(shape: Shape) -> kernel.Network:
    starts = {name: span.start for name, span in shape.spans().items()}
    layers = range(len(shape.hidden) + 1)
    return kernel.Network(
        widths=np.array(shape.widths),
        unit_at=np.cumsum([0, *shape.widths[:-1]]),
        weight_at=np.array([starts[f"weight{layer}"] for layer in layers]),
        bias_at=np.array([starts.get(f"bias{layer}", kernel.ABSENT) for layer in layers]),
        levels=np.array(shape.levels, np.int64),
        n_numbers=shape.n_numbers,
        n_waves=shape.n_waves,
        activation=ACTIVATIONS.index(shape.activation),
        **{f"{name}_at": starts.get(name, kernel.ABSENT) for name in ("frequency", "phase", "mix", "lookup", "scale")},
    )


def _recipe(job: Job) -> kernel.Recipe:
    config = job.config
    rate_factors, decay_factors = np.array(list(job.factors.values()), float).T.copy()
    return kernel.Recipe(
        batch_size=job.batch_size,
        tile=TILE_ROWS,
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


def _scratch(job: Job, tile: int) -> kernel.Scratch:
    def floats(n: int) -> np.ndarray:
        return torch.empty(n + 1).numpy()  # PyTorch aligns to cache lines; NumPy doesn't

    shape, n_units = job.shape, sum(job.shape.widths)
    return kernel.Scratch(
        columns=floats(job.inputs.shape[1] * tile),
        a=floats(n_units * tile),
        kept=floats(n_units * tile),
        d=floats(n_units * tile),
        waves=floats(shape.n_numbers * shape.n_waves * tile),
        per_row=floats(3 * tile),
        labels=np.empty(tile, np.int32),
        gradient=floats(shape.n_parameters),
        tile_gradient=floats(shape.n_parameters),
    )
