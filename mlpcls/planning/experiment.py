"""What is about to be trained on a data set: the resolved config, and its recipes."""

import logging
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlpcls import limits
from mlpcls.config.schema import Config, ResolvedConfig
from mlpcls.errors import InputError, TrainingError
from mlpcls.memory import require_memory
from mlpcls.messages import brief
from mlpcls.model.architecture import Architecture
from mlpcls.model.custom.arguments import config_keys, ignored_keys
from mlpcls.model.custom.loading import Builder
from mlpcls.model.custom.own_functions import OwnFunctions
from mlpcls.planning import portfolio, presets
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.planning.engine_choice import compiler_problem, require_backprop
from mlpcls.prediction.classifier import per_class

MAX_SNAPSHOT_VALUES = 4_000_000
NO_FUNCTIONS = OwnFunctions()

# For an estimate of memory.
COPIES_OF_THE_WEIGHTS = 10  # with the gradients, the optimizer's averages and the checkpoints
COPIES_OF_THE_ACTIVATIONS = 3
BACKPROP_ROWS = 512  # the compiled engine works on a part of a batch at a time
MIN_ROWS_AT_ONCE = 64
BYTES_PER_EPOCH = 64

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    """One network, and how it is trained. It gets a member for each fold."""

    name: str
    reason: str
    config: ResolvedConfig
    architecture: Architecture
    whitens: bool = False  # whether it trains on whitened numbers


@dataclass(frozen=True)
class Experiment:
    config: ResolvedConfig
    # The first is the config's own network. Under `minutes`, there are all that time might allow.
    recipes: tuple[Recipe, ...]
    class_weights: np.ndarray
    costs: np.ndarray | None
    n_train: int  # the most training rows that one member has
    asked: Config | None = None  # for a cluster's workers, which choose the device themselves
    functions: OwnFunctions = NO_FUNCTIONS

    @property
    def architecture(self) -> Architecture:
        return self.recipes[0].architecture

    @property
    def ignored_keys(self) -> frozenset[str]:
        """The config keys that have no effect, mostly because the user's code takes their place."""
        keys = self.architecture.replaced_keys | self.functions.replaced_keys
        if self.config.optimizer == "adagrad":
            keys |= {"momentum"}
        return keys

    def with_settings(self, **changes: int | str) -> "Experiment":
        """The same experiment with other values of keys that change no network, such as `seed`."""
        recipes = _with_settings(self.recipes, changes)
        return replace(self, config=recipes[0].config, recipes=recipes)


def build_experiment(
    config: Config,
    encoded: EncodedDataset,
    n_runs: int = 1,
    builder: Builder | None = None,
    functions: OwnFunctions = NO_FUNCTIONS,
) -> Experiment:
    """Decide all that the config leaves open, and refuse what can't be trained.

    `builder` makes the user's own module. A sweep passes how many runs it will make.
    """
    experiment = plan_experiment(config, encoded, n_runs, builder, functions)
    return verify_stand_ins(experiment, may_change_engine=config.engine == "auto")


def plan_experiment(
    config: Config,
    encoded: EncodedDataset,
    n_runs: int = 1,
    builder: Builder | None = None,
    functions: OwnFunctions = NO_FUNCTIONS,
) -> Experiment:
    """The first half of `build_experiment`, which needs PyTorch only for the user's own code."""
    n_train = max(len(encoded.member_rows(fold)[0]) for fold in range(encoded.n_members))
    n_rows = sum(map(len, encoded.member_rows(0)))
    size = presets.Size(n_rows, n_train, len(encoded.classes), encoded.encoder)
    if builder is None and functions.loss_fn is None:
        resolved = presets.resolve(config, encoded.preprocessing, size, n_runs)
        recipes = _portfolio_recipes(resolved, size)
    else:
        recipes = (_own_recipe(config, encoded, size, n_runs, builder, functions.loss_fn),)
    recipes = _with_settings(recipes, functions.neutral_settings)
    resolved = recipes[0].config
    _require_momentum_for_nesterov(resolved)

    class_sizes = encoded.class_sizes
    class_weights = per_class(resolved.class_weight, encoded.classes, class_sizes, "class_weight")
    # With a mean of 1 over the rows, `lr` keeps its meaning.
    class_weights = class_weights * class_sizes.sum() / (class_weights @ class_sizes)
    costs = None
    if resolved.costs is not None:
        costs = per_class(resolved.costs, encoded.classes, class_sizes, "costs")

    experiment = Experiment(resolved, recipes, class_weights, costs, n_train, functions=functions)
    _require_enough_memory(experiment)
    return experiment


