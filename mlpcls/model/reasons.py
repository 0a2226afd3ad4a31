"""Each column's share of a row's probabilities: its Shapley value, against typical rows.

A trip starts from a typical row and gives it the explained row's values, one column at a time. It then takes them away
again in the same order. A column's share is the mean change that it makes, over several trips. Each trip has its own
typical row, order and member, so one sample covers all three. Every row gets the same trips.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mlpcls.errors import count
from mlpcls.model.classifier import Classifier
from mlpcls.model.typical import typical_rows
from mlpcls.progress import progress

N_TYPICAL_ROWS = 256
PREDICTIONS_PER_ROW = 20  # what a row's trips cost together, in predictions by the whole classifier
FEWEST_TRIPS, MOST_TRIPS = 10, 128  # however few or many members there are
FEW_COLUMNS = 5  # up to which a model gets the most trips
MOST_CENTRED_COLUMNS = 100  # above this, explaining the typical rows too would hold up a small file
BLOCK_VALUES = 2**21  # held at a time


class Trip(NamedTuple):
    member: Classifier
    start: np.ndarray  # a typical row
    turns: np.ndarray  # for each column, when it changes


def typical_probabilities(classifier: Classifier) -> np.ndarray:
    """What the shares start from: the mean over typical rows."""
    return np.exp(classifier.log_probabilities(typical_rows(classifier.encoder, N_TYPICAL_ROWS))).mean(axis=0)


def shares(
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
    differences = np.exp(log_probabilities) - typical_probabilities(classifier)
    step = max(1, BLOCK_VALUES // (2 * n_columns * (inputs.shape[1] + len(classifier.classes))))

    # Over the typical rows, a column's true shares average 0. What they do average is an error common to all rows.
    common_error = np.zeros(())
    if n_columns <= MOST_CENTRED_COLUMNS:
        typical = typical_rows(classifier.encoder, N_TYPICAL_ROWS)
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
        dataclasses.replace(classifier, parts=[dataclasses.replace(part, weights=weights[None], share=1.0)])
        for part in classifier.parts
        for weights in part.weights
    ]
    member_shares = np.array([part.share / len(part.weights) for part in classifier.parts for _ in part.weights])
    n_columns = len(classifier.encoder.formats)
    n_trips = _count_trips(classifier, n_columns)
    chosen = np.searchsorted(member_shares.cumsum(), (np.arange(n_trips) + 0.5) / n_trips)
    rng = np.random.default_rng(1)
    return [
        Trip(members[index], start, rng.permutation(n_columns))
        for index, start in zip(chosen, typical_rows(classifier.encoder, n_trips), strict=True)
    ]


def _count_trips(classifier: Classifier, n_columns: int) -> int:
    cost_of_trip = 2 * n_columns * sum(part.share * part.shape.cost_per_row for part in classifier.parts)
    affordable = PREDICTIONS_PER_ROW * classifier.cost_per_row / cost_of_trip
    for_few_columns = MOST_TRIPS * (FEW_COLUMNS / n_columns) ** 2  # their trips are short, and their shares large
    return int(min(max(affordable, for_few_columns, FEWEST_TRIPS), MOST_TRIPS))


def _estimate(trips: list[Trip], inputs: np.ndarray) -> np.ndarray:
    """`[rows, columns, classes]`."""
    encoder = trips[0].member.encoder
    columns = {name: place for place, name in enumerate(encoder.formats)}
    column_of_value = [columns[name] for name in encoder.sources]
    steps = np.arange(2 * len(columns))[:, None]
    total = np.zeros((len(columns), len(inputs), len(trips[0].member.classes)))
    for member, start, turns in trips:
        is_own = (turns < steps) & (steps <= turns + len(columns))  # [steps, columns]
        mixed = np.where(is_own[:, None, column_of_value], inputs, start)  # [steps, rows, values]
        flat = np.exp(member.log_probabilities(mixed.reshape(-1, inputs.shape[1])))
        probabilities = flat.reshape(len(steps), len(inputs), -1)
        changes = np.roll(probabilities, -1, axis=0) - probabilities  # the last step leads back to the start
        total += changes[turns] - changes[turns + len(columns)]
    return total.swapaxes(0, 1) / (2 * len(trips))


def _made_to_add_up(estimates: np.ndarray, differences: np.ndarray) -> np.ndarray:
    """What the sample missed goes to the columns by the size of their shares, so one with no effect keeps its 0."""
    sizes = np.abs(estimates).sum(axis=2, keepdims=True) + 1e-300
    missed = differences - estimates.sum(axis=1)
    return estimates + missed[:, None] * (sizes / sizes.sum(axis=1, keepdims=True))
