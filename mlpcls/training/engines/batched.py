"""The `autograd` engine: the module, PyTorch's losses and PyTorch's optimizer steps, on any device."""

import contextlib
import itertools
import threading
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mlpcls.cores import usable_cores
from mlpcls.model.mlp import build, logits_in_chunks, row_losses
from mlpcls.training.engines import Epoch, Job
from mlpcls.training.engines.batched_optimizer import BatchedOptimizer
from mlpcls.training.engines.threads import torch_threads

SMALL_STEP_FLOPS = 2e7  # below this, waking a second thread costs more than it gives
MOST_STRETCH_STEPS = 10
MOST_STRETCH_VALUES = 2**24  # of a stretch's inputs and logits

_capturing = threading.Lock()  # a process can capture only one CUDA graph at a time


class BatchedEngine:
    """Steps are taken in stretches, whose rows are fetched and scored together.

    A stretch reads all that varies from device tensors and never asks for a value, so CUDA can replay it as a graph.
    """

    def __init__(self, job: Job) -> None:
        self.job = job
        self.config = job.config
        self.device = job.weights.device
        self.module = build(job.shape, job.weights)
        self.parameters = [self.module.get_parameter(name) for name in job.shape.trained()]
        self.inputs = self._tensor(job.inputs)
        self.labels = self._tensor(job.labels).long()
        self.class_weights = self._tensor(job.class_weights)
        self.dev_inputs = self.inputs[self._tensor(job.dev_rows)]
        self.updater = BatchedOptimizer(job)

        n_members = len(job.weights)
        self.n_steps = -(-job.n_train // job.batch_size)
        step_values = n_members * job.batch_size * (job.inputs.shape[1] + job.shape.n_outputs)
        self.stretch = int(np.clip(MOST_STRETCH_VALUES // step_values, 1, min(MOST_STRETCH_STEPS, self.n_steps.min())))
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

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        step_flops = self.job.shape.flops_per_row * self.job.batch_size * len(self.job.weights)
        n_threads = 1 if step_flops < SMALL_STEP_FLOPS else usable_cores(self.config.threads)
        gpu = self.device if self.device.type == "cuda" else -1
        with torch_threads(n_threads), torch.cuda.device(gpu), torch.enable_grad():
            yield

    def epoch(self, epoch: Epoch) -> tuple[np.ndarray, np.ndarray]:
        if self.device.type == "cuda" and not self.graphs:
            self.graphs = {n_steps: self._capture(n_steps) for n_steps in {1, self.stretch}}
        self.rows.copy_(torch.from_numpy(self._by_step(epoch.rows)))
        self.rates.copy_(torch.from_numpy(epoch.rates.T[..., None]))
        self.steps_taken.copy_(torch.from_numpy(epoch.first_step))
        self.dropout_keys.copy_(torch.from_numpy(epoch.dropout_keys))
        self.position.zero_()
        self.totals.zero_()
        n_steps = np.zeros_like(self.n_steps)
        n_steps[epoch.running] = self.n_steps[epoch.running]
        for start, stop in itertools.pairwise(sorted({0, *n_steps.tolist()})):
            with self._holding_still(np.flatnonzero(n_steps <= start)):
                self._advance(stop - start)
        dev_logits = torch.cat(list(logits_in_chunks(self.module, self.dev_inputs)), dim=1)
        return self.totals.cpu().numpy(), dev_logits.transpose(1, 2).contiguous().cpu().numpy()

    @contextlib.contextmanager
    def _holding_still(self, members: np.ndarray) -> Iterator[None]:
        """A step moves all members at once, so those that have stopped or run out of rows are put back afterwards."""
        if not len(members):
            yield
            return
        held = self._tensor(members)
        weights = self.job.weights[held]
        moments = self.job.moments[:, held]
        yield
        self.job.weights[held] = weights
        self.job.moments[:, held] = moments

    def _advance(self, n_steps: int) -> None:
        n_stretches, n_left = divmod(n_steps, self.stretch)
        for length in [self.stretch] * n_stretches + [1] * n_left:
            if self.graphs:
                self.graphs[length].replay()
            else:
                self.take_steps(length)

    def take_steps(self, n_steps: int) -> None:
        places = self.position + torch.arange(n_steps, device=self.device)
        rows = self.rows.index_select(0, places)
        real = self.real.index_select(0, places)
        rates = self.rates.index_select(0, places)
        labels = self.labels.take(rows)
        shares = self.class_weights.take(labels) * self.row_shares.index_select(0, places)
        inputs = functional.embedding(rows, self.inputs)
        logits = torch.cat([self._step(*batch) for batch in zip(inputs, labels, shares, rates, strict=True)])

        losses = row_losses(logits, labels.flatten(0, 1)).view(rows.shape)
        predicted = logits[..., 0] > 0 if logits.shape[2] == 1 else logits.argmax(2)
        hits = predicted.view(rows.shape) == labels
        self.totals += (torch.stack([losses, hits], dim=2) * real[:, :, None]).sum(3).sum(0, dtype=torch.float64)
        self.position += n_steps

    def _step(self, inputs: Tensor, labels: Tensor, shares: Tensor, rates: Tensor) -> Tensor:
        """`shares` has each row's weight in its member's loss. Returns the logits."""
        logits = self.module(inputs, self._dropout if self.config.dropout else None)
        losses = row_losses(logits, labels, self.config.label_smoothing)
        gradients = torch.autograd.grad((losses * shares).sum(), self.parameters)
        with torch.no_grad():
            self.updater.update(torch.cat([part.flatten(1) for part in gradients], dim=1), rates, self.steps_taken)
            self.steps_taken += 1
        return logits.detach()

    def _dropout(self, x: Tensor, layer: int) -> Tensor:
        """Masks hashed from member, step, layer and place: a shared generator would tie members to one another."""
        key = (self.dropout_keys + self.steps_taken * 0x9E3779B1 + layer * 0x85EBCA6B).int()
        bits = torch.arange(x[0].numel(), dtype=torch.int32, device=self.device) + key[:, None]
        for multiplier in (0x7FEB352D, 0x46CA68B5):
            bits = (bits ^ (bits >> 15)) * multiplier
        keep = bits >= int((self.config.dropout - 0.5) * 2**32)
        return x * keep.view(x.shape) / (1 - self.config.dropout)

    def _capture(self, n_steps: int) -> torch.cuda.CUDAGraph:
        """Capture needs warm-up steps on a side stream. They really step, so their work is undone."""
        stream = torch.cuda.Stream(self.device)
        graph = torch.cuda.CUDAGraph()
        with _capturing, self._holding_still(np.arange(len(self.job.weights))):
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
