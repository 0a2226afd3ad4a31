"""What takes the steps. The Runner hands an engine a Job once, and then one Epoch after another."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from torch import Tensor

from mlpcls.config.schema import Config
from mlpcls.errors import TrainingError
from mlpcls.model.architecture import Architecture
from mlpcls.training.engines.threads import survive_forks

EPSILON = 1e-8  # what Adam and RMSprop add to their divisor

survive_forks()


@dataclass(frozen=True)
class Job:
    config: Config
    shape: Architecture
    weights: Tensor  # [K, P], updated in place
    moments: Tensor  # [2, K, P], the optimizer's state, likewise
    factors: dict[str, tuple[float, float]]  # each trained parameter's multiples of the learning rate and of the decay
    inputs: np.ndarray  # [rows, columns] float32
    labels: np.ndarray  # [rows] int32
    class_weights: np.ndarray  # [classes] float32
    batch_size: int
    n_threads: int
    n_train: np.ndarray  # [K]
    dev_rows: np.ndarray  # [K, most dev rows], padded. There may be none.

    def rates_and_penalties(self, name: str) -> tuple[float, float, float]:
        """A parameter's multiple of the learning rate, its decay and its L1 penalty. Only layers' weights have that."""
        rate_factor, decay_factor = self.factors[name]
        is_matrix = "weight" in name and len(self.shape.parameters()[name]) > 1
        l1 = self.config.l1 if is_matrix else 0.0
        return rate_factor, decay_factor * self.config.weight_decay, l1


class Epoch(NamedTuple):
    running: np.ndarray  # the members that still train; the others' weights and moments stay as they are
    rows: np.ndarray  # [K, steps × batch_size] in batch order; what follows a member's `n_train` is padding
    rates: np.ndarray  # [K, steps] float32
    first_step: np.ndarray  # [K]: the steps that each member has taken so far
    dropout_keys: np.ndarray  # [K]: with the step's number, these fix the dropout masks


class Engine(Protocol):
    def running(self) -> AbstractContextManager[object]:
        """Holds the threads and settings that epochs need."""

    def epoch(self, epoch: Epoch) -> tuple[np.ndarray, np.ndarray]:
        """Take the epoch's steps. Return each member's summed loss and hits `[K, 2]`, and dev logits `[K, out, n]`.

        That loss is the plain one, without smoothing or class weights, so that train and dev curves compare.
        """


class CompilerError(TrainingError):
    """`backprop` uses parts of Numba that aren't public, and that another version may change."""

    def __init__(self, cause: Exception) -> None:
        first_line = str(cause).strip().partition("\n")[0]
        super().__init__(
            f"The backprop engine doesn't work with the Numba that is installed ({type(cause).__name__}: {first_line})."
            " Use --set engine=autograd, which trains the same network more slowly."
        )


def make_engine(job: Job) -> Engine:
    """Each engine is imported only when it is chosen: Numba takes a while to load."""
    if job.config.engine != "backprop":
        from mlpcls.training.engines.batched import BatchedEngine

        return BatchedEngine(job)
    try:
        from mlpcls.training.engines.compiled.engine import CompiledEngine
    except Exception as error:
        raise CompilerError(error) from error
    return CompiledEngine(job)
