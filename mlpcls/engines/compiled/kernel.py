"""An epoch in compiled code. Each step finds a batch's gradient, and then updates the weights.

A batch is cut into micro-batches, whose gradients are accumulated in a few shards, and the shards
are added in order. Both follow from the network and the batch size alone, so it changes no bit of
the result which thread computes a shard.
"""

from typing import NamedTuple

import numpy as np

from mlpcls.engines.compiled import denormals, passes, sharing
from mlpcls.engines.compiled import derivatives as op
from mlpcls.engines.compiled.fastmath import f32, random_bits
from mlpcls.engines.compiled.jit import (
    DoubleMatrix,
    IndexMatrix,
    Indices,
    Integers,
    Matrices,
    Matrix,
    Vector,
    compiled,
    inlined,
    matrix,
    vector,
)
from mlpcls.engines.compiled.network import Network, Scratch
from mlpcls.engines.compiled.optimizers import (
    IS_ORTHOGONALIZED,
    START,
    STOP,
    Optimizer,
    Step,
    update,
)
from mlpcls.engines.compiled.sharing import GROUP, GROUP_SIZE, MEMBER, RANK, Group, Queue

DEV_BATCH_SIZE = 128
CHUNK_SIZE = 2048  # weights updated at a time, while their summed gradient is still in the L1 cache
STEP_KEY_STRIDE = 0x9E3779B1  # large and odd, so that each step gets its own dropout masks

# The columns of `Task.totals`.
SUMMED_LOSS = 0
N_CORRECT = 1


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
    weights: Matrix  # [members, parameters]
    moments: Matrices  # [2, members, parameters]
    group_shards: Matrices  # [groups with helpers, shards, parameters]
    n_train: Integers  # [members]
    dev_rows: IndexMatrix  # [members, dev rows]
    dev_logits: Matrices  # [members, outputs, dev rows]
    totals: DoubleMatrix  # [members × shards, 2 and padding]
    stop: Integers  # a counter, which is set from outside to cut the epoch short


class Schedule(NamedTuple):
    """The arrays of an EpochPlan."""

    rows: IndexMatrix
    rates: Matrix
    first_step: Integers
    dropout_keys: Integers


class Worker(NamedTuple):
    """One thread's own memory."""

    shards: Matrix  # [shards, parameters], for the members that it trains alone
    scratch: Scratch


class Batch(NamedTuple):
    """What one step of one member trains on."""

    member: int
    rows: Indices
    shards: Matrix  # [shards, parameters]: the batch's gradient is their sum
    n_used_shards: int  # since the last batch may be too short for all
    dropout_key: int
    rate: float
    n_steps_before: int


@compiled
def add(total: Vector, term: Vector) -> None:
    for i in range(len(total)):
        total[i] += term[i]


@inlined
def is_stopped(task: Task) -> bool:
    """Whether the epoch has been cut short, as by Ctrl+C."""
    return sharing.read(task.stop.ctypes) != 0


@inlined
def get_batch(task: Task, schedule: Schedule, member: int, index: int, shards: Matrix) -> Batch:
    """Return a member's batch at this index of the epoch."""
    start = index * task.batch_size
    train_rows = vector(schedule.rows[member], 0, task.n_train[member])
    rows = vector(train_rows, start, task.batch_size)
    n_micro_batches = (len(rows) - 1) // task.micro_batch_size + 1
    n_used_shards = min(len(shards), n_micro_batches)
    n_steps_before = schedule.first_step[member] + index
    step_key = random_bits(schedule.dropout_keys[member] + n_steps_before * STEP_KEY_STRIDE)
    rate = np.float64(schedule.rates[member, index])
    return Batch(member, rows, shards, n_used_shards, int(step_key) + start, rate, n_steps_before)


@inlined
def compute_loss(task: Task, scratch: Scratch, rows: Indices, batch_size: int) -> tuple[f32, f32]:
    """Set the gradient at the logits. Return the rows' summed loss and correct predictions."""
    n_rows = len(rows)
    y = vector(scratch.labels, 0, n_rows)
    weight = vector(scratch.per_row, 0, n_rows)
    counts = vector(scratch.per_row, n_rows, n_rows)
    spare = matrix(scratch.per_row, 2 * n_rows, 3, n_rows)
    for row in range(n_rows):
        counts[row] = task.row_weights[rows[row]]
        y[row] = task.labels[rows[row]]
        weight[row] = task.loss_weights[rows[row]] / f32(batch_size)

    n_outputs = task.net.widths[-1]
    logits_at = task.net.unit_at[-1] * n_rows
    z = matrix(scratch.a, logits_at, n_outputs, n_rows)
    dz = matrix(scratch.d, logits_at, n_outputs, n_rows)
    if n_outputs == 1:
        return op.binary_cross_entropy(z[0], y, weight, counts, task.smoothing, dz[0])
    return op.cross_entropy(z, y, weight, counts, task.smoothing, dz, spare)


