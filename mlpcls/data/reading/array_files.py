"""Reads `.npz` files and MNIST's idx files, and tells their inputs, labels and splits by name."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mlpcls import limits
from mlpcls.data.reading.arrays import as_frame
from mlpcls.data.reading.listing import LABEL, Listing, divide
from mlpcls.data.reading.table import Table
from mlpcls.data.reading.table_file import find_table_file
from mlpcls.errors import InputError
from mlpcls.messages import brief

# An array's name may join its words, as xtrain does. But "values" and "device" name no split.
SPLIT_WORD = re.compile(
    r"(?i)(?P<train>train(ing)?)|(?P<test>test(ing)?|t10k)|(?P<dev>val(idation|id)?(?!u)|dev(?!i))"
)
INPUTS_KEY = re.compile(r"xs?|data|images?|imgs?|features?|embeddings?|vectors?|inputs?|arr0")
LABELS_KEY = re.compile(r"ys?|labels?|targets?|arr1")
IDX_FILE = re.compile(r"(?i)(images|labels)[-_.]idx\d[-_.]ubyte(\.gz)?$")
IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}  # by the header's code
CHUNK_ROWS = 20_000


def list_npz(path: Path) -> Listing:
    """List the arrays in an `.npz` file."""
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path}: this is not an .npz file, or it is cut short.")
    with zipfile.ZipFile(path) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
        limits.require_at_most(size, limits.UNPACKED_BYTES, f"{path}: unpacked bytes")
        names = [name.removesuffix(".npy") for name in archive.namelist()]
    return _list_arrays(path, names)


def list_idx_pair(path: Path) -> Listing:
    """List an idx file of images, with the file of their labels if that lies beside it."""
    labels = path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1"))
    return _list_arrays(path, sorted({file.name for file in (path, labels) if file.is_file()}))


def list_idx_files(folder: Path, files: list[str]) -> Listing:
    """List a folder's idx files. One that is there both plain and gzipped counts once."""
    return _list_arrays(folder, [file for file in files if f"{file}.gz" not in files])


def _list_arrays(path: Path, names: list[str]) -> Listing:
    """Divide arrays into the splits that their names say, if any is named for training."""
    splits = {name: _split_of(name) for name in names}
    if "train" not in splits.values():
        return Listing(path, "arrays", names, [], has_test_labels=False)
    labelled = {splits[name] for name in names if not INPUTS_KEY.fullmatch(key_of(name))}
    return divide(path, "arrays", splits, labelled)


def _split_of(name: str) -> str | None:
    """Return "train", "dev" or "test" if an array's name says so."""
    match = SPLIT_WORD.search(name.rpartition("/")[2])
    if match is None:
        return None
    return match.lastgroup


def key_of(name: str) -> str:
    """Return an array's name without its split and punctuation: "x" for X_train."""
    idx = IDX_FILE.search(name)
    if idx is not None:
        return idx[1].lower()
    return re.sub(r"[\W_]", "", SPLIT_WORD.sub("", name)).lower()


def open_arrays(listing: Listing, names: list[str], target: str, layout: Sequence[str]) -> Table:
    """Open these arrays as one table. `layout` is a trained model's columns, and may be empty.

    The labels are in the arrays that are named like the target, or else in those with a usual
    name. For a trained model there need be none.
    """
    is_for_model = bool(layout)
    names = sorted(names, key=lambda name: str(_split_of(name)), reverse=True)  # train is first
    inputs = [name for name in names if INPUTS_KEY.fullmatch(key_of(name)) or len(names) == 1]
    labels = [name for name in names if key_of(name) == key_of(target)]
    if not labels and (is_for_model or target == LABEL):
        labels = [name for name in names if LABELS_KEY.fullmatch(key_of(name))]

    splits = [_split_of(name) for name in inputs]
    has_inputs = bool(splits) and len(set(splits)) == len(splits)
    has_labels = [_split_of(name) for name in labels] == splits
    if not has_inputs or not (has_labels or (is_for_model and not labels)):
        raise InputError(
            f"{listing.path}: can't find the inputs and the labels in {brief(names)}. Name them "
            "X and y, or x_train, y_train, x_test and y_test. --target can name other labels."
        )
    X = _read_arrays(listing, inputs)
    y = _read_arrays(listing, labels) if labels else None
    frame = as_frame(X, y, target, layout)
    return Table(str(listing.path), frame.columns, frame.iter_slices(CHUNK_ROWS))


def _read_arrays(listing: Listing, names: list[str]) -> np.ndarray:
    """Read these arrays, and join them along their first axis. Nothing is unpickled."""
    try:
        if listing.path.suffix.lower() != ".npz":
            return np.concatenate([_read_idx(listing.folder / name) for name in names])
        with np.load(listing.path, allow_pickle=False) as arrays:
            return np.concatenate([arrays[name] for name in names])
    except (ValueError, KeyError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        cause = str(error)
        if "pickle" in cause:
            cause = "it holds pickled objects, which could run code. Save numbers or strings."
        raise InputError(f"{listing.path}: can't read {brief(names)}: {cause}") from None


def _read_idx(path: Path) -> np.ndarray:
    """Read two zero bytes, the type, the number of axes, each axis's length, and the values."""
    content = find_table_file(path).head(-1)
    _, _, type_code, n_axes = content[:4]
    shape = np.frombuffer(content, ">u4", n_axes, offset=4)
    return np.frombuffer(content, IDX_TYPES[type_code], offset=4 + 4 * n_axes).reshape(shape)
