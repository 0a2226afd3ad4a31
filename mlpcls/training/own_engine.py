"""Steps for a user's own module: a plain PyTorch loop, for one member after another."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from mlpcls import metrics
from mlpcls.cores import usable_cores
from mlpcls.errors import InputError
from mlpcls.model import custom_module
from mlpcls.model.custom import CustomArchitecture, OwnCodeError, users_code
from mlpcls.model.mlp import row_losses
from mlpcls.training.engines import Epoch, Job
from mlpcls.training.engines.batched import SMALL_STEP_FLOPS
from mlpcls.training.engines.batched_optimizer import BatchedOptimizer
from mlpcls.training.engines.threads import torch_threads


class OwnEngine:
    def __init__(self, job: Job, shape: CustomArchitecture) -> None:
        self.job = job
        self.shape = shape
        self.device = job.weights.device
        self.modules = [custom_module.restored(shape, flat) for flat in job.weights]
        self.parameters = [[module.get_parameter(name) for name, _ in shape.learnt] for module in self.modules]
        self.updaters = [BatchedOptimizer(job, slice(k, k + 1)) for k in range(len(job.weights))]
        self.inputs = self._tensor(job.inputs)
        self.labels = self._tensor(job.labels).long()
        self.class_weights = self._tensor(job.class_weights)
        self.dev_inputs = self.inputs[self._tensor(job.dev_rows)]
        self.dev_logits = np.zeros((len(job.weights), shape.n_outputs, job.dev_rows.shape[1]), np.float32)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        is_small = self.shape.flops_per_row * self.job.batch_size < SMALL_STEP_FLOPS
        n_threads = 1 if is_small else usable_cores(self.job.config.threads)
        on_device = torch.cuda.device(self.device if self.device.type == "cuda" else -1)
        with torch_threads(n_threads), on_device, custom_module.seeded(0, self.device), torch.enable_grad():
            yield

    def epoch(self, epoch: Epoch) -> tuple[np.ndarray, np.ndarray]:
        totals = np.zeros((len(self.modules), 2))
        for k in epoch.running.tolist():
            # Dropout then depends on the member and the epoch alone, so a resumed run draws the same masks.
            custom_module.reseed(int(epoch.dropout_keys[k] + epoch.first_step[k]) % 2**32, self.device)
            totals[k] = self._train(k, epoch)
            custom_module.keep_buffers(self.modules[k], self.shape, self.job.weights[k])
            dev_logits = custom_module.logits_in_eval_mode(self.modules[k], self.dev_inputs[k], self.shape)
            self.dev_logits[k] = dev_logits.T.cpu().numpy()
        return totals, self.dev_logits

    def _train(self, k: int, epoch: Epoch) -> tuple[float, float]:
        """One member's epoch. Returns its summed loss and its hits."""
        module = self.modules[k].train()
        rows = epoch.rows[k, : self.job.n_train[k]]
        rates = self._tensor(epoch.rates[k])
        steps_taken = self._tensor(epoch.first_step[k] + np.arange(len(rates)))
        seen = []
        for step, batch in enumerate(self._tensor(rows).split(self.job.batch_size)):
            try:
                logits = custom_module.call(module, custom_module.widen(self.inputs[batch], self.shape), self.shape)
            except OwnCodeError as error:
                if len(batch) == 1:
                    error.add_note("This batch has one row, which batch norm can't take. Try another batch_size.")
                raise
            gradient = self._gradient(logits, self.labels[batch], self.parameters[k])
            with torch.no_grad():
                self.updaters[k].update(gradient, rates[step], steps_taken[step : step + 1])
            seen.append(logits.detach())
        losses, hits = metrics.losses_and_hits(torch.cat(seen).T[None].cpu().numpy(), self.job.labels[rows][None])
        return losses.sum(dtype=float), hits.sum()

    def _gradient(self, logits: Tensor, labels: Tensor, parameters: Sequence[Tensor]) -> Tensor:
        """Of the batch's loss, flat: `[1, parameters]`."""
        if not logits.requires_grad:
            raise InputError(
                f"{self.shape.name}'s output has no gradient. Look for detach(), no_grad(), argmax or NumPy in forward."
            )
        losses = row_losses(logits[None], labels[None], self.job.config.label_smoothing)
        if self.job.config.class_weight is not None:
            losses = losses * self.class_weights[labels]
        with users_code():
            gradients = torch.autograd.grad(losses.mean(), parameters, allow_unused=True, materialize_grads=True)
        return torch.cat([gradient.reshape(1, -1) for gradient in gradients], dim=1)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)
