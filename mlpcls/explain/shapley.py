"""Each column's share of a row's probabilities: its Shapley value, against typical rows.

A trip starts from a typical row and gives it the explained row's values, one column at a time. It then takes them away
again in the same order. A column's share is the mean change that it makes, over several trips. Each trip has its own
typical row, order and member, so one sample covers all three. Every row gets the same trips.
"""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mlpcls import metrics
from mlpcls.cores import one_blas_thread, usable_cores
from mlpcls.data.categories import UNKNOWN, CategoricalFeature
from mlpcls.data.encoding import Encoder, NumericFeature
from mlpcls.data.reading.columns import Column, Text
from mlpcls.errors import count
from mlpcls.model import numpy_forward
from mlpcls.model.classifier import Classifier, Part
from mlpcls.model.custom import CustomArchitecture
from mlpcls.progress import progress

N_BACKGROUND_ROWS = 256
PREDICTIONS_PER_ROW = 20  # what a row's trips cost together, in predictions by the whole classifier
FEWEST_TRIPS, MOST_TRIPS = 10, 128  # however few or many members there are
FEW_COLUMNS = 5  # up to which a model gets the most trips
MOST_CENTRED_COLUMNS = 100  # above this, explaining the typical rows too would hold up a small file
BLOCK_VALUES = 2**18  # shares that are worked out at a time
MOST_BLOCK_ROWS = 1_000  # whose layers then stay in the cache


class Trip(NamedTuple):
    member: Part
    start: np.ndarray  # a typical row
    order: np.ndarray  # in which the columns change
    places: list[list[int]]  # of those columns, in an encoded row


def base_probabilities(classifier: Classifier) -> np.ndarray:
    """What the shares start from: the mean over typical rows."""
    return np.exp(classifier.log_probabilities(background_rows(classifier.encoder, N_BACKGROUND_ROWS))).mean(axis=0)


def shapley_values(
    classifier: Classifier,
    inputs: np.ndarray,
    columns: Sequence[str] | None = None,
    log_probabilities: np.ndarray | None = None,
) -> np.ndarray:
    """`[rows, columns, classes]`, for encoded rows. A column that the model doesn't use gets 0."""
    used = list(classifier.encoder.formats)
    places = {name: place for place, name in enumerate(columns or used)}
    if log_probabilities is None:
        log_probabilities = classifier.log_probabilities(inputs)
    result = np.zeros((len(inputs), len(columns or used), len(classifier.classes)))
    for rows, block in _blocks(classifier, inputs, log_probabilities):
        result[rows, [places[name] for name in used]] = block
    return result


def shares_of_prediction(classifier: Classifier, inputs: np.ndarray, log_probabilities: np.ndarray) -> np.ndarray:
    """`[rows, columns]`: of each row's predicted class alone."""
    predictions = classifier.decide(log_probabilities)
    blocks = _blocks(classifier, inputs, log_probabilities)
    return np.concatenate([block[np.arange(len(block)), :, predictions[rows]] for rows, block in blocks])


