"""The engine for a GPU: the plain module under `vmap`, so that one step trains all members."""

import contextlib
import itertools
import math
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mlpcls.engines.epochs import Epoch, padded, torch_settings
from mlpcls.ensemble.state import State
from mlpcls.model.mlp import row_losses
from mlpcls.model.modules import construct
from mlpcls.planning.presets import DECOUPLED
from mlpcls.training.job import Job
from mlpcls.training.optimizers import muon_step, update

MAX_PIECES = 32  # about as many tensors as CUDA's Adam takes in one launch
PIECE_MULTIPLE = 2048
MAX_BLOCK_STEPS = 10
MAX_BLOCK_VALUES = 2**24  # of a block's inputs and logits

_capturing = threading.Lock()  # a process can capture only one CUDA graph at a time


class BatchedEngine:
    """Steps are taken in blocks, whose rows are fetched and scored together.

    A block reads all that varies from device tensors and never asks for a value, so CUDA can replay it as a graph.
    """

    def __init__(self, job: Job, state: State) -> None:
        self.job = job
        self.config = job.config
        self.weights = state.weights
        self.moments = state.moments
        self.device = state.weights.device
        self.module = construct(job.architecture).to(self.device)
        self.module.dropout = _HashedDropout(job.config.dropout, len(job.architecture.hidden))
        self.stacked = {
            path: view.detach()
            for path, view in job.architecture.module_tensors(state.weights).items()
        }
        self.parameters = [
            self.stacked[job.architecture.module_path(name)].requires_grad_()
            for name in job.architecture.trained()
        ]
        self.inputs, self.labels, self.loss_weights = (
            tensor.to(self.device) for tensor in job.tensors
        )
        self.row_weights = self._tensor(job.row_weights.astype(np.float32))
        self.dev_inputs = self.inputs[
            self._tensor(padded([member.dev_rows for member in job.members]))
        ]
        self.optimizer = _BatchedOptimizer(job, state)

        n_members = len(job.members)
        self.n_steps = -(-job.n_train // job.batch_size)
        step_values = (
            n_members * job.batch_size * (job.inputs.shape[1] + job.architecture.n_outputs)
        )
        self.block = int(
            np.clip(MAX_BLOCK_VALUES // step_values, 1, min(MAX_BLOCK_STEPS, self.n_steps.min()))
        )
        real = np.arange(self.n_steps.max() * job.batch_size) < job.n_train[:, None]
        self.real = self._tensor(self._by_step(real)).float()  # 0 on padding
        self.row_shares = self.real / self.real.sum(2, keepdim=True).clamp(min=1)
        self.rows = torch.zeros_like(self.real, dtype=torch.int64)
        self.rates = torch.zeros(*self.real.shape[:2], 1, device=self.device)
        self.steps_taken = torch.zeros(n_members, dtype=torch.int64, device=self.device)
        self.dropout_keys = torch.zeros_like(self.steps_taken)
        self.position = torch.zeros(1, dtype=torch.int64, device=self.device)
        self.totals = torch.zeros(n_members, 2, dtype=torch.float64, device=self.device)
        self.graphs: dict[int, torch.cuda.CUDAGraph] = {}  # by their number of steps

    def running(self) -> AbstractContextManager[None]:
        return torch_settings(self.job, len(self.job.members))

    def epoch(self, epoch: Epoch) -> tuple[np.ndarray, np.ndarray]:
        if self.device.type == "cuda" and not self.graphs:
            self.graphs = {n_steps: self._capture(n_steps) for n_steps in {1, self.block}}
        self.rows.copy_(torch.from_numpy(self._by_step(epoch.rows)))
        self.rates.copy_(torch.from_numpy(epoch.rates.T[..., None]))
        self.steps_taken.copy_(torch.from_numpy(epoch.first_step))
        self.dropout_keys.copy_(torch.from_numpy(epoch.dropout_keys))
        self.position.zero_()
        self.totals.zero_()
        n_steps = np.zeros_like(self.n_steps)
        n_steps[epoch.running] = self.n_steps[epoch.running]
        for start, stop in itertools.pairwise(sorted({0, *n_steps.tolist()})):
            with self._frozen(np.flatnonzero(n_steps <= start)):
                self._advance(stop - start)
        return self.totals.cpu().numpy(), self._dev_logits().transpose(
            1, 2
        ).contiguous().cpu().numpy()

    @torch.no_grad()
    def _dev_logits(self) -> Tensor:
        if not self.dev_inputs.shape[1]:
            return torch.zeros(len(self.weights), 0, self.job.architecture.n_outputs)
        self.module.eval()
        chunks = self.dev_inputs.split(
            self.job.architecture.rows_per_chunk(2**26 // len(self.weights)), dim=1
        )
        return torch.cat([self._forward(chunk) for chunk in chunks], dim=1)

    def _forward(self, inputs: Tensor) -> Tensor:
        """From a batch for each member, `[members, rows, columns]`, to its logits."""

        def of_one_member(tensors: dict[str, Tensor], rows: Tensor) -> Tensor:
            return torch.func.functional_call(self.module, tensors, rows)

        keys = (
            {"dropout.key": self.dropout_keys + self.steps_taken * 0x9E3779B1}
            if self.config.dropout
            else {}
        )
        return torch.vmap(of_one_member)(self.stacked | keys, inputs)

    @contextlib.contextmanager
    def _frozen(self, members: np.ndarray) -> Iterator[None]:
        """A step moves all members at once, so those that have stopped or run out of rows are put back afterwards."""
        if not len(members):
            yield
            return
        held = self._tensor(members)
        weights = self.weights[held]
        moments = self.moments[:, held]
        yield
        self.weights[held] = weights
        self.moments[:, held] = moments

    def _advance(self, n_steps: int) -> None:
        n_blocks, n_left = divmod(n_steps, self.block)
        for length in [self.block] * n_blocks + [1] * n_left:
            if self.graphs:
                self.graphs[length].replay()
            else:
                self.take_steps(length)

    def take_steps(self, n_steps: int) -> None:
        self.module.train()
        places = self.position + torch.arange(n_steps, device=self.device)
        rows = self.rows.index_select(0, places)
        weights = self.real.index_select(0, places) * self.row_weights.take(rows)
        rates = self.rates.index_select(0, places)
        labels = self.labels.take(rows)
        shares = self.loss_weights.take(rows) * self.row_shares.index_select(0, places)
        inputs = functional.embedding(rows, self.inputs)
        logits = torch.cat(
            [self._step(*batch) for batch in zip(inputs, labels, shares, rates, strict=True)]
        )

        losses = row_losses(logits.flatten(0, 1), labels.flatten()).view(rows.shape)
        predicted = logits[..., 0] > 0 if logits.shape[2] == 1 else logits.argmax(2)
        hits = predicted.view(rows.shape) == labels
        self.totals += (
            (torch.stack([losses, hits], dim=2) * weights[:, :, None])
            .sum(3)
            .sum(0, dtype=torch.float64)
        )
        self.position += n_steps

    def _step(self, inputs: Tensor, labels: Tensor, shares: Tensor, rates: Tensor) -> Tensor:
        """`shares` has each row's weight in its member's loss. Returns the logits."""
        logits = self._forward(inputs)
        losses = row_losses(logits.flatten(0, 1), labels.flatten(), self.config.label_smoothing)
        gradients = torch.autograd.grad((losses * shares.flatten()).sum(), self.parameters)
        with torch.no_grad():
            self.optimizer.step(gradients, rates, self.steps_taken)
            self.steps_taken += 1
        return logits.detach()

    def _capture(self, n_steps: int) -> torch.cuda.CUDAGraph:
        """Capture needs warm-up steps on a side stream. They really step, so their work is undone."""
        stream = torch.cuda.Stream(self.device)
        graph = torch.cuda.CUDAGraph()
        with _capturing, self._frozen(np.arange(len(self.weights))):
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(3):
                    self.position.zero_()
                    self.take_steps(1)
            torch.cuda.current_stream().wait_stream(stream)
            # Left to itself, it would reuse a stream of the first GPU it saw, and forbid other threads' work.
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                self.take_steps(n_steps)
        return graph

    def _by_step(self, rows: np.ndarray) -> np.ndarray:
        """From `[K, steps × batch]` to `[steps, K, batch]`."""
        return np.ascontiguousarray(rows.reshape(len(rows), -1, self.job.batch_size).swapaxes(0, 1))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)


class _HashedDropout(nn.Module):
    """Masks hashed from member, step, layer and place: a shared generator would tie members to one another."""

    key: Tensor

    def __init__(self, p: float, n_layers: int) -> None:
        super().__init__()
        self.p = p
        self.layers = itertools.cycle(range(n_layers))  # each hidden layer calls it in turn
        self.register_buffer("key", torch.zeros((), dtype=torch.int64))

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p):
            return x
        key = (self.key + next(self.layers) * 0x85EBCA6B).int()
        bits = torch.arange(x.numel(), dtype=torch.int32, device=x.device) + key
        for multiplier in (0x7FEB352D, 0x46CA68B5):
            bits = (bits ^ (bits >> 15)) * multiplier
        keep = bits >= int((self.p - 0.5) * 2**32)
        return x * keep.view(x.shape) / (1 - self.p)


class _BatchedOptimizer:
    """Updates all members' flat weights, each at a learning rate of its own. It never asks the device for a value."""

    def __init__(self, job: Job, state: State) -> None:
        self.config = job.config
        spans = job.architecture.trained()
        sizes = [span.stop - span.start for span in spans.values()]
        self.weights = state.weights[:, : sum(sizes)]
        self.first, self.second = state.moments[..., : sum(sizes)]
        self.move = self.weights.new_empty(self.weights.shape)
        self.gradient = torch.zeros_like(state.weights)
        views = job.architecture.module_tensors(self.gradient)
        self.gradient_views = [views[job.architecture.module_path(name)] for name in spans]
        per_parameter = np.array([job.update_settings(name) for name in spans], np.float32)
        per_weight = torch.from_numpy(per_parameter.T.repeat(sizes, axis=1))
        self.lr_factor, self.decay, self.l1, _ = per_weight.to(state.weights.device)
        self.shape = job.architecture
        self.orthogonalized = [
            name for name in spans if job.update_settings(name).is_orthogonalized
        ]
        # CUDA's Adam gives each tensor one block of threads for 65,536 values, which leaves most of a GPU idle.
        n_pieces = max(1, MAX_PIECES // len(self.weights)) if self.weights.is_cuda else 1
        self.piece = PIECE_MULTIPLE * math.ceil(sum(sizes) / n_pieces / PIECE_MULTIPLE)

    def step(self, gradients: tuple[Tensor, ...], rates: Tensor, steps_taken: Tensor) -> None:
        """`rates` is `[members, 1]`, and `steps_taken` is `[members]`."""
        config = self.config
        for view, found in zip(self.gradient_views, gradients, strict=True):
            view.copy_(found)
        gradient = self.gradient[:, : self.weights.shape[1]]
        if config.l1:
            gradient.addcmul_(self.weights.sign(), self.l1)
        if config.weight_decay and config.optimizer in DECOUPLED:
            self.weights.mul_(1 - rates * self.decay)
        elif config.weight_decay:
            gradient.addcmul_(self.weights, self.decay)
        self._find_move(gradient, steps_taken)
        self.weights.addcmul_(self.move, rates * self.lr_factor)

    def _find_move(self, gradient: Tensor, steps_taken: Tensor) -> None:
        """PyTorch's steps take one rate, so they step from zero at rate 1, and each member scales that move."""
        move = self.move.zero_()
        if self.config.optimizer in ("sgd", "rmsprop"):
            update(
                self.config, 1.0, [move], [gradient], [self.first], [self.second], [torch.zeros(())]
            )
            return
        # Adam takes all weights in one launch. It keeps Muon's momentum too, and Muon's moves then replace its own.
        moves, gradients, firsts, seconds = map(
            self._pieces, (move, gradient, self.first, self.second)
        )
        steps = steps_taken[:, None].expand(-1, len(moves) // len(move)).float().flatten()
        update(
            self.config,
            1.0,
            moves,
            gradients,
            firsts,
            seconds,
            list(steps),
            fused=True,
            capturable=move.is_cuda,
        )
        for name in self.orthogonalized:
            span, size = self.shape.spans()[name], (len(move), *self.shape.parameters()[name])
            own_gradient, mean = (each[:, span].view(size).mT for each in (gradient, self.first))
            move[:, span] = -muon_step(own_gradient, mean, self.config.momentum).mT.flatten(1)

    def _pieces(self, values: Tensor) -> list[Tensor]:
        return [piece for own in values for piece in own.split(self.piece)]
