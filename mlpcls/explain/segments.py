"""A score for each value of a column, to show where a model fails."""

import numpy as np
import polars as pl

from mlpcls import metrics
from mlpcls.config.schema import ReadOptions
from mlpcls.data.reading import detection, spelling
from mlpcls.data.reading.columns import NUMBER, Column, Format, Text
from mlpcls.data.reading.parsing import read_values
from mlpcls.errors import InputError
from mlpcls.explain.value_names import holds_dates, value_names
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.labelled_rows import Predicted

MISSING = "(missing)"
OTHERS = "(all others)"
N_BINS = 5
MAX_UNBINNED = 10  # with no more distinct numbers than this, each is a segment
MAX_SEGMENTS = 200  # the smaller ones beyond these count as one


def score_segments(
    classifier: Classifier, predicted: Predicted, name: str
) -> dict[str, metrics.Score]:
    """Score the rows of each segment of the column `predicted.by`, which has this name."""
    assert predicted.by is not None
    segments = segments_of(predicted.by, classifier.encoder.formats.get(name), name)
    class_sizes = classifier.class_sizes
    if class_sizes is None:
        class_sizes = np.bincount(predicted.labels, minlength=len(classifier.classes))
    scores = {}
    for code, value in enumerate(segments.values):
        rows = np.flatnonzero(segments.codes == code)
        if len(rows) > 0:
            scores[value] = predicted[rows].score(classifier.costs, class_sizes)
    return scores


def segments_of(column: Column, fmt: Format | None, name: str) -> Text:
    """Name each row's segment. Numbers and dates come in order, and categories by their size.

    `fmt` is the column's format in the model, or None if the model doesn't use the column.
    """
    if not isinstance(column, Text):
        return _bins(column, fmt or NUMBER)
    cells = pl.Series(name, column.values, pl.String)
    if fmt is None or fmt.kind != "text":
        fmt = _detect_format(cells) or fmt
    if fmt is None or fmt.kind == "text":
        return _categories(column, name)
    values = read_values(cells, fmt)[column.codes]
    return segments_of(values, fmt, name)


def _detect_format(cells: pl.Series) -> Format | None:
    """Return the format that the cells show, or None if they could be read in several ways."""
    all_rows = np.ones(len(cells), bool)
    try:
        return detection.detect(cells.to_frame(), all_rows, ReadOptions(), None, ())[cells.name]
    except InputError:
        return None


def _categories(column: Text, name: str) -> Text:
    """Make a segment of each category, in whichever way it is spelt. The largest comes first."""
    counts = {value: n for value, n in column.counts().items() if not spelling.is_missing(value)}
    try:
        usual_spelling = spelling.canonical_spellings(counts, "auto", name)
    except InputError:  # it can't be told whether letter case matters
        usual_spelling = spelling.canonical_spellings(counts, "keep", name)
    spellings = np.array([usual_spelling.get(value, MISSING) for value in column.values], object)
    names, category_of_value = np.unique(spellings, return_inverse=True)
    categories = category_of_value[column.codes]

    by_size = np.argsort(-np.bincount(categories, minlength=len(names)), kind="stable")
    segment_of_category = np.argsort(by_size).clip(max=MAX_SEGMENTS)
    return Text(segment_of_category[categories], [*names[by_size[:MAX_SEGMENTS]], OTHERS])


def _bins(values: np.ndarray, fmt: Format) -> Text:
    """Make bins of about equal size, named as in "18 to 25". Missing values come last."""
    if holds_dates(fmt):
        values = np.floor(values)
    present = values[~np.isnan(values)]
    distinct = np.unique(present)

    highs = distinct
    if len(distinct) > MAX_UNBINNED:
        levels = np.arange(1, N_BINS + 1) / N_BINS
        highs = np.unique(np.quantile(present, levels, method="inverted_cdf"))
    after_highs = distinct[np.searchsorted(distinct, highs[:-1]) + 1]
    lows = np.concatenate([distinct[:1], after_highs])

    ends = np.union1d(lows, highs)
    name_of = dict(zip(ends.tolist(), value_names(ends, fmt), strict=True))
    names = []
    for low, high in zip(lows, highs, strict=True):
        if name_of[low] == name_of[high]:
            names.append(name_of[low])
        else:
            names.append(f"{name_of[low]} to {name_of[high]}")
    return Text(np.searchsorted(highs, values), [*names, MISSING])  # NaN sorts last
