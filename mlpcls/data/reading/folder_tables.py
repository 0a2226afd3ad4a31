"""Reads the tables in a folder as one table, such as a file for each month."""

import dataclasses
import itertools
import logging
import posixpath
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import polars as pl

from mlpcls.data.reading.listing import Listing, divide, split_of_path
from mlpcls.data.reading.table import WEIGHT, Table, is_position
from mlpcls.errors import InputError
from mlpcls.messages import brief, suggest
from mlpcls.notes import is_quiet

OpenFile = Callable[[str], Table]  # takes a path within the folder

log = logging.getLogger(__name__)


def list_tables(path: Path, files: list[str], target: str, open_file: OpenFile) -> Listing:
    """Return the listing of these tables, with the splits that their names say."""
    splits = _find_splits(files)
    token = is_quiet.set(True)  # notes on a file are shown when its rows are read
    try:
        columns = {file: open_file(file).names for file in splits}
    finally:
        is_quiet.reset(token)
    training_files = [file for file in splits if splits[file] == "train"]
    headers = {file: _header(columns[file]) for file in splits}
    n_columns = max(len(headers[file].own_names) for file in training_files)
    unlabelled = [file for file in splits if not _has_target(headers[file], target, n_columns)]

    labelled_splits = set(splits.values()) - {splits[file] for file in unlabelled}
    listing = divide(path, "tables", splits, labelled_splits)
    problem = _find_problem(listing.train, unlabelled, columns, target)
    return dataclasses.replace(listing, columns=columns, problem=problem)


def _find_splits(files: list[str]) -> dict[str, str]:
    """Return the split of each table that is used.

    If some are named for training, those that are named for no split are left out.
    """
    shared_folder = posixpath.commonpath([posixpath.dirname(file) for file in files])
    named = {file: split_of_path(file.removeprefix(shared_folder)) for file in files}
    if len(set(named.values())) == 1:  # a word in every name, as in blood_test_may.csv, is no split
        return dict.fromkeys(files, "train")
    if "train" in named.values():
        return {file: split for file, split in named.items() if split is not None}
    if None in named.values():
        return {file: split or "train" for file, split in named.items()}
    return dict.fromkeys(files, "train")


def _has_target(table: Table, target: str, n_training_columns: int) -> bool:
    """Return whether a table has the target: by its name, or all columns if it is a position."""
    if table.lookup_all([target]):
        return True
    return is_position(target) and len(table.own_names) == n_training_columns


def _header(names: list[str]) -> Table:
    """Return a table without rows, in which to look up these names."""
    return Table("", names, iter([]))


def _find_problem(
    files: list[str], unlabelled: list[str], columns: Mapping[str, list[str]], target: str
) -> str:
    """Say why the training files can't be trained on together, or return ""."""
    with_labels = [file for file in files if file not in unlabelled]
    without_labels = [file for file in files if file in unlabelled]
    if not without_labels:
        return ""
    if not with_labels:
        names = _all_columns(files, columns)
        return (
            f"there is no column {target!r} in {brief(files)}.{suggest(target, names)} "
            f"The columns are {brief(names)}."
        )
    return (
        f"the labels, {target!r}, are in {brief(with_labels)}, but not in {brief(without_labels)}. "
        "If these hold the features of the same rows, join them into one table first, as pandas' "
        "merge does. Otherwise name the file to train on, or move the others out of the folder."
    )


def _all_columns(files: list[str], columns: Mapping[str, list[str]]) -> list[str]:
    """Return the columns that any of the files has, in the order of their first appearance.

    A column that the files spell differently, such as `Total Fee` and `total_fee`, counts once.
    """
    all_names: list[str] = []
    for file in files:
        spellings_in_file = _header(columns[file]).lookup_all(all_names)
        already_listed = set(spellings_in_file.values())
        all_names += [name for name in columns[file] if name not in already_listed]
    return all_names


def open_tables(listing: Listing, files: list[str], open_file: OpenFile) -> Table:
    """Open these files as one table. A column that a file lacks is empty in that file's rows."""
    tables = map(open_file, files)
    first = next(tables)
    names = first.names
    if listing.columns:
        names = _all_columns(files, listing.columns)
        _check_columns(listing, files, _header(names).own_names)
    chunks = _chain_chunks(itertools.chain([first], tables), names)
    return dataclasses.replace(
        first, origin=str(listing.path), names=names, chunks=chunks, skipped_lines=[], lines={}
    )


def _check_columns(listing: Listing, files: list[str], names: list[str]) -> None:
    """Warn if some files lack a column. Raise if they share too few to be parts of one table."""
    lacking = []
    shared = set(names)
    for file in files:
        present = _header(listing.columns[file]).lookup_all(names)
        shared &= present.keys()
        if len(present) < len(names):
            lacking.append(file)
    differing = [name for name in names if name not in shared]
    if not differing:
        return
    n_shared_features = len(shared) - 1  # one of the columns is the target
    if len(differing) >= n_shared_features:
        raise InputError(
            f"{listing.path}: {brief(files)} differ in their columns: {brief(differing)}. "
            "Name the file to use, or move the others out of the folder."
        )
    log.warning(
        f"{listing.path}: not all files have {brief(differing)}, "
        f"so the rows of {brief(lacking)} get missing values."
    )


def _chain_chunks(tables: Iterator[Table], names: list[str]) -> Iterator[pl.DataFrame]:
    """Yield the chunks of one table after another, each with the columns in `names`."""
    for table in tables:
        names_in_table = table.lookup_all(names)
        for chunk in table.chunks:
            columns = []
            for name in names:
                if name in names_in_table:
                    columns.append(chunk[names_in_table[name]].alias(name))
                else:
                    default = 1.0 if name == WEIGHT else ""
                    columns.append(pl.repeat(default, len(chunk), eager=True).alias(name))
            yield pl.DataFrame(columns)
        table.report_skipped()
