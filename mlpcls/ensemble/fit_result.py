"""From trained recipes to one classifier, with what a run's results need to know of the fit."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlpcls.ensemble import selection
from mlpcls.ensemble.recipe_result import RecipeResult
from mlpcls.errors import TrainingError
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.planning.experiment import Experiment, Recipe
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.ensemble import Ensemble


@dataclass(frozen=True)
class FitResult:
    experiment: Experiment  # with the recipes that were reached
    classifier: Classifier
    # The dev rows' log-probabilities. With folds, no choice in them was made on their own rows.
    held_out: np.ndarray
    tried: list[dict[str, Any]]  # for each recipe: its name, reason, share, dev score and seconds
    recipe: Recipe  # the one with the largest share
    main_result: RecipeResult  # of that recipe
    seconds: float

    def raise_if_diverged(self) -> None:
        if self.main_result.diverged:
            lower_lr = min(self.recipe.config.lr / 10, 0.1)
            raise TrainingError(
                f"Training diverged in epoch {len(self.main_result.history)}: the loss blew up. "
                f"Try a lower lr, such as --set lr={lower_lr:g}."
            )


@np.errstate(all="ignore")  # a diverged network overflows
def combine(
    experiment: Experiment, encoded: EncodedDataset, results: Sequence[RecipeResult]
) -> FitResult:
    """The experiment's first recipes as one classifier. `results` has one for each of them."""
    recipes = experiment.recipes[: len(results)]
    usable = _usable_recipes(results)
    blend, held_out = _blend(experiment, encoded, [results[index] for index in usable])
    shares = dict(zip(usable, blend.shares.tolist(), strict=True))
    temperatures = dict(zip(usable, blend.temperatures.tolist(), strict=True))

    kept = [index for index in usable if shares[index] > 0]
    kept.sort(key=shares.__getitem__, reverse=True)
    ensembles = [
        Ensemble(
            architecture=recipes[index].architecture,
            members=results[index].members,
            temperature=temperatures[index],
            share=shares[index],
            name=recipes[index].name,
        )
        for index in kept
    ]
    classifier = classifier_of(ensembles, experiment, encoded, blend.final_temperature)
    if held_out is None:
        held_out = encoded.log_probabilities(classifier, "dev")

    config = experiment.config.model_copy(update={"recipes": len(results), "minutes": None})
    return FitResult(
        experiment=dataclasses.replace(experiment, config=config, recipes=recipes),
        classifier=classifier,
        held_out=held_out,
        tried=[
            _describe(recipe, results[index], shares.get(index, 0.0), encoded)
            for index, recipe in enumerate(recipes)
        ],
        recipe=recipes[kept[0]],
        main_result=results[kept[0]],
        seconds=sum(result.seconds for result in results),
    )


def classifier_of(
    ensembles: list[Ensemble],
    experiment: Experiment,
    encoded: EncodedDataset,
    temperature: float = 1.0,
) -> Classifier:
    return Classifier(
        ensembles,
        encoded.encoder,
        encoded.classes,
        temperature=temperature,
        costs=experiment.costs,
        class_sizes=encoded.class_sizes,
    )


def _usable_recipes(results: Sequence[RecipeResult]) -> list[int]:
    """Those that didn't diverge. If the first did, it stands alone, so that the run says why."""
    if results[0].diverged:
        return [0]
    return [index for index, result in enumerate(results) if not result.diverged]


def _blend(
    experiment: Experiment, encoded: EncodedDataset, results: Sequence[RecipeResult]
) -> tuple[selection.Blend, np.ndarray | None]:
    """The recipes' shares and temperatures and, with folds, the held-out log-probabilities."""
    calibrates = experiment.config.calibrate and not results[0].diverged
    has_folds = encoded.fold_of_dev_row is not None
    if len(results) == 1 and not calibrates and not has_folds:  # as in a lab: nothing to choose
        return selection.Blend(temperatures=np.ones(1), shares=np.ones(1)), None

    rows = encoded.rows["dev"]
    labels = encoded.labels[rows]
    weights = encoded.weights[rows] * experiment.class_weights[labels]
    dev = selection.DevRows(labels, encoded.fold_of_dev_row, weights)
    blend = selection.choose_blend(results, dev, calibrates)
    if not has_folds:
        return blend, None
    return blend, selection.held_out(results, dev, calibrates)


def _describe(
    recipe: Recipe, result: RecipeResult, share: float, encoded: EncodedDataset
) -> dict[str, Any]:
    """A recipe's entry in `metrics.json`."""
    rows = encoded.rows["dev"]
    dev_accuracy = None
    if len(rows) and not result.diverged:
        is_right = result.held_out.argmax(axis=1) == encoded.labels[rows]
        dev_accuracy = float(np.average(is_right, weights=encoded.weights[rows]))
    return {
        "name": recipe.name,
        "reason": recipe.reason,
        "share": share,
        "dev_accuracy": dev_accuracy,
        "seconds": round(result.seconds, 3),
    }
