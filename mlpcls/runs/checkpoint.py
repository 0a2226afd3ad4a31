"""Saves a long run's finished recipes, its state and its best model, and reads them back."""

import contextlib
import time
from pathlib import Path

from mlpcls import storage
from mlpcls.ensemble.fit import FitProgress
from mlpcls.ensemble.fit_result import classifier_of
from mlpcls.ensemble.members import RecipeTraining, make_job
from mlpcls.ensemble.recipe_result import RecipeResult
from mlpcls.ensemble.state import RecipeState
from mlpcls.migrations import flat_weights
from mlpcls.migrations.portfolios import is_todays_recipe
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.planning.experiment import Experiment
from mlpcls.prediction.ensemble import Ensemble
from mlpcls.prediction.model_file import save_classifier
from mlpcls.runs import folders

FIRST_SAVE_SECONDS = 1.0
SAVE_SECONDS = 3.0
MAX_SAVING_SHARE = 0.01  # of the training time
RECIPE_FILES = "recipe-*.safetensors"
# Windows can't replace a file that another program has open. The next checkpoint tries again.
UNLESS_IN_USE = contextlib.suppress(PermissionError)


class Checkpointer(FitProgress):
    """A fit's progress that is kept in the run's folder. It starts from what the folder holds."""

    def __init__(self, folder: Path, experiment: Experiment, encoded: EncodedDataset) -> None:
        super().__init__()
        self.folder = folder
        self.experiment = experiment
        self.encoded = encoded
        self.training: RecipeTraining | None = None
        self.due = time.monotonic() + FIRST_SAVE_SECONDS
        for path in folder.glob(RECIPE_FILES):
            self._load_recipe(path)
        if (folder / folders.STATE).exists():
            self._load_state(folder / folders.STATE)

    @property
    def saved_seconds(self) -> float:
        """The time of the training that the folder held."""
        seconds = sum(results[0].seconds for results in self.finished.values())
        if self.saved_state is not None:
            seconds += self.saved_state.seconds
        return seconds

    def after_epoch(self, training: RecipeTraining) -> None:
        self.training = training
        started = time.monotonic()
        if started < self.due:
            return
        self.save_interim_model()
        details = {"recipe": self.experiment.recipes[training.recipe].name}
        with UNLESS_IN_USE:
            storage.save(
                self.folder / folders.STATE, "state", training.state().to_arrays(), details
            )
        ended = time.monotonic()
        self.due = ended + max(SAVE_SECONDS, (ended - started) / MAX_SAVING_SHARE)

    def after_recipe(self, index: int, results: list[RecipeResult]) -> None:
        super().after_recipe(index, results)
        self.training = None
        if len(self.experiment.recipes) == 1:  # the run is about to be written whole
            return
        if index == 0 or not (self.folder / folders.MODEL).exists():
            self.save_interim_model()
        path = self.folder / RECIPE_FILES.replace("*", str(index))
        details = {"index": index, "recipe": self.experiment.recipes[index].name}
        storage.save(path, "recipe", results[0].to_arrays(), details)

    def save_interim_model(self) -> None:
        """Save a model to use if the run is interrupted: the first recipe, not yet calibrated.

        This is safe in the middle of an epoch, which doesn't touch the best weights.
        """
        if self.finished:
            index = min(self.finished)
            members = self.finished[index][0].members
        elif self.training is not None:
            index = self.training.recipe
            members = self.training.best_weights()
        else:
            return
        recipe = self.experiment.recipes[index]
        ensemble = Ensemble(recipe.architecture, members, name=recipe.name)
        classifier = classifier_of([ensemble], self.experiment, self.encoded)
        with UNLESS_IN_USE:
            save_classifier(classifier, self.folder / folders.MODEL)

    def tidy(self) -> None:
        """Delete the files that only a resume needs."""
        for path in (self.folder / folders.STATE, *self.folder.glob(RECIPE_FILES)):
            with UNLESS_IN_USE:
                path.unlink(missing_ok=True)

    def _load_recipe(self, path: Path) -> None:
        with storage.loading(path, "recipe") as (arrays, details):
            index = details["index"]
            recipe = self.experiment.recipes[index]
            if not is_todays_recipe(index, details, recipe.name):
                return
            if details["format_version"] < 4:
                arrays = flat_weights.migrate_recipe(arrays, recipe.architecture)
            self.finished[index] = [RecipeResult.from_arrays(arrays)]

    def _load_state(self, path: Path) -> None:
        with storage.loading(path, "state") as (arrays, details):
            index = flat_weights.recipe_of_state(arrays)
            has_ended_since = index in self.finished
            name = self.experiment.recipes[index].name
            if has_ended_since or not is_todays_recipe(index, details, name):
                return
            if details["format_version"] < 4:
                job = make_job([self.experiment], self.encoded, index)
                arrays = flat_weights.migrate_state(arrays, job)
            self.saved_state = RecipeState.from_arrays(arrays)
