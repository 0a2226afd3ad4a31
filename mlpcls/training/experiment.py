"""What is about to be trained on a Problem: the settled config, and the recipes that follow from it."""

from dataclasses import dataclass, replace

import numpy as np

from mlpcls import limits
from mlpcls.config.schema import Config, ResolvedConfig
from mlpcls.errors import brief
from mlpcls.model.architecture import Architecture
from mlpcls.model.classifier import per_class
from mlpcls.model.custom import Builder, own_shape
from mlpcls.training import pilot, presets
from mlpcls.training.encoded_dataset import EncodedDataset
from mlpcls.training.ensemble import portfolio


@dataclass(frozen=True)
class Recipe:
    """One network, and how it is trained. It gets a member for each fold."""

    name: str
    reason: str
    config: ResolvedConfig
    shape: Architecture

    @property
    def cost(self) -> int:
        """For each training row of one member."""
        return self.config.epochs * self.shape.cost_per_row


@dataclass(frozen=True)
class Experiment:
    config: ResolvedConfig
    recipes: tuple[Recipe, ...]  # the first is the config's own network. Under `minutes`, all that time might allow.
    class_weights: np.ndarray
    costs: np.ndarray | None
    n_train: int  # the most that one member has
    asked: Config | None = None  # for a cluster's workers, which settle the device themselves

    @property
    def shape(self) -> Architecture:
        return self.recipes[0].shape

    def with_settings(self, **changes: int) -> "Experiment":
        """For keys that change no shape, such as `seed`."""
        recipes = [replace(each, config=each.config.model_copy(update=changes)) for each in self.recipes]
        return replace(self, config=recipes[0].config, recipes=tuple(recipes))


def build_experiment(
    config: Config, encoded: EncodedDataset, n_runs: int = 1, builder: Builder | None = None
) -> Experiment:
    """Refuses what can't be trained, before anything is allocated. A `builder` makes the user's own module."""
    n_train = max(len(encoded.member_rows(fold)[0]) for fold in range(encoded.n_members))
    size = presets.Size(sum(map(len, encoded.member_rows(0))), n_train, len(encoded.classes), encoded.encoder)
    settled = presets.resolve(
        presets.for_own_module(config) if builder else config, encoded.preprocessing, size, n_runs
    )
    class_sizes = encoded.class_sizes
    weights = per_class(settled.class_weight, encoded.classes, class_sizes, "class_weight")
    experiment = Experiment(
        config=settled,
        recipes=_recipes(settled, size, builder),
        class_weights=weights * class_sizes.sum() / (weights @ class_sizes),  # a mean of 1, so `lr` keeps its meaning
        costs=None if settled.costs is None else per_class(settled.costs, encoded.classes, class_sizes, "costs"),
        n_train=n_train,
    )
    what = "the module" if builder else f"hidden_size {brief(settled.hidden_size)}"
    n_parameters = max(recipe.shape.n_parameters for recipe in experiment.recipes) * settled.folds
    limits.require_at_most(n_parameters, limits.PARAMETERS, f"{what}: too large for memory; parameters")
    limits.require_memory(memory_needed(experiment), f"{what}, at this batch_size and folds,")
    if builder or not presets.leaves_length_open(config, size):
        return experiment
    settled = settled.model_copy(update=pilot.shortcut(settled, experiment.shape, encoded, experiment.class_weights))
    return replace(experiment, config=settled, recipes=_recipes(settled, size, builder))


def memory_needed(experiment: Experiment) -> int:
    """Bytes, roughly: weights, moments, gradients and copies of them; one batch's activations; the history."""
    config = experiment.config
    batch = experiment.n_train if config.batch_size == "full" else min(config.batch_size, experiment.n_train)
    rows_at_once = 512 if config.engine == "backprop" else max(batch, 64)
    shapes = [recipe.shape for recipe in experiment.recipes]
    n_floats = max(10 * shape.n_parameters + 3 * rows_at_once * shape.values_per_row for shape in shapes)
    return config.folds * (4 * n_floats + 64 * config.epochs)


def _recipes(settled: ResolvedConfig, size: presets.Size, builder: Builder | None) -> tuple[Recipe, ...]:
    if builder:
        return (Recipe("own", "Your module.", settled, own_shape(builder, presets.network_shape(settled, size))),)
    return tuple(_recipe(settled, size, index) for index in range(settled.recipes or limits.RECIPES))


def _recipe(settled: ResolvedConfig, size: presets.Size, index: int) -> Recipe:
    variation = portfolio.variation(index)
    config = variation.applied_to(settled)
    return Recipe(variation.name, variation.reason, config, presets.network_shape(config, size))
