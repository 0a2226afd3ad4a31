"""Cores that one recipe's members would leave idle train other recipes, from the end of the list towards its start."""

import contextlib
import dataclasses
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor

from mlpcls.background import result_of
from mlpcls.cores import usable_cores
from mlpcls.training.encoded_dataset import EncodedDataset
from mlpcls.training.ensemble.members import RecipeResult, train_recipe
from mlpcls.training.experiment import Experiment
from mlpcls.training.runner import State

MOST_AT_ONCE = 3  # the first recipe is about a third of the work, so with more it would end last and alone

# Takes a recipe's place in the portfolio, what to call after each of its epochs, and a state to go on from.
Trainer = Callable[[int, Callable[[State], None], State | None], list[RecipeResult]]


@contextlib.contextmanager
def sideline(experiments: Sequence[Experiment], encoded: EncodedDataset, waiting: Sequence[int]) -> Iterator[Trainer]:
    """Gives what trains a `waiting` recipe, or hands it over if it was trained on the side, to the same weights."""
    config = experiments[0].config
    n_at_once = 1
    if config.engine == "backprop" and config.recipes and len(waiting) > 1:  # `minutes` doesn't know the list's end
        n_cores = usable_cores(config.threads)
        n_at_once = min(math.ceil(n_cores / (len(experiments) * encoded.n_members)), len(waiting), MOST_AT_ONCE)
    if n_at_once == 1:
        yield lambda index, after_epoch, state: train_recipe(experiments, encoded, index, after_epoch, state)
        return

    experiments = [each.with_settings(threads=n_cores // n_at_once) for each in experiments]
    is_over = threading.Event()

    def stop_if_over(state: State) -> None:
        if is_over.is_set():
            raise CancelledError

    def train(index: int, after_epoch: Callable[[State], None], state: State | None) -> list[RecipeResult]:
        if index not in futures or futures[index].cancel():
            trained = train_recipe(experiments, encoded, index, after_epoch, state)
        else:
            trained = result_of(futures[index])
        # Each had only its share of the machine, so that the seconds still add up to the time that the user waited.
        return [dataclasses.replace(each, seconds=each.seconds / n_at_once) for each in trained]

    pool = ThreadPoolExecutor(n_at_once - 1, "mlpcls sideline")
    try:
        last_first = reversed(waiting[1:])
        futures = {index: pool.submit(train_recipe, experiments, encoded, index, stop_if_over) for index in last_first}
        yield train
    finally:
        is_over.set()
        pool.shutdown(wait=False, cancel_futures=True)
