"""Takes the members' steps together, in blocks that CUDA replays as graphs."""

import contextlib
import itertools
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mlpcls.config.support import ANY_VALUE, SupportedSettings
from mlpcls.engines.batched.dropout import HashedDropout
from mlpcls.engines.batched.optimizer import OPTIMIZERS, BatchedOptimizer
from mlpcls.engines.layout import Layout
from mlpcls.engines.trainer import EpochPlan, padded
from mlpcls.model.mlp import row_losses
from mlpcls.model.modules import build_module, to_tensor
from mlpcls.training.job import Job
from mlpcls.training.member_runner import torch_settings

MAX_BLOCK_STEPS = 10
MAX_BLOCK_VALUES = 2**24  # of a block's inputs and logits
MAX_DEV_VALUES = 2**26  # that scoring the dev rows holds at a time
N_WARMUP_STEPS = 3  # before a capture, as PyTorch's documentation advises
GOLDEN_RATIO_HASH = 0x9E3779B1  # spreads consecutive steps over the keys of dropout

_capturing = threading.Lock()  # a process can capture only one CUDA graph at a time


class BatchedEngine:
    """Steps are taken in blocks, whose rows are fetched and scored together.

    A block reads all that varies from device tensors, and never asks the device for a value. So
    CUDA can replay it as a graph.
    """

    SETTINGS: ClassVar[SupportedSettings] = {
        "hidden_size": ANY_VALUE,
        "activation": ANY_VALUE,
        "bias": ANY_VALUE,
        "dropout": ANY_VALUE,
        "embedding": ANY_VALUE,
        "steps": ANY_VALUE,
        "input_scale": ANY_VALUE,
        "loss": ANY_VALUE,
        "label_smoothing": ANY_VALUE,
        "momentum": ANY_VALUE,
        "beta2": ANY_VALUE,
        "weight_decay": ANY_VALUE,
        "l1": ANY_VALUE,
        "layer_rates": ANY_VALUE,
        "optimizer": OPTIMIZERS,
    }

    def __init__(self, job: Job, weights: Tensor, moments: Tensor) -> None:
        self.job = job
        self.config = job.config
        self.weights = weights
        self.moments = moments
        self.device = weights.device
        self.optimizer = BatchedOptimizer(job, weights, moments)
        self.graphs: dict[int, torch.cuda.CUDAGraph] = {}  # by their number of steps

        # One module serves all members, each with its own row of `weights`.
        layout = Layout(job.architecture)
        self.module = build_module(job.architecture).to(self.device)
        self.module.dropout = HashedDropout(job.config.dropout, len(job.architecture.hidden))
        self.stacked = {name: view.detach() for name, view in layout.views(weights).items()}
        self.parameters = [self.stacked[name].requires_grad_() for name in layout.trained]

        self.inputs = self._tensor(job.inputs)
        self.labels = self._tensor(job.labels.astype(np.int64))
        self.loss_weights = self._tensor(job.loss_weights)
        self.row_weights = self._tensor(job.row_weights.astype(np.float32))
        dev_rows = padded([member.dev_rows for member in job.members])
        self.dev_inputs = self.inputs[self._tensor(dev_rows)]

        n_members = len(job.members)
        self.n_steps = np.array([job.n_batches(member) for member in job.members])
        values_per_row = job.inputs.shape[1] + job.architecture.n_outputs
        affordable_steps = MAX_BLOCK_VALUES // (n_members * job.batch_size * values_per_row)
        self.block_steps = max(1, min(affordable_steps, MAX_BLOCK_STEPS, int(self.n_steps.min())))
        is_row = np.arange(self.n_steps.max() * job.batch_size) < job.n_train[:, None]
        self.is_row = self._tensor(self._by_step(is_row)).float()  # 0 on padding
        self.row_shares = self.is_row / self.is_row.sum(2, keepdim=True).clamp(min=1)

        # What each epoch fills in.
        self.rows = torch.zeros_like(self.is_row, dtype=torch.int64)  # [steps, members, batch]
        self.rates = torch.zeros(*self.is_row.shape[:2], 1, device=self.device)
        self.steps_taken = torch.zeros(n_members, dtype=torch.int64, device=self.device)
        self.dropout_keys = torch.zeros_like(self.steps_taken)
        self.next_step = torch.zeros(1, dtype=torch.int64, device=self.device)  # of the epoch
        self.totals = torch.zeros(n_members, 2, dtype=torch.float64, device=self.device)

    @staticmethod
    def from_numpy(values: np.ndarray, device: str) -> Tensor:
        return to_tensor(values, device).clone()

    @staticmethod
    def to_numpy(values: Tensor) -> np.ndarray:
        return values.cpu().numpy()

    def running(self) -> AbstractContextManager[None]:
        return torch_settings(self.job, len(self.job.members))

    def run_epoch(self, plan: EpochPlan) -> tuple[np.ndarray, np.ndarray]:
        if self.device.type == "cuda" and not self.graphs:
            self.graphs = {n_steps: self._capture(n_steps) for n_steps in {1, self.block_steps}}
        self.rows.copy_(torch.from_numpy(self._by_step(plan.rows)))
        self.rates.copy_(torch.from_numpy(plan.rates.T[..., None]))
        self.steps_taken.copy_(torch.from_numpy(plan.first_step))
        self.dropout_keys.copy_(torch.from_numpy(plan.dropout_keys))
        self.next_step.zero_()
        self.totals.zero_()

        # Members with fewer rows have fewer steps, and those that have stopped have none.
        n_steps = np.zeros_like(self.n_steps)
        n_steps[plan.running] = self.n_steps[plan.running]
        for start, stop in itertools.pairwise(sorted({0, *n_steps.tolist()})):
            with self._frozen(np.flatnonzero(n_steps <= start)):
                self._advance(stop - start)
        return self.totals.cpu().numpy(), self._dev_logits()

    def take_steps(self, n_steps: int) -> None:
        """Take the epoch's next steps, and add their losses and hits to `totals`."""
        self.module.train()
        steps = self.next_step + torch.arange(n_steps, device=self.device)
        rows = self.rows.index_select(0, steps)
        rates = self.rates.index_select(0, steps)
        labels = self.labels.take(rows)
        loss_shares = self.loss_weights.take(rows) * self.row_shares.index_select(0, steps)
        inputs = functional.embedding(rows, self.inputs)
        batches = zip(inputs, labels, loss_shares, rates, strict=True)
        logits = torch.cat([self._step(*batch) for batch in batches])

        losses = row_losses(logits.flatten(0, 1), labels.flatten()).view(rows.shape)
        predictions = logits[..., 0] > 0 if logits.shape[2] == 1 else logits.argmax(2)
        hits = predictions.view(rows.shape) == labels
        row_weights = self.is_row.index_select(0, steps) * self.row_weights.take(rows)
        weighted = torch.stack([losses, hits], dim=2) * row_weights[:, :, None]
        self.totals += weighted.sum(3).sum(0, dtype=torch.float64)
        self.next_step += n_steps

    def _step(self, inputs: Tensor, labels: Tensor, loss_shares: Tensor, rates: Tensor) -> Tensor:
        """Take one step, and return its logits. `loss_shares` weigh each member's rows."""
        logits = self._forward(inputs)
        losses = row_losses(logits.flatten(0, 1), labels.flatten(), self.config.label_smoothing)
        loss = (losses * loss_shares.flatten()).sum()
        gradients = torch.autograd.grad(loss, self.parameters)
        with torch.no_grad():
            self.optimizer.step(gradients, rates, self.steps_taken)
            self.steps_taken += 1
        return logits.detach()

    def _forward(self, inputs: Tensor) -> Tensor:
        """From a batch for each member, `[members, rows, columns]`, to its logits."""

        def forward_one_member(tensors: dict[str, Tensor], rows: Tensor) -> Tensor:
            return torch.func.functional_call(self.module, tensors, rows)

        tensors = dict(self.stacked)
        if self.config.dropout:
            tensors["dropout.key"] = self.dropout_keys + self.steps_taken * GOLDEN_RATIO_HASH
        return torch.vmap(forward_one_member)(tensors, inputs)

    @torch.no_grad()
    def _dev_logits(self) -> np.ndarray:
        """`[members, outputs, rows]`."""
        architecture = self.job.architecture
        n_members = len(self.weights)
        if not self.dev_inputs.shape[1]:
            return np.zeros((n_members, architecture.n_outputs, 0), np.float32)
        self.module.eval()
        chunk_size = architecture.rows_per_chunk(MAX_DEV_VALUES // n_members)
        chunks = self.dev_inputs.split(chunk_size, dim=1)
        logits = torch.cat([self._forward(chunk) for chunk in chunks], dim=1)
        return logits.transpose(1, 2).contiguous().cpu().numpy()

    @contextlib.contextmanager
    def _frozen(self, members: np.ndarray) -> Iterator[None]:
        """Undoes the block's steps for these members, since a step moves all members at once."""
        if not len(members):
            yield
            return
        indices = self._tensor(members)
        weights = self.weights[indices]
        moments = self.moments[:, indices]
        yield
        self.weights[indices] = weights
        self.moments[:, indices] = moments

    def _advance(self, n_steps: int) -> None:
        """Take whole blocks of steps, and then single steps."""
        n_blocks, n_single = divmod(n_steps, self.block_steps)
        for length in [self.block_steps] * n_blocks + [1] * n_single:
            if self.graphs:
                self.graphs[length].replay()
            else:
                self.take_steps(length)

    def _capture(self, n_steps: int) -> torch.cuda.CUDAGraph:
        """Record so many steps as a graph. The warm-up steps really step, so they are undone."""
        stream = torch.cuda.Stream(self.device)
        graph = torch.cuda.CUDAGraph()
        with _capturing, self._frozen(np.arange(len(self.weights))):
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(N_WARMUP_STEPS):
                    self.next_step.zero_()
                    self.take_steps(1)
            torch.cuda.current_stream().wait_stream(stream)
            # By default it reuses a stream of the first GPU it saw, and blocks other threads.
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                self.take_steps(n_steps)
        return graph

    def _by_step(self, rows: np.ndarray) -> np.ndarray:
        """From `[members, steps × batch]` to `[steps, members, batch]`."""
        by_member = rows.reshape(len(rows), -1, self.job.batch_size)
        return np.ascontiguousarray(by_member.swapaxes(0, 1))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)
