"""An epoch in compiled code. Each step finds a batch's gradient, and then updates the weights."""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from mlpcls.training.engines import Epoch
from mlpcls.training.engines.compiled import derivatives as op
from mlpcls.training.engines.compiled.compiling import compiled, entry_point, teamwork
from mlpcls.training.engines.compiled.fastmath import f32, random_bits
from mlpcls.training.engines.compiled.intrinsics import matrix, vector
from mlpcls.training.engines.compiled.optimizers import Optimizer, Piece, Step, next_step, update
from mlpcls.training.engines.compiled.passes import Network, Scratch, Tile, backward, forward, logits
from mlpcls.training.engines.compiled.sharing import Turn
from mlpcls.training.engines.compiled.team import Team, is_stopped, meet

DEV_TILE = 128
PIECE = 2048  # parameters updated at a time, while their summed gradient is still in the nearest cache


class Task(NamedTuple):
    """The rows, and how the network is shown them."""

    inputs: ndarray
    labels: ndarray
    class_weights: ndarray
    batch_size: int
    tile: int  # a batch is worked through this many rows at a time
    dropout: float
    smoothing: float


class Members(NamedTuple):
    weights: ndarray  # [K, P]
    moments: ndarray  # [2, K, P]
    n_train: ndarray  # [K]
    dev_rows: ndarray  # [K, n]
    totals: ndarray  # [K, lanes, 2 or more]: the epoch's summed loss and hits
    dev_logits: ndarray  # [K, outputs, n]


class Worker(NamedTuple):
    """One thread."""

    team: Team
    rank: int  # its place in the team
    scratch: Scratch


class Batch(NamedTuple):
    rows: ndarray
    dropout_key: int
    lanes: ndarray  # [lanes, P]: the batch's gradient is their sum


@entry_point
def train_epoch(
    net: Network, task: Task, optimizer: Optimizer, members: Members, epoch: Epoch, turn: Turn, worker: Worker
) -> None:
    """This thread's part in one turn of the epoch. A member's last turn also predicts its dev rows."""
    team = worker.team
    for k in turn.members:
        rows = vector(epoch.rows[k], 0, members.n_train[k])
        n_steps = (len(rows) + task.batch_size - 1) // task.batch_size
        for i in range(turn.start, min(turn.stop, n_steps)):
            start = i * task.batch_size
            n_taken = epoch.first_step[k] + i
            n_rows = min(task.batch_size, len(rows) - start)
            n_tiles = (n_rows + task.tile - 1) // task.tile
            key = int(random_bits(epoch.dropout_keys[k] + n_taken * 0x9E3779B1)) + start
            batch = Batch(vector(rows, start, n_rows), key, team.gradients[:n_tiles])

            find_gradient(net, task, members.weights[k], batch, worker, members.totals[k])
            meet(team)
            if is_stopped(team):
                return
            step = next_step(optimizer, np.float64(epoch.rates[k, i]), n_taken)
            update_weights(optimizer, members, k, batch, worker, step)
            meet(team)
        if turn.start < n_steps <= turn.stop:
            predict_dev_rows(net, task, members, k, worker)


@teamwork
def find_gradient(net: Network, task: Task, w: ndarray, batch: Batch, worker: Worker, totals: ndarray) -> None:
    """Forward, loss and backward, for each tile of this thread's lanes."""
    s = worker.scratch
    n_lanes = len(batch.lanes)
    for lane in range(worker.rank, n_lanes, worker.team.size):
        for i, start in enumerate(range(lane * task.tile, len(batch.rows), n_lanes * task.tile)):
            if is_stopped(worker.team):
                return
            rows = vector(batch.rows, start, task.tile)
            tile = Tile(task.inputs, rows, task.dropout, batch.dropout_key + start)
            forward(net, w, s, tile)
            tile_loss, tile_hits = loss(net, task, s, rows, len(batch.rows))
            totals[lane, 0] += tile_loss
            totals[lane, 1] += tile_hits
            # A lane's first tile writes its gradient, and later ones add theirs.
            backward(net, w, s, tile, s.tile_gradient if i else batch.lanes[lane])
            if i:
                add(batch.lanes[lane], s.tile_gradient)


@compiled
def loss(net: Network, task: Task, s: Scratch, rows: ndarray, n_batch_rows: int) -> Any:
    """The tile's summed loss and hits. The gradient at the logits goes into the scratch."""
    n = len(rows)
    z = logits(net, s, n)
    dz = matrix(s.d, net.unit_at[-1] * n, len(z), n)
    y = vector(s.labels, 0, n)
    share = vector(s.per_row, 0, n)
    for row in range(n):
        y[row] = task.labels[rows[row]]
        share[row] = task.class_weights[y[row]] / f32(n_batch_rows)
    if len(z) == 1:
        op.bce_backward(z[0], y, share, f32(task.smoothing), dz[0])
        return op.bce_forward(z[0], y)
    totals = op.softmax_cross_entropy_forward(z, y, dz, matrix(s.per_row, n, 3, n))
    op.softmax_cross_entropy_backward(dz, y, share, f32(task.smoothing))
    return totals


@teamwork
def update_weights(optimizer: Optimizer, members: Members, k: int, batch: Batch, worker: Worker, step: Step) -> None:
    """One optimizer step, on the pieces that start within this thread's share of the weights."""
    w = vector(members.weights[k], 0, optimizer.spans[-1, 1])
    low = len(w) * worker.rank // worker.team.size
    high = len(w) * (worker.rank + 1) // worker.team.size
    for parameter in range(len(optimizer.spans)):
        end = optimizer.spans[parameter, 1]
        for at in range(optimizer.spans[parameter, 0], end, PIECE):
            if not low <= at < high:
                continue
            n = min(PIECE, end - at)
            dw = vector(batch.lanes[0], at, n)
            for lane in range(1, len(batch.lanes)):
                add(dw, vector(batch.lanes[lane], at, n))
            first_moment = vector(members.moments[0, k], at, n)
            second_moment = vector(members.moments[1, k], at, n)
            update(optimizer, Piece(vector(w, at, n), dw, first_moment, second_moment), parameter, step)


@teamwork
def predict_dev_rows(net: Network, task: Task, members: Members, k: int, worker: Worker) -> None:
    dev_rows = members.dev_rows[k]
    for start in range(worker.rank * DEV_TILE, len(dev_rows), worker.team.size * DEV_TILE):
        if is_stopped(worker.team):
            return
        rows = vector(dev_rows, start, DEV_TILE)
        forward(net, members.weights[k], worker.scratch, Tile(task.inputs, rows, 0.0, start))
        z = logits(net, worker.scratch, len(rows))
        for output in range(len(z)):
            for row in range(len(rows)):
                members.dev_logits[k, output, start + row] = z[output, row]


@compiled
def add(total: ndarray, part: ndarray) -> None:
    for i in range(len(total)):
        total[i] += part[i]
