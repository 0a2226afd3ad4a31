"""An epoch in compiled code. Each step finds a batch's gradient, and then updates the weights.

A batch is cut into micro-batches, whose gradients are accumulated in a few shards, and the shards are added in order.
Both follow from the network and the batch size alone, so sharing the shards among threads changes no bit of the result.
"""

import sys
from typing import Any, NamedTuple

import numpy as np
from numba import types

from mlpcls.engines.compiled import derivatives as op
from mlpcls.engines.compiled import jit
from mlpcls.engines.compiled.fastmath import f32, random_bits
from mlpcls.engines.compiled.jit import (
    Indices,
    Integers,
    Matrix,
    Vector,
    compiled,
    inlined,
    matrix,
    vector,
)
from mlpcls.engines.compiled.network import Network, Scratch
from mlpcls.engines.compiled.optimizers import Optimizer, Step, update
from mlpcls.engines.compiled.passes import backward, forward

DEV_BATCH = 128
CHUNK = (
    2048  # parameters updated at a time, while their summed gradient is still in the nearest cache
)
SPINS_BEFORE_YIELDING = 2000


class Task(NamedTuple):
    """All that stays the same from epoch to epoch."""

    net: Network
    optimizer: Optimizer
    inputs: Matrix
    labels: Indices
    loss_weights: Vector  # [rows]
    row_weights: Vector  # [rows], in the scores
    batch_size: int
    micro_batch_size: int
    dropout: float
    smoothing: float
    weights: Matrix  # [K, P]
    moments: jit.Matrices  # [2, K, P]
    n_train: Integers  # [K]
    dev_rows: jit.IndexMatrix  # [K, n]
    dev_logits: jit.Matrices  # [K, outputs, n]
    totals: (
        jit.DoubleMatrix
    )  # [K × shards, 2 or more]: the epoch's summed loss, and its correct predictions
    stop: Integers  # [1], set from outside to cut the epoch short


class Schedule(NamedTuple):
    """The arrays of an Epoch."""

    rows: jit.IndexMatrix
    rates: Matrix
    first_step: Integers
    dropout_keys: Integers


class Worker(NamedTuple):
    """One thread of a group that trains the same members. Most groups have just one."""

    rank: int
    group_size: int
    shards: Matrix  # the group's, [shards, P]: the batch's gradient is their sum
    arrivals: Integers  # the group's, [1]: how often its threads have reached a barrier
    scratch: Scratch


@jit.intrinsic
def _atomic_add(_: Any, counter: Any) -> Any:
    """Adds one, and returns the old count. All that the thread wrote before is then visible to the others."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", args[0], args[0].type.pointee(1), "seq_cst")

    return types.int64(types.CPointer(types.int64)), generate


@jit.intrinsic
def _atomic_read(_: Any, counter: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(args[0], "acquire", 8)

    return types.int64(types.CPointer(types.int64)), generate


_yield_core = types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32()
)


@compiled
def barrier(arrivals: Integers, group_size: int, stop: Integers) -> None:
    """Waits for the rest of the group. A step is too short to sleep through, so this spins."""
    everyone = (_atomic_add(arrivals.ctypes) // group_size + 1) * group_size
    spins = 0
    while _atomic_read(arrivals.ctypes) < everyone and not _atomic_read(stop.ctypes):
        spins += 1
        if (
            spins > SPINS_BEFORE_YIELDING
        ):  # another thread of the group may be waiting for this very core
            _yield_core()


@compiled
def add(total: Vector, part: Vector) -> None:
    for i in range(len(total)):
        total[i] += part[i]


@inlined
def compute_gradient(
    task: Task, worker: Worker, k: int, batch: Indices, n_shards: int, key: int
) -> None:
    """Forward, loss and backward, for each micro-batch of this thread's shards."""
    net, w, s, size = task.net, task.weights[k], worker.scratch, task.micro_batch_size
    for shard in range(worker.rank, n_shards, worker.group_size):
        for start in range(shard * size, len(batch), n_shards * size):
            if _atomic_read(task.stop.ctypes):
                return
            rows = vector(batch, start, size)
            n = len(rows)
            forward(net, w, s, task.inputs, rows, task.dropout, key + start)

            y, weight = vector(s.labels, 0, n), vector(s.per_row, 0, n)
            counts = vector(s.per_row, n, n)
            for row in range(n):
                counts[row] = task.row_weights[rows[row]]
                y[row] = task.labels[rows[row]]
                weight[row] = task.loss_weights[rows[row]] / f32(len(batch))
            z = matrix(s.a, net.unit_at[-1] * n, net.widths[-1], n)
            dz = matrix(s.d, net.unit_at[-1] * n, len(z), n)
            if len(z) == 1:
                loss, n_correct = op.binary_cross_entropy(
                    z[0], y, weight, counts, task.smoothing, dz[0]
                )
            else:
                spare = matrix(s.per_row, 2 * n, 3, n)
                loss, n_correct = op.cross_entropy(z, y, weight, counts, task.smoothing, dz, spare)
            totals = task.totals[k * len(worker.shards) + shard]
            totals[0] += loss
            totals[1] += n_correct

            is_first = (
                start == shard * size
            )  # a shard's first micro-batch writes its gradient, and later ones add
            backward(net, w, s, task.inputs, rows, worker.shards[shard] if is_first else s.gradient)
            if not is_first:
                add(worker.shards[shard], s.gradient)