@inlined
def compute_gradient(task: Task, scratch: Scratch, batch: Batch, part: int, n_parts: int) -> None:
    """Sum the gradient of each shard that belongs to this part, by forward, loss and backward.

    Micro-batches are dealt to the shards in turn, and shards to the parts. With 4 shards and 2
    parts, part 0 computes the shards 0 and 2, and shard 0 has the micro-batches 0, 4, 8 and so on.
    """
    w = task.weights[batch.member]
    size = task.micro_batch_size
    shards_per_member = len(batch.shards)
    for shard in range(part, batch.n_used_shards, n_parts):
        totals = task.totals[batch.member * shards_per_member + shard]
        first_start = shard * size
        for start in range(first_start, len(batch.rows), batch.n_used_shards * size):
            if is_stopped(task):
                return
            rows = vector(batch.rows, start, size)
            dropout_key = batch.dropout_key + start
            passes.forward(task.net, w, scratch, task.inputs, rows, task.dropout, dropout_key)

            loss, n_correct = compute_loss(task, scratch, rows, len(batch.rows))
            totals[SUMMED_LOSS] += loss
            totals[N_CORRECT] += n_correct

            # A shard's first micro-batch writes its gradient, and later ones add to it.
            is_first = start == first_start
            dw = batch.shards[shard] if is_first else scratch.gradient
            passes.backward(task.net, w, scratch, task.inputs, rows, dw)
            if not is_first:
                add(batch.shards[shard], dw)


@inlined
def update_weights(task: Task, scratch: Scratch, batch: Batch, part: int, n_parts: int) -> None:
    """Take the optimizer's step, on the chunks that start within this part of the weights."""
    optimizer = task.optimizer
    n_steps = batch.n_steps_before + 1.0
    step = Step(batch.rate, 1 - optimizer.beta1**n_steps, np.sqrt(1 - optimizer.beta2**n_steps))
    n_trained = optimizer.spans[-1, STOP]
    part_start = n_trained * part // n_parts
    part_stop = n_trained * (part + 1) // n_parts

    for parameter in range(len(optimizer.spans)):
        start = optimizer.spans[parameter, START]
        stop = optimizer.spans[parameter, STOP]
        chunk_size = CHUNK_SIZE
        if optimizer.settings[parameter, IS_ORTHOGONALIZED]:  # Muon needs the whole matrix
            chunk_size = stop - start
        for at in range(start, stop, chunk_size):
            if not part_start <= at < part_stop:
                continue
            length = min(chunk_size, stop - at)
            dw = vector(batch.shards[0], at, length)
            for shard in range(1, batch.n_used_shards):
                add(dw, vector(batch.shards[shard], at, length))
            w = vector(task.weights[batch.member], at, length)
            m = vector(task.moments[0, batch.member], at, length)
            v = vector(task.moments[1, batch.member], at, length)
            update(optimizer, parameter, step, w, dw, m, v, scratch.spare)


@compiled
def predict_dev_rows(task: Task, scratch: Scratch, member: int, part: int, n_parts: int) -> None:
    """Store the logits of this part of a member's dev rows."""
    net = task.net
    dev_rows = task.dev_rows[member]
    for start in range(part * DEV_BATCH_SIZE, len(dev_rows), n_parts * DEV_BATCH_SIZE):
        if is_stopped(task):
            return
        rows = vector(dev_rows, start, DEV_BATCH_SIZE)
        passes.forward(net, task.weights[member], scratch, task.inputs, rows, 0.0, 0)
        z = matrix(scratch.a, net.unit_at[-1] * len(rows), net.widths[-1], len(rows))
        for output in range(len(z)):
            for row in range(len(rows)):
                task.dev_logits[member, output, start + row] = z[output, row]


@compiled
def train_member(
    task: Task, schedule: Schedule, member: int, group: Group, shards: Matrix, scratch: Scratch
) -> None:
    """Take part in a member's epoch, which has two stages for each batch and one for dev rows."""
    n_batches = (task.n_train[member] - 1) // task.batch_size + 1
    dev_stage = 2 * n_batches
    for stage in range(dev_stage + 1):
        # A thread begins with its own part, and then takes those that nobody else has claimed.
        for turn in range(group.size):
            part = (group.rank + turn) % group.size
            if not sharing.claim_part(group, stage, part):
                continue
            if stage == dev_stage:
                predict_dev_rows(task, scratch, member, part, group.size)
            else:
                batch = get_batch(task, schedule, member, stage // 2, shards)
                if stage % 2 == 0:
                    compute_gradient(task, scratch, batch, part, group.size)
                else:
                    update_weights(task, scratch, batch, part, group.size)
            sharing.finish_part(group)

        sharing.wait_for_stage(group, stage)
        if is_stopped(task):
            return


def train_epoch(task: Task, schedule: Schedule, queue: Queue, worker: Worker) -> None:
    """Take assignments until the queue is empty. Each thread calls this, through `jit.load`."""
    float_mode = denormals.start_flushing()
    while True:
        index = sharing.increment(queue.n_taken.ctypes)
        if index >= len(queue.assignments):
            denormals.restore(float_mode)
            return
        assignment = queue.assignments[index]
        rank = assignment[RANK]
        size = assignment[GROUP_SIZE]
        first = index - rank
        group = Group(rank, size, first, queue.n_claimed, queue.n_finished[first], task.stop)
        shards = worker.shards
        if size > 1:
            shards = task.group_shards[assignment[GROUP]]

        train_member(task, schedule, assignment[MEMBER], group, shards, worker.scratch)
        if rank == 0:
            sharing.increment(queue.n_trained.ctypes)
