"""The `backprop` engine: hands the module's own parameters to the compiled kernel, and the members to threads."""

import collections
import contextlib
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import scipy.linalg.cython_blas  # noqa: F401  (the kernel's BLAS, which must be loaded before its threads are set)
import torch
from numba.core import event

from mlpcls.background import result_of
from mlpcls.config.schema import Config
from mlpcls.cores import one_blas_thread, usable_cores
from mlpcls.errors import InputError
from mlpcls.model.architecture import Architecture
from mlpcls.training.engines import EPSILON, CompilerError, Epoch, Job
from mlpcls.training.engines.compiled import compiling, kernel, passes
from mlpcls.training.engines.compiled.derivatives import ACTIVATIONS
from mlpcls.training.engines.compiled.matmul import NARROWEST
from mlpcls.training.engines.compiled.optimizers import OPTIMIZERS, Optimizer
from mlpcls.training.engines.compiled.sharing import Turn, form_teams, plan_turns
from mlpcls.training.engines.compiled.team import Team
from mlpcls.training.engines.threads import torch_threads

MOST_TILE_ROWS = 256
MOST_LANES = 8
LANE_FLOPS = 4e6  # less work than this isn't worth a meeting of threads
SHORT_EPOCH_SECONDS = 0.2

log = logging.getLogger(__name__)


class CompiledEngine:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.n_lanes, self.tile = _lanes_and_tile(job)
        self.network = _network(job.shape)
        self.task = _task(job, self.tile)
        self.optimizer = _optimizer(job)
        self.members = _members(job, self.n_lanes)

        self.n_cores = usable_cores(job.config.threads)
        self.pool = ThreadPoolExecutor(self.n_cores)
        self.stop = np.zeros(1, np.int64)
        self.epochs_are_short = False
        self.train_epoch: Callable[..., None] | None = None
        self._arrange(np.arange(len(job.weights)))

    def _arrange(self, running: np.ndarray) -> None:
        """Teams and turns for the members that still train."""
        job = self.job
        n_teams, team_size = form_teams(self.n_cores, len(running), self.n_lanes)
        self.teams: list[list[kernel.Worker]] = []
        for _ in range(n_teams):
            arrivals = np.zeros(32, np.int64)  # one is used; the rest keeps teams off one cache line
            team = Team(team_size, _floats(self.n_lanes, job.shape.n_parameters), arrivals, self.stop)
            self.teams.append([kernel.Worker(team, rank, _scratch(job.shape, self.tile)) for rank in range(team_size)])
        n_steps = math.ceil(job.n_train.max() / job.batch_size)
        self.turns = plan_turns(running, n_steps, job.batch_size * job.shape.cost_per_row / team_size, n_teams)
        self.arranged_for = running.tolist()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        try:
            # After a copy, PyTorch's idle threads would spin on the kernel's cores.
            with one_blas_thread(), torch_threads(1), event.install_listener("numba:compile", _CompileNotice()):
                yield
        finally:
            self.stop[0] = 1
            self.pool.shutdown(wait=False)

    def epoch(self, epoch: Epoch) -> tuple[np.ndarray, np.ndarray]:
        started = time.perf_counter()
        self.members.totals.fill(0)
        if epoch.running.tolist() != self.arranged_for:
            self._arrange(epoch.running)
        queue = collections.deque(self.turns)
        # Compiled code can't hear Ctrl-C, so this thread joins in only when it will soon be back.
        self._at_once([partial(self._take_turns, epoch, queue, team) for team in self.teams], self.epochs_are_short)
        self.epochs_are_short = time.perf_counter() - started < SHORT_EPOCH_SECONDS
        return self.members.totals[..., :2].sum(axis=1), self.members.dev_logits

    def _take_turns(self, epoch: Epoch, queue: collections.deque[list[Turn]], team: list[kernel.Worker]) -> None:
        """Once the queue is empty, each unfinished member is with a team that will go on with it."""
        while not self.stop[0]:
            try:
                turn, *later = queue.popleft()
            except IndexError:
                return
            self._at_once([partial(self._work, epoch, turn, worker) for worker in team], joins_in=True)
            if later:
                queue.append(later)

    def _at_once(self, calls: Sequence[Callable[[], None]], joins_in: bool) -> None:
        futures = [self.pool.submit(call) for call in (calls[1:] if joins_in else calls)]
        if joins_in:
            calls[0]()
        for future in futures:
            result_of(future)

    def _work(self, epoch: Epoch, turn: Turn, worker: kernel.Worker) -> None:
        torch.set_flush_denormal(True)  # per thread; moments that decay towards 0 would slow every step
        try:
            arguments = (self.network, self.task, self.optimizer, self.members, epoch, turn, worker)
            self.train_epoch = self.train_epoch or compiling.machine_code(kernel.train_epoch, *arguments)
            self.train_epoch(*arguments)
        except Exception as error:
            self.stop[0] = 1  # or its team would wait for this thread for ever
            if isinstance(error, NotImplementedError | MemoryError):
                raise
            raise CompilerError(error) from error  # the first call compiles the kernel
        finally:
            torch.set_flush_denormal(False)


