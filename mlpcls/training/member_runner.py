"""The Runner as a config sets it up: its batches, learning rates, row weights and `monitor`."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from mlpcls.model.architecture import Weights
from mlpcls.model.by_hand.module import write_into_layers
from mlpcls.model.custom.loading import users_code
from mlpcls.model.mlp import mean_loss
from mlpcls.model.modules import CHUNK_VALUES, load_weights, restore_module, to_tensor, weights_of
from mlpcls.model.torch_state import seeded, torch_threads
from mlpcls.training.epoch_log import Score
from mlpcls.training.job import Job, Member
from mlpcls.training.member_state import Checkpoint, MemberLog
from mlpcls.training.optimizers import ConfiguredOptimizer
from mlpcls.training.own_code import BatchLoss, OwnOptimizer, architecture_to_train, own_loss
from mlpcls.training.runner import Data, Runner
from mlpcls.training.scoring import DevScorer, score_rows

SMALL_STEP_FLOPS = 2e7  # below this, waking a second thread costs more than it gives

DevLogitsCallback = Callable[[np.ndarray], None]  # see `Trainer.train`


class RunnerTrainer:
    """Trains each member of a job with a Runner. The engines are faster equivalents of this."""

    def __init__(self, job: Job, logs: Sequence[MemberLog], starts: Sequence[Checkpoint]) -> None:
        self.job = job
        rows = DeviceRows(job)
        self.runners = [
            MemberRunner(job, member, rows, log, start)
            for member, log, start in zip(job.members, logs, starts, strict=True)
        ]

    def train(self, after_epoch: DevLogitsCallback) -> None:
        with torch_settings(self.job, n_members=1):
            if len(self.runners) == 1:
                self.runners[0].train_to_the_end(after_epoch)
            else:
                self._train_in_turns(after_epoch)

    def _train_in_turns(self, after_epoch: DevLogitsCallback) -> None:
        """Each member takes an epoch in turn, since folds are compared epoch by epoch."""
        n_dev_rows = max(len(member.dev_rows) for member in self.job.members)
        shape = (len(self.runners), self.job.architecture.n_outputs, n_dev_rows)
        dev_logits = np.zeros(shape, np.float32)
        while any(runner.is_running for runner in self.runners):
            for index, runner in enumerate(self.runners):
                if runner.is_running:
                    runner.run_epoch(runner.member.train_rows, runner.dev_rows)
                    dev_logits[index, :, : runner.dev_logits.shape[1]] = runner.dev_logits
            after_epoch(dev_logits)

    def weights(self, index: int) -> Weights:
        return weights_of(self.runners[index].model)

    def best_weights(self, index: int) -> Weights:
        runner = self.runners[index]
        return weights_of(runner.model, runner.best_state)

    def checkpoint(self, index: int) -> Checkpoint:
        optimizer_state = self.runners[index].optimizer.stored_state()
        return Checkpoint(self.weights(index), self.best_weights(index), optimizer_state)


class DeviceRows:
    """A job's rows as tensors on its device, which all members share."""

    def __init__(self, job: Job) -> None:
        self.device = job.config.device
        self.inputs = to_tensor(job.inputs, self.device)
        self.labels = to_tensor(job.labels.astype(np.int64), self.device)
        self.weights = to_tensor(job.row_weights, self.device)

    def batches(self, rows: np.ndarray, batch_size: int) -> Iterator[list[Tensor]]:
        """The inputs, labels and weights of these rows, a batch at a time."""
        for batch in to_tensor(rows, self.device).split(batch_size):
            yield [self.inputs[batch], self.labels[batch], self.weights[batch]]