def verify_stand_ins(experiment: Experiment, may_change_engine: bool = False) -> Experiment:
    """Check NumPy and the engine against the module, unless an earlier run has done so."""
    # With PyTorch loaded, the check is quick, and the module in memory may differ from its file.
    if "torch" in sys.modules or experiment.config.engine != "backprop" or compiler_problem():
        return _probe_recipes(experiment, may_change_engine)
    from mlpcls.engines.compiled import verified

    if all(verified.has_agreed(each.config, each.architecture) for each in experiment.recipes):
        return experiment
    experiment = _probe_recipes(experiment, may_change_engine)
    if experiment.config.engine == "backprop":
        for recipe in experiment.recipes:
            verified.remember_agreement(recipe.config, recipe.architecture)
    return experiment


def _probe_recipes(experiment: Experiment, may_change_engine: bool) -> Experiment:
    """Try each recipe's module on a few rows. Where NumPy or the engine differs, it isn't used."""
    from mlpcls.engines.verification import verify_forward_pass
    from mlpcls.model.probe import probe_module

    engine = experiment.config.engine
    recipes = []
    for recipe in experiment.recipes:
        probe = probe_module(recipe.architecture)
        architecture = verify_forward_pass(recipe.architecture, probe)
        recipes.append(replace(recipe, architecture=architecture))
        if engine != "backprop":
            continue
        try:
            require_backprop(recipe.config, architecture, probe)
        except (InputError, TrainingError) as error:
            if not may_change_engine:
                advice = "Use --set engine=autograd, which trains the same network more slowly."
                raise type(error)(f"{error} {advice}") from None
            log.warning(f"{error} So PyTorch's autograd trains the same network, more slowly.")
            engine = "autograd"
    return replace(experiment, recipes=tuple(recipes)).with_settings(engine=engine)


