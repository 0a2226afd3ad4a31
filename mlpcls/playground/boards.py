"""The data of a tab: two columns of a built-in data set or of the user's table, and whatever was drawn on them."""

import functools
from dataclasses import dataclass, replace

from mlpcls import limits
from mlpcls.config.schema import GENERATED, DataSpec
from mlpcls.data.builtin import load_builtin
from mlpcls.data.dataset import Data
from mlpcls.data.encoding import fit_encoder
from mlpcls.data.splits import TRAIN
from mlpcls.errors import InputError, brief
from mlpcls.playground.imports import pytorch_at_rest
from mlpcls.playground.sketch import Sketch, blank, sketch_of
from mlpcls.report.plots.palette import MOST_NAMED

MOST_ROWS = 100_000


@dataclass(frozen=True)
class Board:
    source: DataSpec | None  # what the user chose. None is the blank plane.
    offered: list[str]  # the source's columns that can be an axis
    sketch: Sketch
    data: Data | None  # None while there is too little to train on
    spec: DataSpec | None  # what reads as `data`. None where only the sketch's own table does.

    @property
    def is_generated(self) -> bool:
        return self.source is None or self.source.name in GENERATED

    def redrawn(self, sketch: Sketch) -> "Board":
        return _of_sketch(self.source, self.offered, sketch)


def open_board(source: DataSpec | None, columns: tuple[str, str] | None = None) -> Board:
    """By default, on the first two columns of numbers."""
    if source is None:
        return _of_sketch(None, [], blank())
    limits.require_at_most(source.n_samples or 0, MOST_ROWS, "Points in the playground")
    data = _load(source)
    _require_showable(len(data.labels), data.classes)
    offered = _number_columns(data)
    columns = columns or (offered[0], offered[1])
    if not set(columns) <= set(offered) or columns[0] == columns[1]:
        raise InputError(f"Pick two different columns among {brief(offered)}.")
    others = [name for name in data.columns if name not in columns]
    if others and source.path is None:  # a config can't drop a built-in's columns
        return _of_sketch(source, offered, sketch_of(data, columns))
    spec = source.model_copy(update={"drop": (*source.drop, *others)})
    data = _load(spec)
    return Board(source, offered, sketch_of(data, columns), data, spec)


def _of_sketch(source: DataSpec | None, offered: list[str], sketch: Sketch) -> Board:
    _require_showable(len(sketch.labels), sketch.classes)
    return Board(source, offered, sketch, sketch.data() if sketch.can_train else None, spec=None)


def _require_showable(n_rows: int, classes: list[str]) -> None:
    limits.require_at_most(n_rows, MOST_ROWS, "Points in the playground")
    limits.require_at_most(len(classes), MOST_NAMED, "Classes in the playground")


@functools.lru_cache(maxsize=4)
def _load(spec: DataSpec) -> Data:
    if spec.path is None:
        with pytorch_at_rest:
            return load_builtin(spec)
    from mlpcls.data.load import load_file

    return load_file(spec)


def _number_columns(data: Data) -> list[str]:
    """Those that training would keep, so no identifier and no constant."""
    names = [name for name in data.columns if data.formats[name].kind == "number"]
    if len(names) > 1:
        numbers = replace(data, columns={name: data.columns[name] for name in names})
        names = [number.name for number in fit_encoder(numbers, data.rows_of(TRAIN), "none", "keep").numbers]
    if len(names) < 2:
        found = f"only {names[0]!r}" if names else "none"
        raise InputError(f"The playground draws two columns of numbers, and the data has {found}.")
    return names
