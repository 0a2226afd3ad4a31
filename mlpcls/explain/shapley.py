"""Shapley values of a row's probabilities, estimated by antithetic permutation sampling.

Each sample starts from a background row, and gives it the explained row's values, one column at a
time in a random order. It then takes them away again in the same order. A column's value is the
mean change that it makes. Each sample has its own background row, order and member, and every row
is explained with the same samples.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mlpcls import metrics
from mlpcls.cores import thread_pool, usable_cores
from mlpcls.explain.background_rows import background_rows
from mlpcls.messages import count
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.ensemble import Ensemble
from mlpcls.progress import progress

N_BACKGROUND_ROWS = 256
PREDICTIONS_PER_ROW = 20  # explaining a row may cost as much as predicting it this many times
MIN_PERMUTATIONS = 10
MAX_PERMUTATIONS = 128
FEW_COLUMNS = 5  # a model with no more columns gets the most permutations
MAX_CENTRED_COLUMNS = 100  # with more, explaining the background too would hold up a small file
BLOCK_VALUES = 2**18  # computed at a time
MAX_BLOCK_ROWS = 1_000  # whose layers then stay in the cache
TINY = 1e-300  # keeps a row whose values are all 0 from dividing by zero


class Permutation(NamedTuple):
    member: Ensemble
    start: np.ndarray  # a background row
    order: np.ndarray  # in which the columns change
    indices: list[list[int]]  # of those columns, in an encoded row


def base_probabilities(classifier: Classifier) -> np.ndarray:
    """Return what the Shapley values start from: the mean over the background rows."""
    background = background_rows(classifier.encoder, N_BACKGROUND_ROWS)
    return np.exp(classifier.log_probabilities(background)).mean(axis=0)


def shapley_values(
    classifier: Classifier, inputs: np.ndarray, columns: Sequence[str] | None = None
) -> np.ndarray:
    """Return `[rows, columns, classes]` for encoded rows. A column that isn't used gets 0."""
    used_columns = list(classifier.encoder.formats)
    columns = columns or used_columns
    position_of = {name: position for position, name in enumerate(columns)}
    positions = [position_of[name] for name in used_columns]
    values = np.zeros((len(inputs), len(columns), len(classifier.classes)))
    for rows, block in value_blocks(classifier, inputs):
        values[rows, positions] = block
    return values


