"""The data sets that the playground offers, each read once, and the columns that can be axes."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from mlpcls import limits
from mlpcls.config.schema import Config, DataSpec
from mlpcls.data.builtin import load_builtin
from mlpcls.data.dataset import Data
from mlpcls.data.encoding import fit_encoder
from mlpcls.data.splits import TRAIN
from mlpcls.errors import InputError
from mlpcls.playground.imports import import_lock
from mlpcls.report.plots.colours import MAX_COLOURED_CLASSES

MAX_ROWS = 100_000


@dataclass(frozen=True)
class Source:
    """A data set with all its columns, before any drawing."""

    spec: DataSpec
    data: Data
    axis_columns: list[str]  # two or more

    @functools.cached_property
    def default_axes(self) -> tuple[str, str]:
        """The first two columns, passing over those where most rows have one value."""
        x, y, *_ = sorted(self.axis_columns, key=self._is_nearly_constant)
        return x, y

    def _is_nearly_constant(self, name: str) -> bool:
        q1, q3 = np.nanquantile(_training_values(self.data, name), [0.25, 0.75])
        return bool(q1 == q3)


@dataclass(frozen=True)
class Start:
    """What the command line names. Its table is the only file whose rows a page can show."""

    config: Config
    table: Source | None


def read_start(config: Config) -> Start:
    """Read the config's table, if it has one. Later edits of the file change nothing on a page."""
    if config.dataset.path is None:
        return Start(config, None)
    return Start(config, _as_source(config.dataset, read_file(config.dataset)))


def read_file(spec: DataSpec) -> Data:
    """Read a table. The readers are imported only here, so a built-in data set starts sooner."""
    from mlpcls.data.load import load_file

    return load_file(spec)


@functools.lru_cache(maxsize=8)
def builtin_source(spec: DataSpec) -> Source:
    """Generate or load the built-in data set that the spec names."""
    limits.require_at_most(spec.n_samples or 0, MAX_ROWS, "Points in the playground")
    with import_lock:
        data = load_builtin(spec)
    return _as_source(spec, data)


def _as_source(spec: DataSpec, data: Data) -> Source:
    """Find the data's axis columns, or raise if the playground can't show it."""
    limits.require_at_most(len(data.labels), MAX_ROWS, "Points in the playground")
    limits.require_at_most(len(data.classes), MAX_COLOURED_CLASSES, "Classes in the playground")
    names = _axis_columns(data)
    if len(names) < 2:
        found = f"only {names[0]!r}" if names else "none"
        raise InputError(f"The playground draws two numeric columns, and the data has {found}.")
    return Source(spec, data, names)


def _axis_columns(data: Data) -> list[str]:
    """Return the numeric columns that vary, and that training wouldn't drop as identifiers."""
    names = [name for name in data.columns if data.formats[name].kind == "number"]
    if len(names) < 2:
        return names
    numbers = replace(data, columns={name: data.columns[name] for name in names})
    encoder = fit_encoder(numbers, data.rows_of(TRAIN), scaling="none", spellings="keep")
    # The encoder keeps an image's constant pixels, which would make an axis of no length.
    return [number.name for number in encoder.numbers if _varies(data, number.name)]


def _varies(data: Data, name: str) -> bool:
    values = _training_values(data, name)
    return bool(np.nanmin(values) < np.nanmax(values))


def _training_values(data: Data, name: str) -> np.ndarray:
    return np.asarray(data.columns[name])[data.rows_of(TRAIN)]
