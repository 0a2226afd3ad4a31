"""Arrays and images as tables with one vector column: `.npz` and idx files, folders, and PyTorch's data sets."""

import logging
import math
import os
import re
import warnings
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from mlpcls import limits
from mlpcls.data.identifiers import IDENTIFIER
from mlpcls.data.reading.columns import Format
from mlpcls.data.reading.frames import series_from_values
from mlpcls.data.reading.table import Table
from mlpcls.data.reading.table_file import find_table_file
from mlpcls.errors import InputError
from mlpcls.memory import require_memory
from mlpcls.messages import brief
from mlpcls.progress import progress

LABEL, FILE = "label", "file"  # names of columns
PART = re.compile(
    r"(?i)(?P<train>train(ing)?)|(?P<test>test(ing)?|t10k)|(?P<dev>val(idation|id)?(?!u)|dev(?!i))"
)
FEATURE_KEY = re.compile(r"xs?|data|images?|imgs?|features?|embeddings?|vectors?|inputs?|arr0")
LABEL_KEY = re.compile(r"ys?|labels?|targets?|arr1")
IDX_FILE = re.compile(r"(?i)(images|labels)[-_.]idx\d[-_.]ubyte(\.gz)?$")
IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
IMAGE_FILE = re.compile(r"(?i)\.(png|jpe?g|bmp|gif|tiff?|webp|p[bgp]m)$")
TABLE_FILE = re.compile(r"(?i)\.(csv|tsv|parquet|jsonl)(\.gz)?$")
MAX_KEPT_PIXELS, SHRUNK_SIZE = 64 * 64, (32, 32)
MIN_VECTOR_WIDTH, MAX_RANGE_RATIO = 8, 20  # of the columns of an array that is one vector

log = logging.getLogger(__name__)


class Bundle(NamedTuple):
    """Data in several pieces: the arrays of an `.npz` file, or the files of a folder."""

    path: Path
    kind: str  # arrays, images or tables
    train: list[str]  # the names of arrays, or paths within the folder
    test: list[str]
    has_test_labels: bool


def find_bundle(path: Path) -> Bundle | None:
    """None for a single table."""
    if path.is_file() and path.suffix.lower() == ".npz":
        return _bundle(path, "arrays", _array_names(path))
    if path.is_file() and IDX_FILE.search(path.name):
        labels = path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1"))
        return _bundle(path, "arrays", [each.name for each in {path, labels} if each.is_file()])
    if not path.is_dir():
        return _bundle(path, "images", [path.name]) if IMAGE_FILE.search(path.name) else None
    files = _files_in(path)
    idx, images, tables = (
        list(filter(kind.search, files)) for kind in (IDX_FILE, IMAGE_FILE, TABLE_FILE)
    )
    if idx:
        return _bundle(path, "arrays", [name for name in idx if f"{name}.gz" not in idx])
    if not images and not tables:
        raise InputError(
            f"{path}: this folder has no images, idx files, CSV files or Parquet files."
        )
    return (
        _bundle(path, "images", images)
        if len(images) > len(tables)
        else _bundle(path, "tables", tables)
    )


def _files_in(folder: Path) -> list[str]:
    files: list[str] = []
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        subfolders[:] = [name for name in subfolders if not name.startswith((".", "__"))]
        prefix = "".join(f"{name}/" for name in Path(parent).relative_to(folder).parts)
        files += [prefix + name for name in names if not name.startswith(".")]
        limits.require_at_most(len(files), limits.FILES, f"{folder}: files in a folder")
    return sorted(files)


def _bundle(path: Path, kind: str, names: list[str]) -> Bundle:
    """Validation rows are the test part where there is no other, and otherwise join the training rows."""
    parts = {name: _part(name, kind) for name in names}
    if "train" not in parts.values() or (kind != "arrays" and None in parts.values()):
        return Bundle(path, kind, names, [], False)
    has_labels = {
        "arrays": lambda name: not FEATURE_KEY.fullmatch(_key(name)),
        "images": _class_of,
        "tables": bool,
    }
    labelled = {parts[name] for name in filter(has_labels[kind], names)}
    tested = "dev" if "dev" in labelled and "test" not in labelled else "test"
    train = [name for name in names if parts[name] not in ("test", tested)]
    return Bundle(
        path, kind, train, [name for name in names if parts[name] == tested], tested in labelled
    )


def _part(name: str, kind: str = "arrays") -> str | None:
    """Train, dev or test, if the name says so."""
    found = (
        PART.search(name.split("/")[-1])
        if kind == "arrays"
        else PART.fullmatch(re.split(r"[\W_\d]", name)[0])
    )
    return found.lastgroup if found else None


def _key(name: str) -> str:
    """An array's name without its part: `x` for `X_train`."""
    idx = IDX_FILE.search(name)
    return (idx[1] if idx else re.sub(r"[\W_]", "", PART.sub("", name))).lower()


def _class_of(name: str) -> str:
    """`cat` for `train/cat/1.png`."""
    return name.split("/")[1] if name.count("/") > 1 else ""