def value_blocks(classifier: Classifier, inputs: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield some rows at a time, with their values as `[rows, columns, classes]`."""
    n_columns = len(classifier.encoder.formats)
    values_per_row = n_columns * len(classifier.classes)
    block_size = int(np.clip(BLOCK_VALUES // values_per_row, 1, MAX_BLOCK_ROWS))
    permutations = _draw_permutations(classifier)
    totals = np.exp(classifier.log_probabilities(inputs)) - base_probabilities(classifier)

    bias = np.zeros(())
    if n_columns <= MAX_CENTRED_COLUMNS:
        bias = _sampling_bias(classifier, permutations, block_size)

    with progress(len(inputs), "reasons for row") as advance:
        for start in range(0, len(inputs), block_size):
            rows = slice(start, min(start + block_size, len(inputs)))
            estimates = _estimate(permutations, inputs[rows], classifier.threads) - bias
            advance(rows.stop, lambda: f"{count(n_columns, 'column')} each")
            yield rows, _adding_up_to(totals[rows], estimates)


def _sampling_bias(
    classifier: Classifier, permutations: list[Permutation], block_size: int
) -> np.ndarray:
    """Return the error `[columns, classes]` that these permutations give to every row.

    It is the mean estimate over the background rows, where the true values average 0.
    """
    background = background_rows(classifier.encoder, N_BACKGROUND_ROWS)
    estimates = []
    for start in range(0, len(background), block_size):
        block = background[start : start + block_size]
        estimates.append(_estimate(permutations, block, classifier.threads))
    return np.concatenate(estimates).mean(axis=0)


def _adding_up_to(totals: np.ndarray, estimates: np.ndarray) -> np.ndarray:
    """Correct `[rows, columns, classes]`, so that the columns add up to `[rows, classes]`.

    The residual is spread by the sizes of the estimates, so that an unused column keeps its 0.
    """
    residuals = totals - estimates.sum(axis=1)
    sizes = np.abs(estimates).sum(axis=2, keepdims=True) + TINY
    fractions = sizes / sizes.sum(axis=1, keepdims=True)
    return estimates + residuals[:, None] * fractions


def _draw_permutations(classifier: Classifier) -> list[Permutation]:
    """Draw an order of the columns, a background row and a member for each sample."""
    encoder = classifier.encoder
    column_indices = [encoder.indices(name) for name in encoder.formats]
    n_permutations = _n_permutations(classifier)
    members = _members_in_turn(classifier, n_permutations)
    starts = background_rows(encoder, n_permutations)

    rng = np.random.default_rng(1)
    permutations = []
    for member, start in zip(members, starts, strict=True):
        order = rng.permutation(len(column_indices)).argsort()
        indices = [column_indices[column] for column in order]
        permutations.append(Permutation(member, start, order, indices))
    return permutations


def _n_permutations(classifier: Classifier) -> int:
    """Return how many permutations the budget allows. Each takes two passes for each column."""
    n_columns = len(classifier.encoder.formats)
    cost_per_pass = sum(
        ensemble.share * ensemble.architecture.cost_per_row for ensemble in classifier.ensembles
    )
    n_affordable = PREDICTIONS_PER_ROW * classifier.cost_per_row / (2 * n_columns * cost_per_pass)
    # Few columns are cheap, and have large values, whose errors would show.
    n_for_few_columns = MAX_PERMUTATIONS * (FEW_COLUMNS / n_columns) ** 2
    n_wanted = max(n_affordable, n_for_few_columns)
    return int(np.clip(n_wanted, MIN_PERMUTATIONS, MAX_PERMUTATIONS))


def _members_in_turn(classifier: Classifier, n_turns: int) -> list[Ensemble]:
    """Return a lone member for each turn. Each gets turns in proportion to its weight."""
    members = []
    for ensemble in classifier.ensembles:
        temperature = ensemble.temperature * classifier.temperature
        for weights in ensemble.members:
            members.append(Ensemble(ensemble.architecture, [weights], temperature))
    evenly_spaced = (np.arange(n_turns) + 0.5) / n_turns
    chosen = np.searchsorted(classifier.member_shares.cumsum(), evenly_spaced)
    return [members[index] for index in chosen]


def _estimate(
    permutations: list[Permutation], inputs: np.ndarray, threads: int | None
) -> np.ndarray:
    """Average the contributions over the permutations, as `[rows, columns, classes]`."""
    n_threads = 1  # a module may keep state between calls, and PyTorch has threads of its own
    if all(permutation.member.architecture.runs_in_numpy for permutation in permutations):
        n_threads = usable_cores(threads)
    with thread_pool(n_threads) as pool:
        contributions = pool.map(functools.partial(_contributions, inputs=inputs), permutations)
        total = functools.reduce(np.add, contributions)
    return total.swapaxes(0, 1) / len(permutations)


@np.errstate(all="ignore")  # a diverged network overflows
def _contributions(permutation: Permutation, inputs: np.ndarray) -> np.ndarray:
    """Average what each column adds when it is set, and what it takes away when it is reset.

    The result is `[columns, rows, classes]`.
    """
    member, start, order, indices = permutation
    logits = np.array(list(member.logits_along_permutation(inputs, start, indices)), float)
    probabilities = np.exp(metrics.log_softmax(logits / member.temperature))
    next_probabilities = np.roll(probabilities, -1, axis=0)  # the last step returns to the start
    when_set, when_reset = np.split(next_probabilities - probabilities, 2)
    return (when_set - when_reset)[order.argsort()] / 2