def snapshot_epochs(n_epochs: int, architecture: Architecture, max_snapshots: int) -> set[int]:
    """The epochs whose weights are kept for figures.

    They are closer together at the start, where most happens, and fewer for a large network.
    """
    affordable = max(2, MAX_SNAPSHOT_VALUES // architecture.n_parameters)
    n = min(max_snapshots, n_epochs, affordable)
    return {max(i, math.ceil(n_epochs * i**2 / n**2)) for i in range(1, n + 1)}


def memory_needed(experiment: Experiment) -> int:
    """Roughly the bytes that the largest recipe needs as it trains."""
    config = experiment.config
    batch_size = experiment.n_train
    if config.batch_size != "full":
        batch_size = min(config.batch_size, batch_size)
    rows_at_once = max(batch_size, MIN_ROWS_AT_ONCE)
    if config.engine == "backprop":
        rows_at_once = BACKPROP_ROWS
    n_floats = 0
    for recipe in experiment.recipes:
        for_weights = COPIES_OF_THE_WEIGHTS * recipe.architecture.n_parameters
        for_rows = COPIES_OF_THE_ACTIVATIONS * rows_at_once * recipe.architecture.values_per_row
        n_floats = max(n_floats, for_weights + for_rows)
    return config.folds * (4 * n_floats + BYTES_PER_EPOCH * config.epochs)


def _with_settings(recipes: Sequence[Recipe], changes: Mapping[str, Any]) -> tuple[Recipe, ...]:
    configs = [recipe.config.model_copy(update=changes) for recipe in recipes]
    pairs = zip(recipes, configs, strict=True)
    return tuple(replace(recipe, config=config) for recipe, config in pairs)


def _portfolio_recipes(resolved: ResolvedConfig, size: presets.Size) -> tuple[Recipe, ...]:
    resolved = resolved.model_copy(update={"module_keys": ()})
    recipes = []
    for variation in portfolio.first_variations(resolved.recipes or limits.RECIPES, size.shape):
        config = variation.applied_to(resolved)
        architecture = Architecture.from_config(config, size.encoder, size.n_classes)
        recipe = Recipe(variation.name, variation.reason, config, architecture, variation.whitens)
        recipes.append(recipe)
    return tuple(recipes)


def _own_recipe(
    config: Config,
    encoded: EncodedDataset,
    size: presets.Size,
    n_runs: int,
    builder: Builder | None,
    loss_fn: Any,
) -> Recipe:
    """The one recipe of a run with the user's model or loss.

    Two classes get one output, unless that code turns out to need two.
    """
    from mlpcls.model.custom.wrapper import TwoOutputsNeeded

    def recipe_for(config: Config) -> Recipe:
        if builder is None:
            resolved = presets.resolve(config, encoded.preprocessing, size, n_runs)
            return _recipe_with_own_loss(resolved, size, loss_fn)
        adapted = presets.for_own_module(config)
        resolved = presets.resolve(adapted, encoded.preprocessing, size, n_runs)
        return _recipe_with_own_model(config, resolved, size, builder, loss_fn)

    try:
        recipe = recipe_for(config)
    except TwoOutputsNeeded:
        if config.loss != "auto":
            raise
        recipe = recipe_for(config.model_copy(update={"loss": "cross_entropy"}))
    for problem in recipe.architecture.problems:
        log.warning(problem)
    return recipe


def _recipe_with_own_loss(resolved: ResolvedConfig, size: presets.Size, loss_fn: Any) -> Recipe:
    from mlpcls.model.custom.detection import check_loss

    recipe = _portfolio_recipes(resolved, size)[0]
    _, problems = check_loss(loss_fn, recipe.architecture.n_outputs)
    return replace(recipe, architecture=replace(recipe.architecture, problems=tuple(problems)))


def _recipe_with_own_model(
    config: Config, resolved: ResolvedConfig, size: presets.Size, builder: Builder, loss_fn: Any
) -> Recipe:
    from mlpcls.model.custom.detection import custom_architecture
    from mlpcls.model.custom.wrapper import needs_gpu

    unused = ", ".join(ignored_keys(builder, resolved.module_keys))
    # Of the keys that the user set, the run records those that the constructor takes.
    passed_keys = config_keys(builder).intersection(resolved.module_keys)
    resolved = resolved.model_copy(update={"module_keys": tuple(sorted(passed_keys))})
    ours = Architecture.from_config(resolved, size.encoder, size.n_classes)
    architecture = custom_architecture(builder, resolved, ours, size.encoder, loss_fn)
    if unused:
        log.warning(f"Your module has no argument of that name, so this has no effect: {unused}.")
    if resolved.device == "cpu" and needs_gpu(architecture):
        if config.device == "cpu":
            raise InputError(
                f"{architecture.name} moves its tensors to the GPU, so it can't train on the CPU. "
                "Use --device cuda, or remove those moves: mlpcls makes them itself."
            )
        resolved = resolved.model_copy(update={"device": "cuda"})
    return Recipe("own", "Your module.", resolved, architecture)


def _require_momentum_for_nesterov(config: ResolvedConfig) -> None:
    if config.nesterov and (config.optimizer != "sgd" or not config.momentum):
        raise InputError(
            f"nesterov is a kind of momentum for SGD, and this run has optimizer: "
            f"{config.optimizer} with momentum: {config.momentum:g}. "
            "Add --set optimizer=sgd --set momentum=0.9."
        )


def _require_enough_memory(experiment: Experiment) -> None:
    config = experiment.config
    network = f"hidden_size {brief(config.hidden_size)}"
    if "hidden_size" in experiment.ignored_keys:
        network = "the module"
    largest = max(recipe.architecture.n_parameters for recipe in experiment.recipes)
    limits.require_at_most(
        largest * config.folds, limits.PARAMETERS, f"{network}: too large for memory; parameters"
    )
    require_memory(memory_needed(experiment), f"{network}, at this batch_size and folds,")
