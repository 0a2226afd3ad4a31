"""Shapley values of a row's probabilities, estimated by antithetic permutation sampling.

Each sample starts from a background row and gives it the explained row's values, one column at a time in a random
order. It then takes them away again in the same order. A column's value is the mean change that it makes. Each sample
has its own background row, order and member, and every row is explained with the same samples.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mlpcls import metrics
from mlpcls.cores import thread_pool, usable_cores
from mlpcls.data.categories import UNKNOWN, CategoricalFeature
from mlpcls.data.encoding import Encoder, NumericFeature
from mlpcls.data.reading.columns import Column, Text
from mlpcls.messages import count
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.ensemble import Ensemble
from mlpcls.progress import progress

N_BACKGROUND_ROWS = 256
PREDICTIONS_PER_ROW = (
    20  # what a row's permutations cost together, in predictions by the whole classifier
)
MIN_PERMUTATIONS, MAX_PERMUTATIONS = 10, 128
FEW_COLUMNS = 5  # up to which a model gets the most permutations
MAX_CENTRED_COLUMNS = (
    100  # above this, explaining the background rows too would hold up a small file
)
BLOCK_VALUES = 2**18  # computed at a time
MAX_BLOCK_ROWS = 1_000  # whose layers then stay in the cache


class Permutation(NamedTuple):
    member: Ensemble
    start: np.ndarray  # a background row
    order: np.ndarray  # in which the columns change
    places: list[list[int]]  # of those columns, in an encoded row


def base_probabilities(classifier: Classifier) -> np.ndarray:
    """What the Shapley values start from: the mean over the background rows."""
    return np.exp(
        classifier.log_probabilities(background_rows(classifier.encoder, N_BACKGROUND_ROWS))
    ).mean(axis=0)


def shapley_values(
    classifier: Classifier, inputs: np.ndarray, columns: Sequence[str] | None = None
) -> np.ndarray:
    """`[rows, columns, classes]`, for encoded rows. A column that the model doesn't use gets 0."""
    used = list(classifier.encoder.formats)
    places = {name: place for place, name in enumerate(columns or used)}
    result = np.zeros((len(inputs), len(columns or used), len(classifier.classes)))
    for rows, block in value_blocks(classifier, inputs):
        result[rows, [places[name] for name in used]] = block
    return result