def open_arrays(path: Path, names: list[str], target: str, layout: Sequence[str]) -> Table:
    """The labels are in the array that is named like the target, or else in one with a usual name."""
    names = sorted(names, key=lambda name: str(_part(name)), reverse=True)
    named = [name for name in names if _key(name) == _key(target)]
    labels = named or [
        name for name in names if LABEL_KEY.fullmatch(_key(name)) and (layout or target == LABEL)
    ]
    features = [name for name in names if FEATURE_KEY.fullmatch(_key(name)) or len(names) == 1]
    parts = list(map(_part, features))
    is_labelled = list(map(_part, labels)) == parts or (layout and not labels)
    if not parts or len(set(parts)) < len(parts) or not is_labelled:
        raise InputError(
            f"{path}: can't find the inputs and the labels in {brief(names)}. "
            "Name them X and y, or x_train, y_train, x_test and y_test. --target can name other labels."
        )
    X, y = (_read_arrays(path, each) if each else None for each in (features, labels))
    frame = as_frame(X, y, target, layout)
    return Table(str(path), frame.columns, frame.iter_slices(20_000))


def _array_names(path: Path) -> list[str]:
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path}: this is not an .npz file, or it is cut short.")
    with zipfile.ZipFile(path) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
        limits.require_at_most(size, limits.UNPACKED_BYTES, f"{path}: unpacked bytes")
        return [name.removesuffix(".npy") for name in archive.namelist()]


