"""The epoch loop: batch order, schedule, dev score, best checkpoint and early stop, for all members at once."""

import contextlib
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from mlpcls import metrics
from mlpcls.background import SameProcess
from mlpcls.config.schema import ResolvedConfig
from mlpcls.cores import usable_cores
from mlpcls.model import custom_module, initialization
from mlpcls.model.architecture import Architecture
from mlpcls.model.classifier import Part
from mlpcls.model.custom import CustomArchitecture
from mlpcls.training import schedule
from mlpcls.training.binning import place_steps
from mlpcls.training.engines import Epoch, Job, make_engine
from mlpcls.training.own_engine import OwnEngine
from mlpcls.training.scoring import DevScorer, beats

N_SNAPSHOTS = 40
BLOW_UP = 1000  # a loss this many times its starting value has diverged, even if it is still finite


@dataclass(frozen=True)
class Member:
    train_rows: np.ndarray
    dev_rows: np.ndarray
    seed: tuple[int, ...]  # the config's seed, the fold and, after the first, the recipe
    lr: float


@dataclass
class State:
    """All that changes in training. Randomness is a function of seed and epoch, so a resume needs nothing else."""

    weights: Tensor  # [K, P]
    moments: Tensor  # [2, K, P]
    best_weights: Tensor  # [K, P]
    best_scores: np.ndarray  # [K, 2]: the monitored score, and the dev loss that breaks its ties
    best_epochs: np.ndarray  # [K], 0 until there is a checkpoint
    most_losses: np.ndarray  # [K]: past this train loss a member has diverged
    running: np.ndarray  # [K]
    diverged: np.ndarray  # [K]
    history: list[np.ndarray]  # per epoch, [K, 4]: train loss and accuracy, dev loss and accuracy
    snapshots: list[np.ndarray]  # the first member's weights
    snapshot_epochs: list[int]
    seconds: float = 0.0
    recipe: int = 0  # its place in the portfolio
    # With folds: each member's dev logits `[K, outputs, n]` at the epoch that the other folds found best, their
    # standing then, and each member's own latest standing, both `[K, 2]`.
    held_out_logits: np.ndarray = field(default_factory=lambda: np.empty(0))
    held_out_scores: np.ndarray = field(default_factory=lambda: np.empty(0))
    latest_scores: np.ndarray = field(default_factory=lambda: np.empty(0))

    @property
    def epoch(self) -> int:
        return len(self.history)


