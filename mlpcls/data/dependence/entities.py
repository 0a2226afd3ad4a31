"""Proposes the rows of one entity, such as a patient: by its id, or by the stem of a row's name."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from mlpcls.data import column_names
from mlpcls.data.dependence.candidate import MAX_SMALL_GROUP, Candidate, are_pure, are_small
from mlpcls.data.grouping import group_codes
from mlpcls.data.numeric_codes import is_unordered
from mlpcls.data.reading.columns import Column, Text
from mlpcls.data.splits import subsample
from mlpcls.data.text import looks_like_text

SAMPLE_ROWS = 5_000
MIN_ENTITIES = 10  # fewer can't fill a test split and five folds
MIN_REPEATED_FRACTION = 0.02  # of the rows. Fewer can't move a score by much.

EXTENSION = r"\.[A-Za-z][A-Za-z0-9]{1,3}$"
LAST_PART = r"[\W_]+[^\W_]+$"
N_STEMS = 3  # voice_S07_a_3.wav has the stems voice_S07_a, voice_S07 and voice


def propose_ids(columns: Mapping[str, Column], labels: np.ndarray) -> Iterator[Candidate]:
    """Propose the rows that share a column's value, if that value won't recur in new data."""
    # Named ids come first, so that a patient's rows are found by the id and not by the income.
    for name in sorted(columns, key=column_names.names_id, reverse=True):
        column = columns[name]
        is_named = column_names.names_id(name)
        if column_names.names_recurring_entity(name) or not _could_be_id(name, column):
            continue
        groups = group_codes(column)
        if not _has_entities(groups):
            continue
        if not column_names.names_new_entity(name) and _will_recur(groups, labels, is_named):
            continue
        description = f"have the same {name!r}"
        if is_named:
            yield Candidate(groups, description, id_column=name)
        elif isinstance(column, Text) or is_unordered(column, labels):
            yield Candidate(groups, description)  # it may be a real feature, so it stays one


def propose_stems(identifiers: Mapping[str, Column], labels: np.ndarray) -> Iterator[Candidate]:
    """Propose the rows whose identifiers begin alike, as voice_S07_3 and voice_S07_4 do."""
    for name, column in identifiers.items():
        if not isinstance(column, Text):
            continue
        for stems in reversed(_stems(column.values)):  # the largest groups first
            groups = stems.rank("dense").to_numpy().astype(np.int64)[column.codes]
            if _has_entities(groups) and not _will_recur(groups, labels, is_id=True):
                example = stems[int(column.codes[0])]
                yield Candidate(groups, f"have a {name!r} with the same stem, such as {example!r}")


def _could_be_id(name: str, column: Column) -> bool:
    """A quick look, which rules out measurements, texts and ordinary categories."""
    sample = column[subsample(len(column), SAMPLE_ROWS)]
    if isinstance(column, Text) and isinstance(sample, Text):
        if looks_like_text(name, sample.counts()) or not _has_entities(column.codes):
            return False
        values = sample.codes
    else:
        values = np.asarray(sample)
        if values.ndim > 1 or (values > np.floor(values)).any():
            return False
    has_many_values = len(np.unique(values)) >= len(values) / MAX_SMALL_GROUP
    return has_many_values or column_names.names_id(name)


def _has_entities(groups: np.ndarray) -> bool:
    """Whether enough groups have several rows."""
    sizes = np.bincount(groups)
    repeated = sizes[sizes > 1]
    return len(repeated) >= MIN_ENTITIES and repeated.sum() >= MIN_REPEATED_FRACTION * len(groups)


def _will_recur(groups: np.ndarray, labels: np.ndarray, is_id: bool) -> bool:
    """Guess whether new data will have the same entities, where no name says what they are.

    An entity that won't recur shows at least two of three signs: it has an id and not an ordinary
    category, it has few rows, and its rows have one label.
    """
    n_signs = is_id + are_small(groups) + are_pure(groups, labels)
    return n_signs < 2


def _stems(texts: list[str]) -> list[pl.Series]:
    """Return the texts without their last part, then without their last two, and so on."""
    shortened = pl.Series(texts).str.replace(EXTENSION, "")
    stems = []
    for _ in range(N_STEMS):
        shortened = shortened.str.replace(LAST_PART, "")
        stems.append(shortened)
    return stems
