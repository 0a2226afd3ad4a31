"""A score for each value of a column, to show where a model fails."""

import contextlib

import numpy as np
import polars as pl

from mlpcls import metrics
from mlpcls.config.schema import ReadOptions
from mlpcls.data.reading import detection, spelling
from mlpcls.data.reading.columns import NUMBER, Column, Format, Text
from mlpcls.data.reading.parsing import read_values
from mlpcls.errors import InputError
from mlpcls.explain.partial_dependence import write_values
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.inference import Predicted

MISSING = "(missing)"
N_BINS = 5
MAX_UNBINNED = 10  # distinct numbers
MAX_SEGMENTS = 200  # the smaller ones beyond these count as one


def score_segments(
    classifier: Classifier, predicted: Predicted, name: str
) -> dict[str, metrics.Score]:
    """Numbers and dates in order, or else the largest segment first."""
    assert predicted.by is not None
    segments = _divide(predicted.by, classifier.encoder.formats.get(name), name)
    sizes = classifier.class_sizes
    if sizes is None:
        sizes = np.bincount(predicted.labels, minlength=len(classifier.classes))
    scores = {}
    for code, value in enumerate(segments.values):
        if len(rows := np.flatnonzero(segments.codes == code)):
            scores[value] = predicted[rows].score(classifier.costs, sizes)
    return scores


def _divide(column: Column, form: Format | None, name: str) -> Text:
    if not isinstance(column, Text):
        return _bins(column, form or NUMBER)
    cells = pl.Series(name, column.values, pl.String)
    if form is None or form.kind != "text":
        with contextlib.suppress(InputError):  # the cells alone may not show how they are read
            form = detection.detect(
                cells.to_frame(), np.ones(len(cells), bool), ReadOptions(), None, ()
            )[name]
    if form is None or form.kind == "text":
        return _categories(column, name)
    return _divide(read_values(cells, form)[column.codes], form, name)


def _categories(column: Text, name: str) -> Text:
    counts = {value: n for value, n in column.counts().items() if not spelling.is_missing(value)}
    try:
        usual = spelling.canonical_spellings(counts, "auto", name)
    except InputError:
        usual = spelling.canonical_spellings(counts, "keep", name)
    names, merged = np.unique(
        np.array([usual.get(value, MISSING) for value in column.values], object),
        return_inverse=True,
    )
    codes = merged[column.codes]
    by_size = np.argsort(-np.bincount(codes, minlength=len(names)), kind="stable")
    places = np.argsort(by_size).clip(max=MAX_SEGMENTS)
    return Text(places[codes], [*names[by_size[:MAX_SEGMENTS]], "(all others)"])


def _bins(values: np.ndarray, form: Format) -> Text:
    """Of about equal size, each named by its least and greatest value. Missing values come last."""
    is_date = form.kind == "date" and not form.clock
    values = np.floor(values) if is_date else values
    filled = values[~np.isnan(values)]
    distinct = np.unique(filled)
    highs = distinct
    if len(distinct) > MAX_UNBINNED:
        highs = np.unique(
            np.quantile(filled, np.arange(1, N_BINS + 1) / N_BINS, method="inverted_cdf")
        )
    lows = np.concatenate([distinct[:1], distinct[np.searchsorted(distinct, highs[:-1]) + 1]])
    ends = np.union1d(lows, highs)
    written = dict(zip(ends.tolist(), write_values(ends, is_date, bool(form.clock)), strict=True))
    names = [
        " to ".join(dict.fromkeys([written[low], written[high]]))
        for low, high in zip(lows, highs, strict=True)
    ]
    return Text(np.searchsorted(highs, values), [*names, MISSING])  # NaN sorts last
