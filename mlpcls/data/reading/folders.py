"""Lists a folder's files with their splits and labels, and opens its images or texts as a table."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from mlpcls.data.identifiers import IDENTIFIER
from mlpcls.data.reading import image_index, image_paths, images
from mlpcls.data.reading.columns import Format
from mlpcls.data.reading.folder_classes import list_classes
from mlpcls.data.reading.folder_tables import OpenFile, list_tables
from mlpcls.data.reading.images import IMAGE_FILE
from mlpcls.data.reading.listing import FILE, LABEL, MAX_LISTED_FILES, Kind, Listing, report_skipped
from mlpcls.data.reading.table import Table
from mlpcls.data.reading.text_files import TEXT_FILE, read_texts
from mlpcls.errors import InputError
from mlpcls.messages import brief

TABLE_FILE = re.compile(r"(?i)\.(csv|tsv|parquet|jsonl)(\.gz)?$")
# Beside the former, these are more often a description of the columns than further rows.
OTHER_TABLE_FILE = re.compile(r"(?i)\.(xlsx?|ods|arff)$")
# Files that come with a download or are left by Windows, and that no one takes for data.
NOTICE = re.compile(r"(?i)(^|/)((readme|licen[cs]e)(\.txt)?|thumbs\.db|desktop\.ini)$|\.md$")

# The names of the columns that hold the files' contents.
IMAGE = "image"
TEXT = "text"


def list_folder(
    path: Path, files: list[str], target: str, formats: Mapping[str, Format], open_file: OpenFile
) -> Listing:
    """List a folder's images, texts or tables. `formats` are a trained model's, or empty.

    Images or texts are the data if they outnumber the tables, and either their folders give the
    classes or a model needs none. But a table that lists them with the target comes first.
    """
    files = [file for file in files if not NOTICE.search(file)]
    tables = _matching(TABLE_FILE, files) or _matching(OTHER_TABLE_FILE, files)
    kind, examples = _images_or_texts(files, formats)
    if not examples and not tables:
        raise _no_data_error(path, files, formats)
    by_classes = _with_skipped(list_classes(path, kind, examples), examples, files)
    if not tables:
        return by_classes

    gives_target = not by_classes.problem and target == LABEL
    if len(examples) > len(tables) and (gives_target or formats):
        index = image_index.find_index(path, tables, open_file)
        if index is None or not index.table.lookup_all([target]):
            return image_index.check_classes(by_classes, index)

    listing = list_tables(path, tables, target, open_file)
    image_files = _matching(IMAGE_FILE, files)
    if len(image_files) > len(tables):
        listing = dataclasses.replace(listing, images=image_files)
    return _with_skipped(listing, tables, files)


def _no_data_error(path: Path, files: list[str], formats: Mapping[str, Format]) -> InputError:
    """Return the error for a folder in which none of the files can be used."""
    wanted = "tables, images or texts"
    if formats:
        wanted = f"files that give this model's columns ({brief(formats)})"
    found = brief(files, MAX_LISTED_FILES) or "no data"
    return InputError(f"{path}: this folder has no {wanted}. It holds {found}.")


def _matching(pattern: re.Pattern[str], files: list[str]) -> list[str]:
    """Return the files whose paths have the pattern."""
    return list(filter(pattern.search, files))


def _images_or_texts(files: list[str], formats: Mapping[str, Format]) -> tuple[Kind, list[str]]:
    """Return the images or the texts: those that are a model's whole input, or else the most."""
    image_files = _matching(IMAGE_FILE, files)
    text_files = _matching(TEXT_FILE, files)
    if not formats:
        if len(text_files) > len(image_files):
            return "texts", text_files
        return "images", image_files
    if list(formats) == [TEXT]:
        return "texts", text_files
    if [fmt.kind for fmt in formats.values()] == ["vector"]:
        return "images", image_files
    return "images", []


def _with_skipped(listing: Listing, of_its_kind: list[str], files: list[str]) -> Listing:
    """Record which of the folder's files are of another kind, or belong to no split."""
    of_other_kinds = set(files) - {*of_its_kind, *listing.images}
    outside_splits = set(of_its_kind) - {*listing.train, *listing.test}
    skipped = {
        f"of another type than the {listing.kind}": sorted(of_other_kinds),
        "outside the training and test splits": sorted(outside_splits),
    }
    return dataclasses.replace(listing, skipped=skipped)


def open_examples(
    listing: Listing,
    files: list[str],
    target: str,
    formats: Mapping[str, Format],
    encoding: str | None,
) -> Table:
    """Open images or texts as a table of each file's path, its contents and any label.

    `formats` are a trained model's, or empty. A file that can't be read gives no row.
    """
    if listing.kind == "images":
        table = _open_images(listing, files, formats)
    else:
        table = _open_texts(listing, files, encoding)
    (frame,) = table.chunks
    _, contents = frame.get_columns()
    labels = [_as_unicode(listing.labels.get(file, "")) for file in files]
    if any(labels):
        frame = frame.hstack([pl.Series(target, labels)])
    frame = frame.filter(contents.is_not_null())
    return dataclasses.replace(
        table, names=frame.columns, chunks=frame.iter_slices(), categorical={target}
    )


def _open_images(listing: Listing, files: list[str], formats: Mapping[str, Format]) -> Table:
    """Return a table of one chunk, with the files' paths and their pixels."""
    paths = {_as_unicode(file): listing.folder / file for file in files}
    if not formats:
        image_format = images.choose_format(list(paths.values()), FILE)
        table = _table_of_paths(listing, files, FILE)
        return image_paths.with_pixels(table, IMAGE, image_format, paths.get)
    if len(formats) > 1:
        raise InputError(f"{listing.path}: this model needs a table, with {brief(formats)}.")
    ((name, fmt),) = formats.items()
    image_format = images.format_of_model(fmt, FILE)
    table = _table_of_paths(listing, files, image_format.column)
    return image_paths.with_pixels(table, name, image_format, paths.get, fmt.rules)


def _open_texts(listing: Listing, files: list[str], encoding: str | None) -> Table:
    """Return a table of one chunk, with the files' paths and their texts."""
    texts = read_texts([listing.folder / file for file in files], encoding)
    unreadable = [file for file, text in zip(files, texts, strict=True) if text is None]
    if len(unreadable) == len(files):
        raise InputError(f"{listing.path}: none of its files holds text: {brief(files)}.")
    report_skipped(listing.path, {"that can't be read as text": unreadable})
    table = _table_of_paths(listing, files, FILE)
    frame = next(table.chunks).hstack([pl.Series(TEXT, texts, pl.String)])
    return dataclasses.replace(table, names=frame.columns, chunks=iter([frame]))


def _table_of_paths(listing: Listing, files: list[str], name: str) -> Table:
    """Return a table whose one column holds the files' paths, and is no feature."""
    frame = pl.DataFrame([pl.Series(name, [_as_unicode(file) for file in files])])
    return Table(str(listing.path), [name], iter([frame]), unusable={name: IDENTIFIER})


def _as_unicode(name: str) -> str:
    """Return a file's name with escapes in place of any bytes that are not UTF-8."""
    return name.encode(errors="backslashreplace").decode()