def ensure_compiled() -> None:
    """Loads the kernel from its cache, or compiles it. Raises CompilerError if Numba can't."""
    shape = Architecture(1, (), (), 1, "identity")
    rows = np.zeros((1, 1), np.int32)
    zero = np.zeros(1, np.int64)
    ones = np.ones((1, 1), np.float32)
    factors = dict.fromkeys(shape.trained(), (1.0, 1.0))
    state = (torch.zeros(1, shape.n_parameters), torch.zeros(2, 1, shape.n_parameters))
    job = Job(Config(dataset="moons"), shape, *state, factors, ones, rows[0], ones[0], 1, 1, zero + 1, rows)
    engine = CompiledEngine(job)
    with engine.running():
        engine.epoch(Epoch(zero, rows, ones, zero, zero))


class _CompileNotice(event.Listener):
    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"] is kernel.train_epoch:
            _tell_of_compiling()

    def on_end(self, ended: event.Event) -> None:
        pass


@cache  # each engine that is waiting for it hears of it
def _tell_of_compiling() -> None:
    log.info("Compiling the backprop engine. This happens once, and takes about 10 seconds.")


def _network(shape: Architecture) -> passes.Network:
    if shape.activation not in ACTIVATIONS:
        raise InputError(f"engine: backprop has no derivative of {shape.activation}. Use --set engine=autograd.")
    starts = {name: span.start for name, span in shape.spans().items()}
    layers = range(len(shape.hidden) + 1)
    texts = [(run.start, run.stop - run.start, tokens.start) for run, tokens in shape.text_places()]
    embedded = ("frequency", "phase", "mix", "edge", "slope", "lookup", "token", "token_weight", "scale")
    return passes.Network(
        widths=np.array(shape.widths),
        unit_at=np.cumsum([0, *shape.widths[:-1]]),
        weight_at=np.array([starts[f"weight{layer}"] for layer in layers]),
        bias_at=np.array([starts.get(f"bias{layer}", passes.ABSENT) for layer in layers]),
        activation=ACTIVATIONS.index(shape.activation),
        levels=np.array(shape.levels, np.int64),
        texts=np.array(texts, np.int64).reshape(-1, 3),
        n_numbers=shape.n_numbers,
        n_waves=shape.n_waves,
        n_steps=shape.n_steps,
        n_tokens=shape.n_tokens,
        d_text=shape.d_text,
        **{f"{name}_at": starts.get(name, passes.ABSENT) for name in embedded},
    )


def _lanes_and_tile(job: Job) -> tuple[int, int]:
    batch = job.batch_size
    # Each lane costs a pass over the parameters, so it needs enough rows to be worth that.
    by_rows = max(2, batch // 128) if batch >= 64 else 1
    by_work = int(batch * job.shape.flops_per_row / LANE_FLOPS)
    most_lanes = min(MOST_LANES, by_rows, by_work)
    n_lanes = 2 ** int(math.log2(max(most_lanes, 1)))
    n_tiles = n_lanes * math.ceil(batch / n_lanes / MOST_TILE_ROWS)
    return n_lanes, NARROWEST * math.ceil(batch / n_tiles / NARROWEST)


def _task(job: Job, tile: int) -> kernel.Task:
    return kernel.Task(
        inputs=job.inputs,
        labels=job.labels,
        class_weights=job.class_weights,
        batch_size=job.batch_size,
        tile=tile,
        dropout=float(job.config.dropout),
        smoothing=float(job.config.label_smoothing),
    )


def _optimizer(job: Job) -> Optimizer:
    config = job.config
    spans = job.shape.trained()
    rate_factors, decays, l1 = np.array([job.rates_and_penalties(name) for name in spans], float).T.copy()
    return Optimizer(
        kind=OPTIMIZERS.index(config.optimizer),
        beta1=float(config.momentum),
        beta2=float(config.beta2),
        epsilon=EPSILON,
        spans=np.array([(span.start, span.stop) for span in spans.values()]),
        rate_factors=rate_factors,
        decays=decays,
        l1=l1,
    )


def _members(job: Job, n_lanes: int) -> kernel.Members:
    n_members, n_dev_rows = job.dev_rows.shape
    return kernel.Members(
        weights=job.weights.numpy(),
        moments=job.moments.numpy(),
        n_train=job.n_train,
        dev_rows=job.dev_rows,
        totals=np.zeros((n_members, n_lanes, 16)),  # two are used; the rest keeps threads off one cache line
        dev_logits=np.zeros((n_members, job.shape.n_outputs, n_dev_rows), np.float32),
    )


def _scratch(shape: Architecture, tile: int) -> passes.Scratch:
    n_units = sum(shape.widths)
    tile = max(tile, kernel.DEV_TILE)
    return passes.Scratch(
        codes=_floats(len(shape.levels) * tile),
        a=_floats(n_units * tile),
        z=_floats(n_units * tile),
        kept=_floats(n_units * tile),
        d=_floats(n_units * tile),
        waves=_floats(shape.n_numbers * shape.n_waves * tile),
        text_factors=_floats(len(shape.texts) * tile),
        per_row=_floats(4 * tile),
        labels=np.empty(tile, np.int32),
        spare=_floats(max(shape.widths) * tile),
        tile_gradient=_floats(shape.n_parameters),
    )


def _floats(*size: int) -> np.ndarray:
    return torch.empty(size, dtype=torch.float32).numpy()  # PyTorch aligns to cache lines; NumPy doesn't
