"""The model over two columns: exactly, where they are all that it has, or else with the others averaged out."""

import dataclasses
import functools

import numpy as np

from mlpcls import metrics
from mlpcls.data.categories import UNKNOWN
from mlpcls.data.encoding import Encoder
from mlpcls.data.splits import TEST
from mlpcls.model.classifier import Classifier
from mlpcls.report.plots.axes import ColumnAxis, Rows
from mlpcls.report.plots.scene import Map, Regions, TwoColumns
from mlpcls.runs.records import View

MOST_PLANE_COST = 8e10  # in the units of `cost_per_row`; each is about half a second of one core
MOST_AVERAGING_COST = 6e10
N_KNOTS = 14  # values of a number at which the average is worked out: half evenly spaced, and half where rows are


class Plane:
    """For a model of one column or two. `inputs` are the encoded rows to be shown."""

    def __init__(self, encoder: Encoder, inputs: np.ndarray, resolution: int, labels: np.ndarray | None = None) -> None:
        self.rows = Rows(encoder, inputs, resolution, labels)
        self.resolution = resolution
        has_calendar = encoder.n_numbers > len(encoder.numbers)
        self.is_exact = len(encoder.formats) <= 2 and not encoder.texts and not has_calendar
        self.is_whole = self.is_exact and len(encoder.formats) == 2
        columns = [self.rows.along(name) for name in list(self.rows.drawable)[:2]]
        self._across, self._up, *_ = [*columns, self.rows.spread_out(1), self.rows.spread_out(2)]

    @functools.cached_property
    def grid(self) -> np.ndarray:
        """An encoded row for each point of the plane, x running fastest."""
        encoder = self.rows.encoder
        plain = np.zeros(self.rows.inputs.shape[1], np.float32)
        plain[encoder.n_numbers + len(encoder.categories) :] = UNKNOWN  # no number is a gap
        return _over_grid(plain, self._across, self._up)

    def map(self, classes: list[str], labels: np.ndarray, splits: np.ndarray) -> Map:
        return Map(self._across.axis, self._up.axis, "", classes, labels, splits)

    def regions(self, classifier: Classifier) -> Regions:
        with np.errstate(all="ignore"):  # a diverged network overflows
            probabilities = np.exp(classifier.log_probabilities(self.grid))
        return to_regions(probabilities.reshape(self.resolution, self.resolution, -1), classifier.costs)


def affordable_resolution(classifier: Classifier, most: int) -> int:
    """Points along each axis, fewer where each costs much."""
    n_points = min(MOST_PLANE_COST / classifier.cost_per_row, 1e7 / len(classifier.classes))
    return int(np.clip(np.sqrt(n_points), 24, most))


def to_regions(probabilities: np.ndarray, costs: np.ndarray | None) -> Regions:
    weighed = np.nan_to_num(probabilities, nan=1.0) * (1 if costs is None else costs)
    weighed /= weighed.sum(axis=2, keepdims=True)
    predicted = np.unique(weighed.argmax(axis=2))
    return Regions(predicted, weighed[..., predicted].astype(np.float32))


def two_columns(classifier: Classifier, rows: Rows, view: View, names: list[str]) -> TwoColumns:
    """The mean probabilities when every row is given each pair of values in the two named columns."""
    columns = [rows.along(name, bands=True) for name in names]
    if columns[0].axis.is_discrete and not columns[1].axis.is_discrete:
        columns.reverse()  # names of bands read best down the side
    across, up = columns
    coarse_across, x_shares = _coarse(across)
    coarse_up, y_shares = _coarse(up)
    n_cells = len(coarse_across.inputs) * len(coarse_up.inputs)
    member_cost = sum(part.share * part.shape.cost_per_row for part in classifier.parts)
    chosen = _fair_sample(view, int(np.clip(MOST_AVERAGING_COST / member_cost / n_cells, 20, 300)))

    # Each row goes to one member, and the parts get rows by their shares. So the members are averaged too, at no cost.
    turns = (np.arange(len(chosen)) * 0.618034 + 0.5) % 1  # the golden ratio spreads these evenly along any stretch
    part_of_row = np.searchsorted(np.cumsum([part.share for part in classifier.parts])[:-1], turns)
    total = np.zeros((n_cells, len(classifier.classes)))
    for index, fold in sorted({*zip(part_of_row, view.folds[chosen], strict=True)}):
        part = dataclasses.replace(classifier.member(fold).parts[index], share=1.0)
        member = dataclasses.replace(classifier, parts=[part])
        for row in chosen[(part_of_row == index) & (view.folds[chosen] == fold)]:
            plain = _without_gaps(rows.encoder, view.inputs[row], names)
            total += np.exp(member.log_probabilities(_over_grid(plain, coarse_across, coarse_up)))
    means = total.reshape(len(coarse_up.inputs), len(coarse_across.inputs), -1) / len(chosen)
    # Between knots, log-odds run much straighter than probabilities do.
    logits = np.einsum("yi,ijc,xj->yxc", y_shares, np.log(means + 1e-9), x_shares, optimize=True)
    probabilities = np.exp(metrics.log_softmax(logits)).astype(np.float32)
    note = "Text columns can't be an axis, so they weren't considered." if rows.encoder.texts else ""
    plane = Map(across.axis, up.axis, note, classifier.classes, view.labels, view.splits)
    return TwoColumns(plane, to_regions(probabilities, classifier.costs), probabilities, classifier.costs)


def _fair_sample(view: View, n_rows: int) -> np.ndarray:
    """Spread evenly over the predictions, so that a few rows have the mean of all. Test rows stay out."""
    rows = np.flatnonzero(view.splits != TEST)
    log_probabilities = view.log_probabilities[rows]
    ranked = rows[np.lexsort((log_probabilities.max(axis=1), log_probabilities.argmax(axis=1)))]
    n_rows = min(n_rows, len(rows))
    return ranked[((np.arange(n_rows) + 0.5) * len(rows) / n_rows).astype(int)]


def _coarse(column: ColumnAxis) -> tuple[ColumnAxis, np.ndarray]:
    """The column at a few knots, and each knot's share in each point of the fine grid, `[points, knots]`."""
    axis = column.axis
    if axis.is_discrete:
        _, knots, band = np.unique(axis.grid.round(), return_index=True, return_inverse=True)
        shares = np.eye(len(knots))[band]
    else:
        even = np.linspace(0, len(axis.grid) - 1, N_KNOTS // 2).round().astype(int)
        places = np.sort(np.searchsorted(axis.grid, axis.points[axis.holds]))
        knots = np.union1d(even, places[np.linspace(0, len(places), N_KNOTS // 2 + 2).astype(int)[1:-1][: len(places)]])
        shares = np.stack([np.interp(axis.grid, axis.grid[knots], own) for own in np.eye(len(knots))], axis=1)
    return dataclasses.replace(column, inputs=column.inputs[knots]), shares


def _without_gaps(encoder: Encoder, row: np.ndarray, names: list[str]) -> np.ndarray:
    flags = [encoder.places(each.name)[-1] for each in encoder.numbers if each.flags_gaps and each.name in names]
    filled = row.copy()
    filled[flags] = UNKNOWN
    return filled


def _over_grid(row: np.ndarray, across: ColumnAxis, up: ColumnAxis) -> np.ndarray:
    """An encoded row, once with each pair of the two columns' values."""
    grid = np.tile(row, (len(across.inputs) * len(up.inputs), 1))
    for column, values in zip((across, up), np.meshgrid(across.inputs, up.inputs), strict=True):
        if column.place is not None:
            grid[:, column.place] = values.ravel()
    return grid
