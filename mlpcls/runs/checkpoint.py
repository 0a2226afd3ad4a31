"""Saves a long run's finished recipes, its state and its best model as it goes, and reads them back."""

import contextlib
import time
from pathlib import Path
from typing import Any

from mlpcls import storage
from mlpcls.ensemble.fit import FitProgress, classifier_of
from mlpcls.ensemble.members import RecipeResult
from mlpcls.ensemble.state import State
from mlpcls.migrations import format_1_runs
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.planning.experiment import Experiment
from mlpcls.prediction.classifier import Ensemble
from mlpcls.runs import folders

FIRST_SAVE_SECONDS, SAVE_SECONDS = 1.0, 3.0
MAX_COST = 0.01  # of training time
RECIPE_FILES = "recipe-*.safetensors"
# Windows can't replace a file that another program has open. The next checkpoint tries again.
UNLESS_IN_USE = contextlib.suppress(PermissionError)


class Checkpointer(FitProgress):
    def __init__(self, folder: Path, experiment: Experiment, encoded: EncodedDataset) -> None:
        """Starts from whatever the folder holds."""
        super().__init__()
        self.folder = folder
        self.experiment = experiment
        self.encoded = encoded
        self.due = time.monotonic() + FIRST_SAVE_SECONDS
        for path in folder.glob(RECIPE_FILES):
            with storage.loading(path, "recipe") as (arrays, details):
                if self._is_current(details["index"], details):
                    self.finished[details["index"]] = [RecipeResult.from_arrays(arrays)]
        if (folder / folders.STATE).exists():
            with storage.loading(folder / folders.STATE, "state") as (arrays, details):
                state = State.from_arrays(
                    format_1_runs.migrate_state(arrays), experiment.config.device
                )
            if (
                self._is_current(state.recipe, details) and state.recipe not in self.finished
            ):  # it may have ended since
                self.state = state

    def _is_current(self, index: int, details: dict[str, Any]) -> bool:
        """Release 0.2 had other recipes after the first. Those are trained again, as today's."""
        return index == 0 or details.get("recipe") == self.experiment.recipes[index].name

    def after_epoch(self, state: State) -> None:
        super().after_epoch(state)
        if (started := time.monotonic()) >= self.due:
            self.save_model()
            with UNLESS_IN_USE:
                details = {"recipe": self.experiment.recipes[state.recipe].name}
                storage.save(self.folder / folders.STATE, "state", state.to_arrays(), details)
            self.due = time.monotonic() + max(SAVE_SECONDS, (time.monotonic() - started) / MAX_COST)

    def after_recipe(self, index: int, trained: list[RecipeResult]) -> None:
        super().after_recipe(index, trained)
        if len(self.experiment.recipes) > 1:
            if index == 0 or not (self.folder / folders.MODEL).exists():
                self.save_model()
            path = self.folder / RECIPE_FILES.replace("*", str(index))
            details = {"index": index, "recipe": self.experiment.recipes[index].name}
            storage.save(path, "recipe", trained[0].to_arrays(), details)

    def save_model(self) -> None:
        """The earliest recipe, not yet calibrated. Safe in the middle of an epoch, which leaves the best weights be."""
        if self.finished:
            index = min(self.finished)
            weights = self.finished[index][0].weights
        elif self.state is not None:
            index = self.state.recipe
            weights = self.state.best_weights.cpu().numpy()
        else:
            return
        part = Ensemble(
            self.experiment.recipes[index].architecture,
            weights,
            name=self.experiment.recipes[index].name,
        )
        with UNLESS_IN_USE:
            classifier_of([part], self.experiment, self.encoded).save(self.folder / folders.MODEL)

    @property
    def seconds(self) -> float:
        """Of the training that is kept."""
        unfinished = self.state.seconds if self.state else 0.0
        return unfinished + sum(trained[0].seconds for trained in self.finished.values())

    def tidy(self) -> None:
        for path in (self.folder / folders.STATE, *self.folder.glob(RECIPE_FILES)):
            with UNLESS_IN_USE:
                path.unlink(missing_ok=True)
