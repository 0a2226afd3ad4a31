"""Opens a path as a Table, to train on or for a trained model: one file, or a folder of them."""

import contextlib
import functools
import logging
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from mlpcls.config.schema import DataSpec, ReadOptions
from mlpcls.data.one_hot_target import with_one_hot_target
from mlpcls.data.reading import array_files, folder_tables, folders, image_paths
from mlpcls.data.reading.columns import Format
from mlpcls.data.reading.folder_classes import list_classes
from mlpcls.data.reading.image_paths import ImageFinder
from mlpcls.data.reading.images import IMAGE_FILE
from mlpcls.data.reading.listing import LABEL, Listing, files_in, report_skipped
from mlpcls.data.reading.readers import open_table
from mlpcls.data.reading.table import WEIGHT, Table, is_position
from mlpcls.errors import InputError
from mlpcls.messages import brief
from mlpcls.migrations import older_folders
from mlpcls.migrations.reader_rules import READER_VERSION, ReaderRules, rules_of

MAX_LISTED_COLUMNS = 20  # in a message

Categories = Mapping[str, Collection[str]]  # for each column, the values that a model has learnt
Formats = Mapping[str, Format]

log = logging.getLogger(__name__)


def find_listing(
    path: Path,
    options: ReadOptions,
    target: str,
    formats: Formats,
    rules: ReaderRules,
    layout: Sequence[str] = (),
) -> Listing | None:
    """List the pieces of a folder or a file of arrays. Return None for a single table.

    `formats` and `layout` are a trained model's, or empty.
    """
    if not path.is_dir():
        return _list_file(path)
    files = files_in(path)
    idx_files = list(filter(array_files.IDX_FILE.search, files))
    if idx_files:
        return array_files.list_idx_files(path, idx_files)
    if not rules.has_current_folder_listing:
        return older_folders.list_folder(path, files)
    open_file = functools.partial(_open_in_folder, path, options, layout or [target], rules)
    return folders.list_folder(path, files, target, formats, open_file)


def _list_file(path: Path) -> Listing | None:
    """List a file of arrays, or one image. Return None for any other file."""
    if not path.is_file():
        return None
    if path.suffix.lower() == ".npz":
        return array_files.list_npz(path)
    if array_files.IDX_FILE.search(path.name):
        return array_files.list_idx_pair(path)
    if IMAGE_FILE.search(path.name):
        return list_classes(path, "images", [path.name])
    return None


def _open_in_folder(
    folder: Path, options: ReadOptions, wanted_names: Sequence[str], rules: ReaderRules, file: str
) -> Table:
    """Open one of a folder's tables."""
    return open_table(folder / file, options, wanted_names, rules)


def list_training_data(spec: DataSpec, version: int) -> Listing | None:
    """List the pieces at `spec.path`, as this version of the reader does. None for one table."""
    assert spec.path is not None
    target = LABEL if spec.target is None else str(spec.target)
    return find_listing(Path(spec.path), spec, target, {}, rules_of(version))


def open_training_file(
    spec: DataSpec, version: int, listing: Listing | None = None, formats: Formats | None = None
) -> Table:
    """Open the table at `spec.path`, or the training files of its `listing`, as this version does.

    `formats` are those of a model that was trained on it already, and say how to read its images.
    """
    assert spec.path is not None
    path = Path(spec.path)
    rules = rules_of(version)
    target = str(spec.target)
    mentioned = [target, *spec.drop, *spec.categorical, *spec.numeric, *spec.text]
    if listing is None:
        wanted_names = [name for name in mentioned if not is_position(name)]
        table = open_table(path, spec, wanted_names, rules)
        find = ImageFinder(path.parent, path.name)
    else:
        if listing.problem:
            raise InputError(f"{path}: {listing.problem}")
        files = _labelled_files(listing, listing.train)
        table = _open_listed(listing, files, spec, target, [], formats or {}, rules)
        if listing.kind != "tables":
            return table
        find = ImageFinder(path, listing.train[0])

    table = with_one_hot_target(table, target)
    if formats is not None:
        return image_paths.with_model_images(table, formats, find)
    if not rules.reads_images_named_in_tables:
        return table
    ignored = _named_columns(table, mentioned)
    allows_stems = listing is not None and bool(listing.images)
    return image_paths.with_training_images(table, find, ignored, allows_stems)


def _labelled_files(listing: Listing, files: list[str]) -> list[str]:
    """Leave out the images or texts that lie in no class's folder."""
    if not listing.labels:
        return files
    return [file for file in files if file in listing.labels]


