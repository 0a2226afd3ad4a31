"""The `autograd` engine: the module, PyTorch's losses and PyTorch's optimizer steps, on any device."""

import contextlib
import math
import threading
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mlpcls.cores import usable_cores
from mlpcls.model.network import build, logits_in_chunks, row_losses
from mlpcls.training.engines import Epoch, Job
from mlpcls.training.engines.threads import torch_threads
from mlpcls.training.engines.updating import Updater

SMALL_STEP_FLOPS = 2e7  # below this, waking a second thread costs more than it gives

_capturing = threading.Lock()  # a process can capture only one CUDA graph at a time


class Autograd:
    """A step reads all that varies from device tensors and never asks for a value, so CUDA can replay it as a graph."""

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
        self.updater = Updater(job)

        n_members = len(job.weights)
        self.n_steps = math.ceil(job.n_train.max() / job.batch_size)
        real = np.arange(self.n_steps * job.batch_size) < job.n_train[:, None]
        self.real = self._tensor(real.reshape(n_members, self.n_steps, -1)).float()  # 0 on padding
        self.has_empty_batches = not real[:, -job.batch_size].all()
        self.rows = torch.zeros_like(self.real, dtype=torch.int64)
        self.rates = torch.zeros(n_members, self.n_steps, device=self.device)
        self.steps_taken = torch.zeros(n_members, dtype=torch.int64, device=self.device)
        self.dropout_keys = torch.zeros_like(self.steps_taken)
        self.position = torch.zeros(1, dtype=torch.int64, device=self.device)
        self.totals = torch.zeros(n_members, 2, dtype=torch.float64, device=self.device)
        self.graph: torch.cuda.CUDAGraph | None = None

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        step_flops = self.job.shape.flops_per_row * self.job.batch_size * len(self.job.weights)
        n_threads = 1 if step_flops < SMALL_STEP_FLOPS else usable_cores(self.config.threads)
        gpu = self.device if self.device.type == "cuda" else -1
        with torch_threads(n_threads), torch.cuda.device(gpu), torch.enable_grad():
            yield

    def epoch(self, epoch: Epoch) -> tuple[np.ndarray, np.ndarray]:
        if self.device.type == "cuda" and self.graph is None:
            self.graph = self._capture()
        self.rows.copy_(torch.from_numpy(epoch.rows).view(self.rows.shape))
        self.rates.copy_(torch.from_numpy(epoch.rates))
        self.steps_taken.copy_(torch.from_numpy(epoch.first_step))
        self.dropout_keys.copy_(torch.from_numpy(epoch.dropout_keys))
        self.position.zero_()
        self.totals.zero_()
        take_step = self.graph.replay if self.graph else self.step
        with self._holding_still(np.delete(np.arange(len(self.job.weights)), epoch.running).tolist()):
            for _ in range(self.n_steps):
                take_step()
        dev_logits = torch.cat(list(logits_in_chunks(self.module, self.dev_inputs)), dim=1)
        return self.totals.cpu().numpy(), dev_logits.transpose(1, 2).contiguous().cpu().numpy()

    @contextlib.contextmanager
    def _holding_still(self, members: list[int]) -> Iterator[None]:
        """A step moves all members at once, so those that have stopped are put back afterwards."""
        before = {k: (self.job.weights[k].clone(), self.job.moments[:, k].clone()) for k in members}
        yield
        for k, (weights, moments) in before.items():
            self.job.weights[k] = weights
            self.job.moments[:, k] = moments

    def step(self) -> None:
        rows = self.rows.index_select(1, self.position)[:, 0]  # [K, batch]
        real = self.real.index_select(1, self.position)[:, 0]  # [K, batch]
        rates = self.rates.index_select(1, self.position)  # [K, 1]
        labels = self.labels.take(rows)
        logits = self.module(functional.embedding(rows, self.inputs), self._dropout if self.config.dropout else None)
        losses = row_losses(logits, labels, self.config.label_smoothing)
        n_real = real.sum(1, keepdim=True)
        shares = self.class_weights.take(labels) * real / n_real.clamp(min=1)
        gradients = torch.autograd.grad((losses * shares).sum(), self.parameters)
        with torch.no_grad():
            before = self.job.moments.clone() if self.has_empty_batches else None
            gradient = torch.cat([part.flatten(1) for part in gradients], dim=1)
            self.updater.update(gradient, rates * (n_real > 0), self.steps_taken)
            if before is not None:  # a batch that is all padding takes no step
                self.job.moments.copy_(torch.where(n_real > 0, self.job.moments, before))
            plain = row_losses(logits, labels) if self.config.label_smoothing else losses
            predicted = logits[..., 0] > 0 if logits.shape[2] == 1 else logits.argmax(2)
            self.totals += (torch.stack([plain, predicted == labels], dim=1) * real[:, None]).sum(2)
            self.position += 1
            self.steps_taken += 1

    def _dropout(self, x: Tensor, layer: int) -> Tensor:
        """Masks hashed from member, step, layer and place: a shared generator would tie members to one another."""
        key = (self.dropout_keys + self.steps_taken * 0x9E3779B1 + layer * 0x85EBCA6B).int()
        bits = torch.arange(x[0].numel(), dtype=torch.int32, device=self.device) + key[:, None]
        for multiplier in (0x7FEB352D, 0x46CA68B5):
            bits = (bits ^ (bits >> 15)) * multiplier
        keep = bits >= int((self.config.dropout - 0.5) * 2**32)
        return x * keep.view(x.shape) / (1 - self.config.dropout)

    def _capture(self) -> torch.cuda.CUDAGraph:
        """Capture needs warm-up steps on a side stream. They really step, so their work is undone."""
        stream = torch.cuda.Stream(self.device)
        graph = torch.cuda.CUDAGraph()
        with _capturing, self._holding_still(list(range(len(self.job.weights)))):
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(3):
                    self.position.zero_()
                    self.step()
            torch.cuda.current_stream().wait_stream(stream)
            # Left to itself, it would reuse a stream of the first GPU it saw, and forbid other threads' work.
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                self.step()
        return graph

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)
