"""What takes the steps. The Runner hands an engine a Job once, then a Plan for each epoch."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from torch import Tensor

from mlpcls.config.schema import Config
from mlpcls.model.shape import Shape

ADAM_EPSILON = 1e-8


@dataclass(frozen=True)
class Job:
    config: Config
    shape: Shape
    weights: Tensor  # [K, P], updated in place
    moments: Tensor  # [2, K, P], the optimizer's state, likewise
    factors: dict[str, tuple[float, float]]  # each parameter's multiples of the learning rate and of the decay
    inputs: np.ndarray  # [rows, columns] float32
    labels: np.ndarray  # [rows] int32
    class_weights: np.ndarray  # [classes] float32
    batch_size: int
    n_train: np.ndarray  # [K]
    dev_rows: np.ndarray  # [K, most dev rows], padded


@dataclass(frozen=True)
class Plan:
    running: np.ndarray  # the members that still train
    rows: np.ndarray  # [K, steps × batch_size] in batch order; what follows a member's `n_train` is padding
    rates: np.ndarray  # [K, steps] float32
    first_step: np.ndarray  # [K]: the steps that each member has taken so far
    dropout_keys: np.ndarray  # [K]: with the step's number, these fix the dropout masks


class Engine(Protocol):
    def running(self) -> AbstractContextManager[object]:
        """Holds the threads and settings that epochs need."""

    def epoch(self, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
        """Step through the plan. Return each member's summed loss and hits `[K, 2]`, and dev logits `[K, out, n]`.

        That loss is the plain one, without smoothing or class weights, so that train and dev curves compare.
        """
