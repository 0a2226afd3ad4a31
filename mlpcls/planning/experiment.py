"""What is about to be trained on a data set: the resolved config, and the recipes that follow from it."""

import logging
import math
from dataclasses import dataclass, replace

import numpy as np

from mlpcls import limits
from mlpcls.config.schema import Config, ResolvedConfig
from mlpcls.messages import brief
from mlpcls.model.architecture import Architecture
from mlpcls.model.custom import Builder, OwnFunctions, constructor_arguments
from mlpcls.planning import portfolio, presets
from mlpcls.planning.devices import compiler_problem
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.prediction.classifier import per_class

MAX_SNAPSHOT_VALUES = 4_000_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    """One network, and how it is trained. It gets a member for each fold."""

    name: str
    reason: str
    config: ResolvedConfig
    architecture: Architecture


@dataclass(frozen=True)
class Experiment:
    config: ResolvedConfig
    recipes: tuple[
        Recipe, ...
    ]  # the first is the config's own network. Under `minutes`, all that time might allow.
    class_weights: np.ndarray
    costs: np.ndarray | None
    n_train: int  # the most that one member has
    asked: Config | None = None  # for a cluster's workers, which choose the device themselves
    functions: OwnFunctions = OwnFunctions()  # noqa: RUF009  (frozen)

    @property
    def architecture(self) -> Architecture:
        return self.recipes[0].architecture

    def with_settings(self, **changes: int | str) -> "Experiment":
        """For keys that change no shape, such as `seed`."""
        recipes = [
            replace(each, config=each.config.model_copy(update=changes)) for each in self.recipes
        ]
        return replace(self, config=recipes[0].config, recipes=tuple(recipes))


def build_experiment(
    config: Config, encoded: EncodedDataset, n_runs: int = 1, builder: Builder | None = None
) -> Experiment:
    """Refuses what can't be trained, before anything is allocated. A `builder` makes the user's own module."""
    n_train = max(len(encoded.member_rows(fold)[0]) for fold in range(encoded.n_members))
    size = presets.Size(
        sum(map(len, encoded.member_rows(0))), n_train, len(encoded.classes), encoded.encoder
    )
    asked = presets.for_own_module(config) if builder else config
    resolved = presets.resolve(asked, encoded.preprocessing, size, n_runs)
    passed = (
        constructor_arguments(builder, resolved, 0).keys() & resolved.module_keys if builder else ()
    )
    resolved = resolved.model_copy(update={"module_keys": tuple(sorted(passed))})
    class_sizes = encoded.class_sizes
    weights = per_class(resolved.class_weight, encoded.classes, class_sizes, "class_weight")
    experiment = Experiment(
        config=resolved,
        recipes=_recipes(resolved, size, builder),
        class_weights=weights
        * class_sizes.sum()
        / (weights @ class_sizes),  # a mean of 1, so `lr` keeps its meaning
        costs=None
        if resolved.costs is None
        else per_class(resolved.costs, encoded.classes, class_sizes, "costs"),
        n_train=n_train,
    )
    what = "the module" if builder else f"hidden_size {brief(resolved.hidden_size)}"
    n_parameters = (
        max(recipe.architecture.n_parameters for recipe in experiment.recipes) * resolved.folds
    )
    limits.require_at_most(
        n_parameters, limits.PARAMETERS, f"{what}: too large for memory; parameters"
    )
    limits.require_memory(memory_needed(experiment), f"{what}, at this batch_size and folds,")
    if (
        config.engine == "auto"
        and resolved.engine == "backprop"
        and (problem := compiler_problem())
    ):
        log.warning(f"{problem} So PyTorch's autograd trains the same network, more slowly.")
        return experiment.with_settings(engine="autograd")
    return experiment


def snapshot_epochs(n_epochs: int, shape: Architecture, most: int) -> set[int]:
    """Closer together at the start, where most happens, and fewer for large networks."""
    n = min(most, n_epochs, max(2, MAX_SNAPSHOT_VALUES // shape.n_parameters))
    return {max(i, math.ceil(n_epochs * i**2 / n**2)) for i in range(1, n + 1)}


def memory_needed(experiment: Experiment) -> int:
    """Bytes, roughly: weights, moments, gradients and copies of them; one batch's activations; the history."""
    config = experiment.config
    batch = (
        experiment.n_train
        if config.batch_size == "full"
        else min(config.batch_size, experiment.n_train)
    )
    rows_at_once = 512 if config.engine == "backprop" else max(batch, 64)
    shapes = [recipe.architecture for recipe in experiment.recipes]
    n_floats = max(
        10 * shape.n_parameters + 3 * rows_at_once * shape.values_per_row for shape in shapes
    )
    return config.folds * (4 * n_floats + 64 * config.epochs)


def _recipes(
    resolved: ResolvedConfig, size: presets.Size, builder: Builder | None
) -> tuple[Recipe, ...]:
    if builder:
        from mlpcls.model.module_checks import custom_architecture

        shape = custom_architecture(builder, resolved, presets.network_shape(resolved, size))
        return (Recipe("own", "Your module.", resolved, shape),)
    recipes = []
    for variation in map(portfolio.variation, range(resolved.recipes or limits.RECIPES)):
        config = variation.applied_to(resolved)
        recipes.append(
            Recipe(variation.name, variation.reason, config, presets.network_shape(config, size))
        )
    return tuple(recipes)