@inlined
def update_weights(
    task: Task, worker: Worker, k: int, n_shards: int, rate: float, n_steps: float
) -> None:
    """One optimizer step, on the chunks that start within this thread's part of the weights."""
    optimizer = task.optimizer
    step = Step(rate, 1 - optimizer.beta1**n_steps, np.sqrt(1 - optimizer.beta2**n_steps))
    low = optimizer.spans[-1, 1] * worker.rank // worker.group_size
    high = optimizer.spans[-1, 1] * (worker.rank + 1) // worker.group_size
    for parameter in range(len(optimizer.spans)):
        end = optimizer.spans[parameter, 1]
        chunk = end if optimizer.settings[parameter, 3] else CHUNK  # Muon needs the whole matrix
        for at in range(optimizer.spans[parameter, 0], end, chunk):
            if low <= at < high:
                n = min(chunk, end - at)
                dw = vector(worker.shards[0], at, n)
                for shard in range(1, n_shards):
                    add(dw, vector(worker.shards[shard], at, n))
                m, v = vector(task.moments[0, k], at, n), vector(task.moments[1, k], at, n)
                update(
                    optimizer,
                    parameter,
                    step,
                    vector(task.weights[k], at, n),
                    dw,
                    m,
                    v,
                    worker.scratch.spare,
                )


@compiled
def predict_dev_rows(task: Task, worker: Worker, k: int) -> None:
    for start in range(
        worker.rank * DEV_BATCH, task.dev_rows.shape[1], worker.group_size * DEV_BATCH
    ):
        if _atomic_read(task.stop.ctypes):
            return
        rows = vector(task.dev_rows[k], start, DEV_BATCH)
        forward(task.net, task.weights[k], worker.scratch, task.inputs, rows, 0.0, 0)
        z = matrix(
            worker.scratch.a, task.net.unit_at[-1] * len(rows), task.net.widths[-1], len(rows)
        )
        for output in range(len(z)):
            for row in range(len(rows)):
                task.dev_logits[k, output, start + row] = z[output, row]


def train_epoch(task: Task, schedule: Schedule, members: Integers, worker: Worker) -> None:
    """This thread's part in an epoch of each of these members. Python calls it, once `jit.load` has compiled it."""
    for k in members:
        rows = vector(schedule.rows[k], 0, task.n_train[k])
        for i, start in enumerate(range(0, len(rows), task.batch_size)):
            batch = vector(rows, start, task.batch_size)
            n_shards = min(len(worker.shards), (len(batch) - 1) // task.micro_batch_size + 1)
            n_taken = schedule.first_step[k] + i
            key = int(random_bits(schedule.dropout_keys[k] + n_taken * 0x9E3779B1)) + start

            compute_gradient(task, worker, k, batch, n_shards, key)
            barrier(worker.arrivals, worker.group_size, task.stop)
            if _atomic_read(task.stop.ctypes):
                return
            update_weights(
                task, worker, k, n_shards, np.float64(schedule.rates[k, i]), n_taken + 1.0
            )
            barrier(worker.arrivals, worker.group_size, task.stop)
        predict_dev_rows(task, worker, k)