def _blocks(
    classifier: Classifier, inputs: np.ndarray, log_probabilities: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    n_columns = len(classifier.encoder.formats)
    trips = _plan_trips(classifier)
    differences = np.exp(log_probabilities) - base_probabilities(classifier)
    step = int(np.clip(BLOCK_VALUES // (n_columns * len(classifier.classes)), 1, MOST_BLOCK_ROWS))

    # Over the typical rows, a column's true shares average 0. What they do average is an error common to all rows.
    common_error = np.zeros(())
    if n_columns <= MOST_CENTRED_COLUMNS:
        typical = background_rows(classifier.encoder, N_BACKGROUND_ROWS)
        parts = np.split(typical, range(step, len(typical), step))
        common_error = np.concatenate([_estimate(trips, part) for part in parts]).mean(axis=0)

    with progress(len(inputs), "reasons for row") as advance:
        for start in range(0, len(inputs), step):
            rows = slice(start, min(start + step, len(inputs)))
            estimates = _estimate(trips, inputs[rows]) - common_error
            advance(rows.stop, lambda: f"{count(n_columns, 'column')} each")
            yield rows, _made_to_add_up(estimates, differences[rows])


def _plan_trips(classifier: Classifier) -> list[Trip]:
    """Members take turns by their share in the classifier's probabilities."""
    members = [
        dataclasses.replace(part, weights=weights[None], temperature=part.temperature * classifier.temperature)
        for part in classifier.parts
        for weights in part.weights
    ]
    member_shares = np.array([part.share / len(part.weights) for part in classifier.parts for _ in part.weights])
    places = [classifier.encoder.places(name) for name in classifier.encoder.formats]
    n_trips = _count_trips(classifier, len(places))
    chosen = np.searchsorted(member_shares.cumsum(), (np.arange(n_trips) + 0.5) / n_trips)
    rng = np.random.default_rng(1)
    orders = [rng.permutation(len(places)).argsort() for _ in range(n_trips)]
    return [
        Trip(members[index], start, order, [places[column] for column in order])
        for index, start, order in zip(chosen, background_rows(classifier.encoder, n_trips), orders, strict=True)
    ]


def _count_trips(classifier: Classifier, n_columns: int) -> int:
    cost_of_trip = 2 * n_columns * sum(part.share * part.shape.cost_per_row for part in classifier.parts)
    affordable = PREDICTIONS_PER_ROW * classifier.cost_per_row / cost_of_trip
    for_few_columns = MOST_TRIPS * (FEW_COLUMNS / n_columns) ** 2  # their trips are short, and their shares large
    return int(min(max(affordable, for_few_columns, FEWEST_TRIPS), MOST_TRIPS))


def _estimate(trips: list[Trip], inputs: np.ndarray) -> np.ndarray:
    """`[rows, columns, classes]`."""
    first = trips[0].member
    n_threads = 1 if isinstance(first.shape, CustomArchitecture) else usable_cores(first.threads)
    with one_blas_thread(), ThreadPoolExecutor(n_threads) as pool:
        total = functools.reduce(np.add, pool.map(lambda trip: _changes(trip, inputs), trips))
    return total.swapaxes(0, 1) / len(trips)


@np.errstate(all="ignore")  # a diverged network overflows
def _changes(trip: Trip, inputs: np.ndarray) -> np.ndarray:
    """`[columns, rows, classes]`: the mean of what each column adds on the way out, and takes away on the way back."""
    member = trip.member
    if isinstance(member.shape, CustomArchitecture):
        stops = _logits_of_own_module(trip, inputs)
    else:
        stops = numpy_forward.logits_on_a_trip(member.shape, member.weights, inputs, trip.start, trip.places)
    probabilities = np.exp(metrics.log_softmax(np.array(list(stops), float) / member.temperature))
    changes = np.roll(probabilities, -1, axis=0) - probabilities  # the last step leads back to the start
    outward, homeward = np.split(changes, 2)
    return (outward - homeward)[trip.order.argsort()] / 2


def _logits_of_own_module(trip: Trip, inputs: np.ndarray) -> Iterator[np.ndarray]:
    """As `forward.logits_on_a_trip`, for a module that can only be given whole rows."""
    rows = np.tile(trip.start, (len(inputs), 1))
    for source in (inputs, trip.start):
        for places in trip.places:
            yield trip.member.logits(rows)[0]
            rows[:, places] = source[..., places]


def _made_to_add_up(estimates: np.ndarray, differences: np.ndarray) -> np.ndarray:
    """What the sample missed goes to the columns by the size of their shares, so one with no effect keeps its 0."""
    sizes = np.abs(estimates).sum(axis=2, keepdims=True) + 1e-300
    missed = differences - estimates.sum(axis=1)
    return estimates + missed[:, None] * (sizes / sizes.sum(axis=1, keepdims=True))


def background_rows(encoder: Encoder, n_rows: int) -> np.ndarray:
    """Encoded, and always the same. Each column covers its values evenly, in an order of its own. Texts are blank."""
    rng = np.random.default_rng(0)
    levels = (np.arange(n_rows) + 0.5) / n_rows
    blank = Text(np.zeros(n_rows, np.int32), [""])
    columns: dict[str, Column] = dict.fromkeys(encoder.formats, blank)
    columns |= {number.name: rng.permutation(_numbers_at(levels, number)) for number in encoder.numbers}
    rows = encoder.encode(columns)
    for category in encoder.categories:
        rows[:, encoder.places(category.name)[0]] = rng.permutation(_codes_at(levels, category, encoder))
    return rows


def _numbers_at(levels: np.ndarray, number: NumericFeature) -> np.ndarray:
    if not number.quantiles:
        return _guessed_numbers_at(levels, number)
    of_filled = levels / (1 - number.gap_share)
    quantiles = np.array(number.quantiles)
    inner = np.concatenate([quantiles[1:2], quantiles[1:-1], quantiles[-2:-1]])  # an outlier is not typical
    values = np.interp(of_filled, np.linspace(0, 1, len(inner)), inner)
    if (inner == inner.round()).all() and number.format.kind == "number":
        values = values.round()
    return np.where(of_filled < 1, values, np.nan)


def _guessed_numbers_at(levels: np.ndarray, number: NumericFeature) -> np.ndarray:
    """Format 1 kept only what its scaling needs: ranks, or a centre and a spread, or just the median."""
    if number.knots:
        ranks = np.array(number.ranks)
        return np.interp(ranks[0] + levels * np.ptp(ranks), ranks, number.knots)
    if (number.center, number.spread) == (0, 1):
        return np.full(len(levels), number.median)
    deviation = number.spread / 1.349 if number.squeezes else number.spread  # the first is the quartiles' distance
    return np.array([NormalDist(number.center, deviation).inv_cdf(level) for level in levels])


def _codes_at(levels: np.ndarray, category: CategoricalFeature, encoder: Encoder) -> np.ndarray:
    shares = np.array(encoder.shares.get(category.name, []))
    if not len(shares):  # format 1 kept only the order of frequency
        shares = 1 / np.arange(1, len(category.level_names) + 1)
        shares /= shares.sum()
    codes = np.searchsorted(shares.cumsum(), levels)
    return np.where(codes < len(shares), codes, UNKNOWN)
