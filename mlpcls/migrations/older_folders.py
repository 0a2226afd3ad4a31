"""Which of a folder's images or tables version 3 of the reader took, and in which splits."""

import dataclasses
import re
from pathlib import Path

from mlpcls.data.reading.array_files import SPLIT_WORD
from mlpcls.data.reading.listing import Kind, Listing, divide
from mlpcls.errors import InputError

IMAGE_FILE = re.compile(r"(?i)\.(png|jpe?g|bmp|gif|tiff?|webp|p[bgp]m)$")
TABLE_FILE = re.compile(r"(?i)\.(csv|tsv|parquet|jsonl)(\.gz)?$")


def list_folder(path: Path, files: list[str]) -> Listing:
    """List the images or the tables, whichever are more. Splits counted only if all had one."""
    images = list(filter(IMAGE_FILE.search, files))
    tables = list(filter(TABLE_FILE.search, files))
    if not images and not tables:
        raise InputError(f"{path}: this folder has no images, CSV files or Parquet files.")
    kind: Kind = "images" if len(images) > len(tables) else "tables"
    names = images if kind == "images" else tables

    splits = {name: _split_of(name) for name in names}
    if "train" not in splits.values() or None in splits.values():
        listing = Listing(path, kind, names, [], has_test_labels=False)
    else:
        labelled = {splits[name] for name in names if kind == "tables" or _folder_of(name, 1)}
        listing = divide(path, kind, splits, labelled)
    if kind == "tables":
        return listing

    are_in_splits = all(splits[name] and _folder_of(name, 1) for name in listing.train)
    depth = 1 if are_in_splits else 0
    return dataclasses.replace(listing, labels={name: _folder_of(name, depth) for name in names})


def _split_of(file: str) -> str | None:
    """Return the split that the first word of a file's path names, if it names one."""
    first_word = re.split(r"[\W_\d]", file)[0]
    match = SPLIT_WORD.fullmatch(first_word)
    if match is None:
        return None
    return match.lastgroup


def _folder_of(file: str, depth: int) -> str:
    """Return the name of the folder at this depth of a file's path, or "" if there is none."""
    folders = file.split("/")[:-1]
    if depth >= len(folders):
        return ""
    return folders[depth]