class MemberRunner(Runner):
    """A Runner for one member. Its data are indices into the job's rows."""

    log: MemberLog

    def __init__(
        self, job: Job, member: Member, rows: DeviceRows, log: MemberLog, start: Checkpoint
    ) -> None:
        config = job.config
        model = restore_module(architecture_to_train(job), start.best_weights).to(config.device)
        loss_fn = own_loss(job, model) if "loss_fn" in job.functions.names else _config_loss(job)
        if job.functions.optimizer is None:
            super().__init__(model, ConfiguredOptimizer(job, model), loss_fn, clip=config.clip)
        else:
            optimizer = OwnOptimizer(job, model)
            super().__init__(model, optimizer, loss_fn, optimizer.scheduler, config.clip)

        # The Runner has taken the best weights as its checkpoint. Training goes on from the last.
        load_weights(model, start.weights)
        self.optimizer.load_stored_state(start.optimizer_state)
        self.log = log

        self.job = job
        self.member = member
        self.rows = rows
        self.dev_rows = member.dev_rows if len(member.dev_rows) else None
        self.dev_scorer = DevScorer(job, [member])
        self.dev_logits = np.zeros((job.architecture.n_outputs, 0), np.float32)
        self.after_epoch: DevLogitsCallback | None = None

    @property
    def is_running(self) -> bool:
        return self.log.is_running(self.job.config.patience)

    def train_to_the_end(self, after_epoch: DevLogitsCallback) -> None:
        """Train for the epochs that are left."""
        if self.is_running:
            self.after_epoch = after_epoch
            epochs_left = self.log.last_epoch - self.log.epoch
            self.train(self.member.train_rows, self.dev_rows, epochs_left)
        if self.job.functions.model is not None:  # its owner will look for the weights in it
            write_into_layers(self.model)

    def should_stop(self, patience: int | None) -> bool:
        return not self.is_running

    def run_epoch(self, train_data: Data, dev_data: Data, batch_size: int | None = None) -> None:
        if isinstance(self.optimizer, OwnOptimizer):
            self.log.own_rates.append(self.optimizer.lr)
        with self._epoch_context():
            super().run_epoch(train_data, dev_data)
        if self.after_epoch is not None:
            self.after_epoch(self.dev_logits[None])

    def step_on(self, rows: np.ndarray, lr: float) -> None:
        """Take a single step on these rows, as `trace` does."""
        (batch,) = self.rows.batches(rows, len(rows))
        self.optimizer.set_lr(lr)
        self.model.train()
        with self._epoch_context(), batch_norm_for(self.model, len(rows)):
            self.train_step(*batch)

    def batches(self, data: Data, batch_size: int | None, shuffle: bool) -> Iterator[list[Tensor]]:
        """The batches of these rows. In training, each sets the learning rate of its step."""
        job = self.job
        if not shuffle:
            yield from self.rows.batches(data, job.architecture.rows_per_chunk(CHUNK_VALUES))
            return
        rows = job.shuffled_rows(self.member, self.log.epoch)
        rates = job.learning_rates(self.member, self.log.epoch, self.log.last_epoch)
        for batch, lr in zip(self.rows.batches(rows, job.batch_size), rates, strict=True):
            self.optimizer.set_lr(lr)
            with batch_norm_for(self.model, n_rows=len(batch[0])):
                yield batch

    def score(self, outputs: Tensor, labels: Tensor, *other_targets: Tensor) -> Score:
        (weights,) = other_targets
        return score_rows(outputs.cpu().numpy(), labels.cpu().numpy(), weights.cpu().numpy())

    def evaluate(self, data: Data, batch_size: int | None = None) -> Score:
        """The score of the dev rows, ranked by the config's `monitor`."""
        logits, *_ = self.forward_all(data)
        self.dev_logits = logits.T.cpu().numpy()
        return self.dev_scorer(self.dev_logits[None])[0]

    @contextlib.contextmanager
    def _epoch_context(self) -> Iterator[None]:
        """Seeds dropout for this epoch, so that a resumed run gets the same masks.

        If the user's own code takes part, errors are reported as theirs.
        """
        seed = self.job.dropout_seed(self.member, self.log.epoch)
        errors = users_code() if self.job.runs_users_code else contextlib.nullcontext()
        with seeded(seed, self.device), errors:
            yield


@contextlib.contextmanager
def torch_settings(job: Job, n_members: int) -> Iterator[None]:
    """Sets PyTorch's threads and GPU for steps that train `n_members` at once."""
    step_flops = job.architecture.flops_per_row * job.batch_size * n_members
    n_threads = 1 if step_flops < SMALL_STEP_FLOPS else job.n_threads
    gpu = job.config.device if job.config.device.startswith("cuda") else -1  # −1 selects none
    with torch_threads(n_threads), torch.cuda.device(gpu), torch.enable_grad():
        yield


@contextlib.contextmanager
def batch_norm_for(model: nn.Module, n_rows: int) -> Iterator[None]:
    """Makes batch norm use its running statistics for a lone row, which has no variance."""
    norms = []
    if n_rows == 1:
        layers = model.modules()
        norms = [layer for layer in layers if isinstance(layer, nn.BatchNorm1d) and layer.training]
    for norm in norms:
        norm.eval()
    yield
    for norm in norms:
        norm.train()


def _config_loss(job: Job) -> BatchLoss:
    """The loss that the config describes."""
    config = job.config
    class_weights = to_tensor(job.class_weights, config.device)

    def weighted_loss(logits: Tensor, labels: Tensor, row_weights: Tensor) -> Tensor:
        weights = (row_weights * class_weights[labels]).float()
        return mean_loss(logits, labels, weights, config.label_smoothing)

    return weighted_loss