class Runner:
    """Trains members on rows of `inputs`."""

    def __init__(
        self,
        config: ResolvedConfig,
        shape: Architecture,
        inputs: np.ndarray,
        labels: np.ndarray,
        class_weights: np.ndarray,
        members: Sequence[Member],
        state: State | None = None,
        n_folds: int = 1,
    ) -> None:
        """Each run of `n_folds` members shares one pool of rows, and has one fold of it as its dev rows."""
        self.n_folds = n_folds
        self.config = config
        self.members = members
        self.state = state or _initial_state(config, shape, members, inputs, labels)
        self.snapshot_epochs = schedule.snapshot_epochs(config.epochs, shape, N_SNAPSHOTS)

        n_train = np.array([len(member.train_rows) for member in members])
        most = int(n_train.max())
        batch_size = min(config.batch_size, most) if isinstance(config.batch_size, int) else most
        self.n_steps = -(-n_train // batch_size)
        self.shuffles = config.shuffle and batch_size < most
        self.rows = _padded([member.train_rows for member in members], int(self.n_steps.max()) * batch_size)
        self.lr = np.array([member.lr for member in members])
        self.dropout_keys = np.array([np.random.default_rng(member.seed).integers(2**31) for member in members])

        dev_rows = _padded([member.dev_rows for member in members], max(len(member.dev_rows) for member in members))
        self.scorer = DevScorer(config.monitor, [labels[member.dev_rows] for member in members], class_weights)
        if n_folds > 1 and not self.state.held_out_logits.size:
            self.state.held_out_logits = np.zeros((len(members), shape.n_outputs, dev_rows.shape[1]), np.float32)
            self.state.held_out_scores = _unbeaten(len(members))
            self.state.latest_scores = np.nan_to_num(self.state.best_scores, posinf=0, neginf=0)
        self.job = Job(
            config=config,
            shape=shape,
            weights=self.state.weights,
            moments=self.state.moments,
            factors=schedule.rate_factors(config, shape, int(self.n_steps.max())),
            inputs=inputs,
            labels=labels,
            class_weights=class_weights.astype(np.float32),
            batch_size=batch_size,
            n_threads=usable_cores(config.threads),
            n_train=n_train,
            dev_rows=dev_rows,
        )

    def run(self, after_epoch: Callable[[State], None] = lambda state: None) -> State:
        state = self.state
        started = time.perf_counter() - state.seconds
        shape = self.job.shape
        engine = OwnEngine(self.job, shape) if isinstance(shape, CustomArchitecture) else make_engine(self.job)
        # A diverging member overflows, and is caught below.
        with contextlib.closing(self._epochs()) as epochs, engine.running(), np.errstate(all="ignore"):
            while state.epoch < self.config.epochs and state.running.any():
                self._record(*engine.epoch(next(epochs)))
                state.seconds = time.perf_counter() - started
                after_epoch(state)
        return state

    def _epochs(self) -> Generator[Epoch, None, None]:
        """Each epoch's rows are shuffled while the engine works on the one before."""
        state = self.state
        has_spare_core = self.shuffles and usable_cores(self.config.threads) > 1
        with ThreadPoolExecutor(1) if has_spare_core else SameProcess() as shuffler:
            upcoming = shuffler.submit(self._rows_in_order, state.epoch)
            for rates in schedule.rates_by_epoch(self.config, self.lr, self.n_steps, state.epoch):
                rows = upcoming.result()
                upcoming = shuffler.submit(self._rows_in_order, state.epoch + 1)
                yield Epoch(state.running.nonzero()[0], rows, rates, state.epoch * self.n_steps, self.dropout_keys)

    def _rows_in_order(self, epoch: int) -> np.ndarray:
        if not self.shuffles:
            return self.rows
        rows = self.rows.copy()
        for own, member in zip(rows, self.members, strict=True):
            rng = np.random.default_rng(np.array([*member.seed, epoch + 1], np.uint32))
            own[: len(member.train_rows)] = rng.permutation(member.train_rows)
        return rows

    def _record(self, totals: np.ndarray, dev_logits: np.ndarray) -> None:
        state = self.state
        epoch = state.epoch + 1
        dev_figures, standings = self.scorer(dev_logits)
        figures = np.concatenate([totals / self.job.n_train[:, None], dev_figures], axis=1)
        sane = (figures[:, 0] <= state.most_losses) & np.isfinite(figures.sum(axis=1))
        has_dev_rows = dev_logits.shape[2] > 0
        if not has_dev_rows:
            figures[:, 2:] = np.nan
        if state.history:
            np.copyto(figures, state.history[-1], where=~state.running[:, None])  # a stopped member's curves go flat

        active = state.running & sane
        # Without dev rows, each epoch replaces the one before.
        better = active & beats(standings, state.best_scores) if has_dev_rows else active
        for k in better.nonzero()[0].tolist():
            state.best_weights[k] = state.weights[k]
            state.best_scores[k] = standings[k]
            state.best_epochs[k] = epoch
        if self.n_folds > 1:
            self._hold_out(standings, dev_logits, active)

        state.diverged |= state.running & ~sane
        state.running = active
        if self.config.patience:
            state.running &= epoch - state.best_epochs < self.config.patience
        state.history.append(figures)
        if epoch in self.snapshot_epochs or not state.running.any():
            state.snapshots.append(state.weights[0].cpu().numpy().copy())
            state.snapshot_epochs.append(epoch)

    def _hold_out(self, standings: np.ndarray, dev_logits: np.ndarray, active: np.ndarray) -> None:
        """A member's own best epoch flatters its dev rows, so those are scored at the epoch that the others pick."""
        state = self.state
        state.latest_scores[active] = standings[active]
        of_others = self.scorer.of_other_folds(state.latest_scores, self.n_folds)
        better = active & beats(of_others, state.held_out_scores)
        state.held_out_scores[better] = of_others[better]
        state.held_out_logits[better] = dev_logits[better]


def _initial_state(
    config: ResolvedConfig, shape: Architecture, members: Sequence[Member], inputs: np.ndarray, labels: np.ndarray
) -> State:
    start = np.stack([_initial_weights(config, shape, member, inputs, labels) for member in members])
    weights = torch.tensor(start, device=config.device)
    losses = [_initial_loss(shape, own, member, inputs, labels) for own, member in zip(start, members, strict=True)]
    return State(
        weights=weights,
        moments=weights.new_zeros(2, *weights.shape),
        best_weights=weights.clone(),
        best_scores=_unbeaten(len(members)),
        best_epochs=np.zeros(len(members), np.int64),
        most_losses=BLOW_UP * np.maximum(losses, 1.0),
        running=np.ones(len(members), bool),
        diverged=np.zeros(len(members), bool),
        history=[],
        snapshots=[start[0].copy()],
        snapshot_epochs=[0],
    )


def _initial_weights(
    config: ResolvedConfig, shape: Architecture, member: Member, inputs: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """What is fitted before training sees only this member's own training rows."""
    if isinstance(shape, CustomArchitecture):
        return custom_module.initial_weights(shape, int(np.random.default_rng(member.seed).integers(2**31)))
    flat = initialization.initial_weights(shape, config, member.seed)
    place_steps(shape, config.step_kind, flat, inputs, labels, member.train_rows)
    initialization.weigh_tokens(shape, flat, inputs, labels, member.train_rows)
    return flat


@np.errstate(all="ignore")
def _initial_loss(
    shape: Architecture, flat: np.ndarray, member: Member, inputs: np.ndarray, labels: np.ndarray
) -> float:
    rows = np.resize(member.train_rows, 32)
    logits = Part(shape, flat[None]).logits(inputs[rows])[0]
    return metrics.mean_loss(metrics.log_softmax(logits), labels[rows])


def _unbeaten(n_members: int) -> np.ndarray:
    """Standings that any epoch beats."""
    return np.tile([-np.inf, np.inf], (n_members, 1))


def _padded(rows: Sequence[np.ndarray], width: int) -> np.ndarray:
    """Each member pads with a row of its own, so that no other row can reach it even as NaN × 0."""
    return np.stack([np.pad(own, (0, width - len(own)), mode="edge") for own in rows]).astype(np.int32)