def _read_arrays(path: Path, names: list[str]) -> np.ndarray:
    try:
        if path.suffix.lower() != ".npz":
            return np.concatenate([_read_idx(_within(path, name)) for name in names])
        with np.load(path, allow_pickle=False) as arrays:
            return np.concatenate([arrays[name] for name in names])
    except (ValueError, KeyError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        is_pickled = "pickle" in str(error)
        cause = (
            "it holds pickled objects, which could run code. Save numbers or strings."
            if is_pickled
            else error
        )
        raise InputError(f"{path}: can't read {brief(names)}: {cause}") from None


def _read_idx(path: Path) -> np.ndarray:
    """Two zero bytes, the type, the number of axes, each axis's length, and then the values."""
    content = find_table_file(path).head(-1)
    _, _, type_code, n_axes = content[:4]
    shape = np.frombuffer(content, ">u4", n_axes, offset=4)
    return np.frombuffer(content, IDX_TYPES[type_code], offset=4 + 4 * n_axes).reshape(shape)


def _within(path: Path, name: str) -> Path:
    return (path if path.is_dir() else path.parent) / name


def as_frame(X: Any, y: Any, target: str = LABEL, layout: Sequence[str] = ()) -> pl.DataFrame:
    """`X` has an example along its first axis. `y` is None, labels, or one-hot rows. `layout` is a trained model's."""
    X = _as_array(X)
    if X.ndim < 2 or not X.size or X.dtype.kind not in "fiub":
        raise InputError(
            f"X must be numbers, with a row for each example. It is {X.dtype} of shape {X.shape}."
        )
    limits.require_at_most(X[0].size, limits.VECTOR_WIDTH, "Values in a vector or image")
    names = [name for name in layout if name not in (target, FILE)]
    names = names or (
        ["X"] if X.ndim > 2 or _is_one_vector(X) else [f"column_{j}" for j in range(X.shape[1])]
    )
    if len(names) == 1 < X[0].size:
        columns = [
            pl.Series(names[0], X if X.dtype == np.uint8 else X.astype(np.float32, copy=False))
        ]
    elif len(names) == X[0].size:
        columns = list(map(pl.Series, names, X.reshape(len(X), -1).astype(float).T))
    else:
        raise InputError(
            f"The model was trained on {len(names):,} columns, and X has {X[0].size:,}."
        )
    if y is None:
        return pl.DataFrame(columns)
    y = _as_array(y)
    if y.ndim == 2 and (
        y.shape[1] == 1 or (np.isin(y, [0, 1]).all() and (y.sum(axis=1) == 1).all())
    ):
        y = y[:, 0] if y.shape[1] == 1 else y.argmax(axis=1)
    if y.shape != (len(X),):
        raise InputError(
            f"y must have one label for each of X's {len(X):,} rows. Its shape is {y.shape}."
        )
    labels = np.char.decode(y, errors="replace") if y.dtype.kind == "S" else y
    return pl.DataFrame([*columns, series_from_values(target, labels.tolist())])


def _is_one_vector(X: np.ndarray) -> bool:
    """A table saved as an array has few columns, missing values, or columns on scales of their own."""
    ranges = X.max(axis=0).astype(float) - X.min(axis=0)
    if X.shape[1] < MIN_VECTOR_WIDTH or not np.isfinite(ranges).all() or not ranges.any():
        return False
    return bool(ranges.max() <= MAX_RANGE_RATIO * np.quantile(ranges[ranges > 0], 0.25))


def _as_array(values: Any) -> np.ndarray:
    if hasattr(values, "detach"):  # a tensor, perhaps on a GPU or of a type that NumPy lacks
        values = (values.float() if values.is_floating_point() else values).numpy(force=True)
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(
            "The examples must all have one shape. Resize images, and pad or cut sequences."
        ) from None


def labelled_frame(source: Any) -> Any:
    """From `(X, y)`, a Dataset or a DataLoader. None for any other source."""
    pair = examples_of(source) or source
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        return None
    X, y = pair[0], _as_array(pair[1])
    if not hasattr(X, "columns"):
        return as_frame(X, y)
    if LABEL in X.columns:
        raise InputError(
            f"X has a column named {LABEL!r}. Pass one frame with its labels, and name them by target=."
        )
    return {name: X[name] for name in X.columns} | {LABEL: y.ravel()}


def examples_of(source: Any) -> list[np.ndarray]:
    """`X` and any `y` of a PyTorch Dataset or of a DataLoader's, unshuffled. Empty for any other source."""
    if not any(each.__module__.startswith("torch.utils.data") for each in type(source).__mro__):
        return []
    from torch.utils.data import IterableDataset

    dataset = source.dataset if hasattr(source, "sampler") else source
    if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__") or not len(dataset):
        raise InputError(
            "The Dataset needs a length and examples by index. Collect its examples, and pass (X, y)."
        )
    indices = getattr(
        getattr(source, "sampler", None), "indices", range(len(dataset))
    )  # of a SubsetRandomSampler
    examples = []
    with progress(len(indices), "example") as advance:
        for example in map(dataset.__getitem__, indices):
            examples.append(
                list(map(_as_array, example if isinstance(example, tuple | list) else [example]))
            )
            if len(examples) == 1:
                require_memory(3 * len(indices) * examples[0][0].nbytes, "The Dataset")
            advance(len(examples), lambda: "read from the Dataset")
    return list(map(_as_array, zip(*examples, strict=True)))


def open_images(
    bundle: Bundle, names: list[str], target: str, formats: Mapping[str, Format]
) -> Table:
    """Each image's file name, its pixels and, if it is in a subfolder, that folder's name as its label."""
    has_parts = all(_part(name, "images") and _class_of(name) for name in bundle.train)
    labels = [_class_of(name if has_parts else f"/{name}") for name in names]
    if not formats and not (any(labels) and target == LABEL):
        raise InputError(f"{bundle.path}: images need a subfolder for each class, and no --target.")
    size, mode = _trained_size(formats) if formats else (None, None)
    require_memory(len(names) * 4 * math.prod(size or SHRUNK_SIZE), f"{bundle.path}: the folder")
    images = []
    with progress(len(names), "image") as advance:
        for name in names:
            images.append(_read_image(_within(bundle.path, name), size))
            advance(len(images), lambda: f"read from {bundle.path.name}")
    sizes = {image.info["stored_size"] for image in images}
    if not size and (len(sizes) > 1 or sizes != {images[0].size}):
        size = SHRUNK_SIZE
        log.warning(
            f"The images are large or differ in size, so they are resized to {size[0]} x {size[1]} pixels. "
            "For photographs, vectors from a pretrained image model would do far better than pixels."
        )
    mode = mode or ("L" if all(image.mode == "L" for image in images) else "RGB")
    pixels = np.stack([image.resize(size or image.size).convert(mode) for image in images])
    frame = pl.DataFrame(
        {FILE: names, next(iter(formats), "image"): pixels}
        | ({target: labels} if any(labels) else {})
    )
    return Table(
        str(bundle.path),
        frame.columns,
        frame.iter_slices(),
        categorical={target},
        unusable={FILE: IDENTIFIER},
    )


def _trained_size(formats: Mapping[str, Format]) -> tuple[tuple[int, int], str]:
    """Width and height, and Pillow's mode. A model that saw flat vectors is taken to have seen square grey images."""
    fmt = next(iter(formats.values()))
    shape = [n for n in fmt.shape if n > 1]
    shape = [math.isqrt(shape[0])] * 2 if len(shape) == 1 else shape
    if len(shape) < 2 or shape[2:] not in ([], [3]) or not fmt.is_whole:
        raise InputError(
            "This model wasn't trained on pixels as image files hold them: an array of 0 to 255, with colours last. "
            "Prepare the images as you did for training, and pass them in an .npz file."
        )
    return (shape[1], shape[0]), "RGB" if shape[2:] else "L"


def _read_image(file: Path, size: tuple[int, int] | None) -> Any:
    """Upright, in grey or RGB, and of the given size. Without one, only a large image is resized."""
    from PIL import Image, ImageOps

    formats = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=formats) as stored:
            stored_size = stored.size
            limits.require_at_most(
                math.prod(stored_size), limits.IMAGE_PIXELS, f"{file}: pixels in an image"
            )
            if math.prod(stored_size) > MAX_KEPT_PIXELS:
                size = size or SHRUNK_SIZE
                stored.draft(
                    None, (max(size), max(size))
                )  # a JPEG decodes far faster at a fraction of its size
            image = ImageOps.exif_transpose(stored)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{file}: can't be read as an image ({error}).") from None
    mode = "L" if Image.getmodebase(image.mode) == "L" else "RGB"
    if image.mode.startswith("I"):  # 16 bits, which Pillow would clip to 8
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert(mode).resize(size or image.size)
    image.info = {"stored_size": stored_size}
    return image