def _named_columns(table: Table, columns: list[str]) -> set[str]:
    """Return the table's names for those of these names and positions that it has."""
    names = set()
    for column in columns:
        with contextlib.suppress(InputError):  # it is reported later, with its config key
            names.add(table.find(column, ""))
    return names


def open_new_table(
    path: Path,
    options: ReadOptions,
    layout: Sequence[str],
    target: str,
    needed: Formats,
    categories: Categories,
    version: int = READER_VERSION,
    listing: Listing | None = None,
) -> Table:
    """Open a table for a model that was trained on the columns `layout`, and uses those `needed`.

    A table without a header must have training's columns in order, with or without the target.
    Of a folder or arrays with a test split, only that is read. The caller may have its `listing`.
    """
    rules = rules_of(version)
    features = {name: fmt for name, fmt in needed.items() if name != target}
    if listing is None:
        listing = find_listing(path, options, target, features, rules, layout)
        if listing is not None:
            report_skipped(path, listing.skipped)
    if listing is None:
        file_layout = [name for name in layout if not _is_added(name, needed)]
        in_file = {name: fmt for name, fmt in needed.items() if not _is_added(name, needed)}
        table = _open_new_file(path, options, file_layout, target, in_file, categories, rules)
        find = ImageFinder(path.parent, path.name)
    else:
        if listing.test and target not in needed:
            log.info(f"{path}: reading its test part.")
        files = listing.test or listing.train
        table = _open_listed(listing, files, options, target, layout, features, rules)
        find = ImageFinder(path, files[0])
    table = with_one_hot_target(table, target)
    return image_paths.with_model_images(table, needed, find)


def _is_added(name: str, formats: Formats) -> bool:
    """Return whether the reader adds this column of a model, so that a new file lacks it."""
    return name == WEIGHT or (name in formats and formats[name].image is not None)


def _open_listed(
    listing: Listing,
    files: list[str],
    options: ReadOptions,
    target: str,
    layout: Sequence[str],
    formats: Formats,
    rules: ReaderRules,
) -> Table:
    """Open these pieces as one table. `layout` and `formats` are a model's, or empty."""
    if listing.kind == "arrays":
        return array_files.open_arrays(listing, files, target, layout)
    if listing.kind == "tables":
        wanted_names = layout or [target]
        open_file = functools.partial(_open_in_folder, listing.path, options, wanted_names, rules)
        return folder_tables.open_tables(listing, files, open_file)
    if not formats and target != LABEL:
        raise InputError(
            f"{listing.path}: the classes of {listing.kind} are the names of their folders, "
            "so leave out --target."
        )
    return folders.open_examples(listing, files, target, formats, options.encoding)


def has_test_split(spec: DataSpec) -> bool:
    """Return whether `spec.path` has a test split, which is all that a model reads of it."""
    listing = list_training_data(spec, READER_VERSION)
    return listing is not None and bool(listing.test)


def _open_new_file(
    path: Path,
    options: ReadOptions,
    layout: Sequence[str],
    target: str,
    needed: Formats,
    categories: Categories,
    rules: ReaderRules,
) -> Table:
    """Open one file for a model, matching its columns by their names or else by their positions."""
    table = open_table(path, options, layout, rules)
    if table.has_header and table.lookup_all(needed or layout):
        return table

    names = _names_by_position(layout, target, len(table.names))
    if names is not None and options.header is None and _is_header_data(table, names, categories):
        table = open_table(path, options.model_copy(update={"header": False}), layout, rules)
    if table.has_header and _has_real_names(layout):
        return table  # reading it will report the missing columns
    if names is None:
        raise InputError(
            f"{path}: with no names to match, it needs training's {len(layout)} columns in order, "
            f"or all but the target. It has {len(table.names)}. "
            f"The model uses {brief(needed, MAX_LISTED_COLUMNS)}."
        )
    return table.renamed(names)


def _names_by_position(layout: Sequence[str], target: str, n_columns: int) -> Sequence[str] | None:
    """Return training's names, with or without the target, if there are so many. Else None."""
    if len(layout) == n_columns:
        return layout
    features = [name for name in layout if name != target]
    if len(features) == n_columns:
        return features
    return None


def _is_header_data(table: Table, names: Sequence[str], categories: Categories) -> bool:
    """Return whether what was taken for a header is data, since it holds a known category."""
    if not table.has_header:
        return False
    cells = zip(table.names, names, strict=True)
    return any(cell in categories.get(name, ()) for cell, name in cells)


def _has_real_names(layout: Sequence[str]) -> bool:
    """Return whether training's columns were named by a header, and not by their positions."""
    return any(name != f"column_{position}" for position, name in enumerate(layout))