def value_blocks(classifier: Classifier, inputs: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Some rows at a time, with their values as `[rows, columns, classes]`."""
    n_columns = len(classifier.encoder.formats)
    permutations = _draw_permutations(classifier)
    differences = np.exp(classifier.log_probabilities(inputs)) - base_probabilities(classifier)
    step = int(np.clip(BLOCK_VALUES // (n_columns * len(classifier.classes)), 1, MAX_BLOCK_ROWS))

    # Over the background rows, a column's true values average 0. What they do average is a bias common to all rows.
    bias = np.zeros(())
    if n_columns <= MAX_CENTRED_COLUMNS:
        parts = np.split(
            background_rows(classifier.encoder, N_BACKGROUND_ROWS),
            range(step, N_BACKGROUND_ROWS, step),
        )
        bias = np.concatenate(
            [_estimate(permutations, part, classifier.threads) for part in parts]
        ).mean(axis=0)

    with progress(len(inputs), "reasons for row") as advance:
        for start in range(0, len(inputs), step):
            rows = slice(start, min(start + step, len(inputs)))
            estimates = _estimate(permutations, inputs[rows], classifier.threads) - bias
            advance(rows.stop, lambda: f"{count(n_columns, 'column')} each")
            # The values must add up. The residual is spread by their sizes, so that an unused column keeps its 0.
            sizes = np.abs(estimates).sum(axis=2, keepdims=True) + 1e-300
            residual = differences[rows] - estimates.sum(axis=1)
            yield rows, estimates + residual[:, None] * (sizes / sizes.sum(axis=1, keepdims=True))


def _draw_permutations(classifier: Classifier) -> list[Permutation]:
    """Members take turns by their weight in the ensemble."""
    places = [classifier.encoder.indices(name) for name in classifier.encoder.formats]
    cost = (
        2
        * len(places)
        * sum(part.share * part.architecture.cost_per_row for part in classifier.ensembles)
    )
    affordable = PREDICTIONS_PER_ROW * classifier.cost_per_row / cost
    for_few_columns = (
        MAX_PERMUTATIONS * (FEW_COLUMNS / len(places)) ** 2
    )  # which are cheap, and have large values
    n_drawn = int(min(max(affordable, for_few_columns, MIN_PERMUTATIONS), MAX_PERMUTATIONS))

    members = []
    for ensemble in classifier.ensembles:
        temperature = ensemble.temperature * classifier.temperature
        for weights in ensemble.members:
            members.append(Ensemble(ensemble.architecture, [weights], temperature))
    chosen = np.searchsorted(
        classifier.member_shares.cumsum(), (np.arange(n_drawn) + 0.5) / n_drawn
    )
    rng = np.random.default_rng(1)
    orders = [rng.permutation(len(places)).argsort() for _ in range(n_drawn)]
    return [
        Permutation(members[index], start, order, [places[column] for column in order])
        for index, start, order in zip(
            chosen, background_rows(classifier.encoder, n_drawn), orders, strict=True
        )
    ]


def _estimate(
    permutations: list[Permutation], inputs: np.ndarray, threads: int | None
) -> np.ndarray:
    """`[rows, columns, classes]`."""
    n_threads = 1  # a module may keep state between calls, and PyTorch has threads of its own
    if all(each.member.architecture.runs_in_numpy for each in permutations):
        n_threads = usable_cores(threads)
    with thread_pool(n_threads) as pool:
        total = functools.reduce(
            np.add, pool.map(lambda each: _contributions(each, inputs), permutations)
        )
    return total.swapaxes(0, 1) / len(permutations)


@np.errstate(all="ignore")  # a diverged network overflows
def _contributions(permutation: Permutation, inputs: np.ndarray) -> np.ndarray:
    """`[columns, rows, classes]`: the mean of what each column adds when it is set, and takes away when it is reset."""
    member, start, order, places = permutation
    logits = member.logits_along_permutation(inputs, start, places)
    probabilities = np.exp(metrics.log_softmax(np.array(list(logits), float) / member.temperature))
    changes = (
        np.roll(probabilities, -1, axis=0) - probabilities
    )  # the last step leads back to the start
    when_set, when_reset = np.split(changes, 2)
    return (when_set - when_reset)[order.argsort()] / 2


def background_rows(encoder: Encoder, n_rows: int) -> np.ndarray:
    """Encoded rows made up from training's quantiles and frequencies, each column on its own. Texts are blank."""
    rng = np.random.default_rng(0)
    levels = (np.arange(n_rows) + 0.5) / n_rows
    blank = Text(np.zeros(n_rows, np.int32), [""])
    columns: dict[str, Column] = dict.fromkeys(encoder.formats, blank)
    columns |= {
        number.name: rng.permutation(_numbers_at(levels, number)) for number in encoder.numbers
    }
    columns |= {
        each.name: np.tile(each.center, (n_rows, 1))
        for each in encoder.vectors
        if each.format.shape
    }
    rows = encoder.encode(columns)
    for category in encoder.categories:
        rows[:, encoder.indices(category.name)[0]] = rng.permutation(
            _codes_at(levels, category, encoder)
        )
    return rows


def _numbers_at(levels: np.ndarray, number: NumericFeature) -> np.ndarray:
    inner = np.array(number.quantiles[1:-1] or [number.median])  # the extremes may be outliers
    among_filled = levels / (1 - number.gap_share)
    values = np.interp(among_filled, np.linspace(0.05, 0.95, len(inner)), inner)
    if (inner == inner.round()).all() and number.format.kind == "number":
        values = values.round()
    return np.where(among_filled < 1, values, np.nan)


def _codes_at(levels: np.ndarray, category: CategoricalFeature, encoder: Encoder) -> np.ndarray:
    zipf = 1 / np.arange(
        1, len(category.level_names) + 1
    )  # where only the order of frequency is known
    frequencies = np.array(encoder.shares.get(category.name, zipf / zipf.sum()))
    codes = np.searchsorted(frequencies.cumsum(), levels)
    return np.where(codes < len(frequencies), codes, UNKNOWN)
