"""Saves a long run's state and its best model every few seconds, and reads that state back."""

import dataclasses
import time
from pathlib import Path

import numpy as np
import torch

from mlpcls.model import storage
from mlpcls.runs import folders
from mlpcls.training.experiment import Experiment
from mlpcls.training.fit import best_so_far
from mlpcls.training.problem import Problem
from mlpcls.training.runner import State

FIRST_SAVE_SECONDS, SAVE_SECONDS = 1.0, 3.0
MOST_COST = 0.01  # of training time


class Saver:
    def __init__(self, folder: Path, experiment: Experiment, problem: Problem) -> None:
        self.folder = folder
        self.experiment = experiment
        self.problem = problem
        self.due = time.monotonic() + FIRST_SAVE_SECONDS
        self.state: State | None = None

    def after_epoch(self, state: State) -> None:
        self.state = state
        if (started := time.monotonic()) >= self.due:
            self.save_model()
            parts = {field.name: getattr(state, field.name) for field in dataclasses.fields(state)}
            arrays = {name: np.asarray(part.cpu() if torch.is_tensor(part) else part) for name, part in parts.items()}
            storage.save(self.folder / folders.STATE, "state", arrays, {})
            self.due = time.monotonic() + max(SAVE_SECONDS, (time.monotonic() - started) / MOST_COST)

    def save_model(self) -> None:
        """Safe even in the middle of an epoch, which doesn't touch the best weights."""
        if self.state is not None:
            best_so_far(self.experiment, self.problem, self.state).save(self.folder / folders.MODEL)


def load_state(folder: Path, device: str) -> State | None:
    if not (folder / folders.STATE).exists():
        return None
    with storage.loading(folder / folders.STATE, "state") as (arrays, _):
        tensors = {name: torch.tensor(arrays[name], device=device) for name in ("weights", "moments", "best_weights")}
        lists = {name: list(arrays[name]) for name in ("history", "snapshots", "snapshot_epochs")}
        return State(**{**arrays, **tensors, **lists, "seconds": arrays["seconds"].item()})
