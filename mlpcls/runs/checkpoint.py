"""Saves a long run's state and its best model every few seconds, and reads that state back."""

import dataclasses
import time
from pathlib import Path

import numpy as np
import torch

from mlpcls import storage
from mlpcls.runs import folder as run
from mlpcls.training.experiment import Experiment, best_classifier
from mlpcls.training.problem import Problem
from mlpcls.training.runner import State

FIRST_SAVE_SECONDS, SAVE_SECONDS = 1.0, 3.0
MOST_COST = 0.01  # of training time


class Saver:
    def __init__(self, folder: Path, experiment: Experiment, problem: Problem) -> None:
        self.folder, self.experiment, self.problem = folder, experiment, problem
        self.due = time.monotonic() + FIRST_SAVE_SECONDS

    def after_epoch(self, state: State) -> None:
        if (started := time.monotonic()) >= self.due:
            self.save_model(state)
            parts = {field.name: getattr(state, field.name) for field in dataclasses.fields(state)}
            arrays = {name: np.asarray(part.cpu() if torch.is_tensor(part) else part) for name, part in parts.items()}
            storage.save(self.folder / run.STATE, "state", arrays, {})
            self.due = time.monotonic() + max(SAVE_SECONDS, (time.monotonic() - started) / MOST_COST)

    def save_model(self, state: State) -> None:
        """Safe even in the middle of an epoch, which doesn't touch the best weights."""
        if state.best_epochs.all():
            best_classifier(self.experiment, self.problem, state).save(self.folder / run.MODEL)


def load_state(folder: Path, device: str) -> State | None:
    if not (folder / run.STATE).exists():
        return None
    with storage.loading(folder / run.STATE, "state") as (arrays, _):
        tensors = {name: torch.tensor(arrays[name], device=device) for name in ("weights", "moments", "best_weights")}
        lists = {name: list(arrays[name]) for name in ("history", "snapshots", "snapshot_epochs")}
        return State(**{**arrays, **tensors, **lists, "seconds": arrays["seconds"].item()})
