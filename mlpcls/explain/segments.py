"""A score for each value of a column, or of several together, to show where a model fails."""

import json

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
SEPARATOR = " & "  # between the values in the name of a crossed segment
N_BINS = 5
MAX_UNBINNED = 10  # with no more distinct numbers than this, each is a segment
MAX_SEGMENTS = 200  # the smaller ones beyond these count as one


Segment = tuple[str, ...]  # a value of each column


def score_segments(classifier: Classifier, predicted: Predicted) -> dict[Segment, metrics.Score]:
    """Score the rows of each combination of values in the columns `predicted.by`."""
    formats = classifier.encoder.formats
    columns = [
        segments_of(column, formats.get(name), name) for name, column in predicted.by.items()
    ]
    codes = np.column_stack([column.codes for column in columns])
    combinations, combination_of_row, sizes = np.unique(
        codes, axis=0, return_inverse=True, return_counts=True
    )
    largest = np.arange(len(combinations))
    if len(columns) > 1:  # one column has been cut down already
        largest = np.sort(np.argsort(-sizes, kind="stable")[:MAX_SEGMENTS])

    rows_by_segment = {}
    for index in largest:
        pairs = zip(columns, combinations[index], strict=True)
        segment = tuple(column.values[code] for column, code in pairs)
        rows_by_segment[segment] = combination_of_row == index
    is_other = ~np.isin(combination_of_row, largest)
    if is_other.any():
        others = (OTHERS,) * len(columns)
        rows_by_segment[others] = rows_by_segment.get(others, False) | is_other

    class_sizes = classifier.class_sizes
    if class_sizes is None:
        class_sizes = np.bincount(predicted.labels, minlength=len(classifier.classes))
    return {
        segment: predicted[np.flatnonzero(rows)].score(classifier.costs, class_sizes)
        for segment, rows in rows_by_segment.items()
    }


def segment_name(segment: Segment) -> str:
    """Join a segment's values, as in "monthly & north". One that has an & itself is quoted."""
    if len(segment) == 1:
        return segment[0]
    values = []
    for value in segment:
        if SEPARATOR.strip() in value:
            value = json.dumps(value, ensure_ascii=False)
        values.append(value)
    return SEPARATOR.join(values)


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
