"""`mlpcls.train` and `mlpcls.load`: the command line's runs, for scripts and notebooks."""

import dataclasses
import functools
import html
import logging
import numbers
import os
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from mlpcls.background import SameProcess
from mlpcls.commands.training_setup import DRAWING_SECONDS
from mlpcls.config import loading
from mlpcls.config.overrides import as_changes, override
from mlpcls.config.schema import Config
from mlpcls.config.sources import read_source
from mlpcls.data.load import load_file, submit_loading
from mlpcls.data.reading.frames import frame_table
from mlpcls.data.reading.listing import LABEL
from mlpcls.data.reading.torch_datasets import labelled_frame
from mlpcls.errors import InputError
from mlpcls.messages import brief, printable
from mlpcls.model.custom.loading import Builder, ReadyMade, import_builder
from mlpcls.model.custom.own_functions import OwnFunctions
from mlpcls.notes import notes
from mlpcls.prediction.model_file import load_classifier, save_classifier
from mlpcls.report import render, sentences
from mlpcls.report.key_metrics import key_metrics
from mlpcls.report.plots.figure_data import FigureData
from mlpcls.runs import folders
from mlpcls.runs.records import PlotInputs, read_summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mlpcls.estimator import MLPClassifier
    from mlpcls.runs.lifecycle import RunContext

FRAME = "the data frame"  # in messages
REPORT = "report.html"
MAX_NAME_LENGTH = 200  # that the config key `name` allows
LABEL_TYPES = {pl.Boolean: "b", pl.Float64: "f", pl.String: "O"}  # NumPy's kind for each

log = logging.getLogger(__name__)


class Run:
    """A finished run. `metrics` is its `metrics.json`.

    As the last line of a notebook's cell, it shows its report.
    """

    def __init__(self, folder: Path, builder: Builder | None = None) -> None:
        self.folder = folder.absolute()
        self.metrics = folders.read_metrics(folder)
        self.findings: list[dict[str, Any]] = self.metrics["findings"]
        self._summary = read_summary(folder)
        self._builder = builder

    @property
    def config(self) -> Config:
        return folders.read_config(self.folder)

    @functools.cached_property
    def history(self) -> dict[str, list[float]]:
        """The columns of `history.csv` as lists, such as `epoch`, `train_loss` and `dev_loss`."""
        return PlotInputs.load(self.folder).history.to_dict()

    @functools.cached_property
    def model(self) -> "MLPClassifier":
        from mlpcls.estimator import MLPClassifier

        return MLPClassifier.load(self.folder, self._builder)

    @property
    def figures(self) -> list[str]:
        """The names that `plot` takes."""
        from mlpcls.report.plots import figures

        return figures.available(FigureData(self.folder, self._builder))

    def plot(self, name: str = "boundary") -> "Figure":
        from mlpcls.report.plots import figures

        return figures.draw(FigureData(self.folder, self._builder), name)

    def __repr__(self) -> str:
        split = self._summary.main_split
        figures = key_metrics(self._summary.scores[split], self.config.is_lab)
        scores = ", ".join(f"{name} {value:.4f}" for name, value in figures.items())
        lines = [f"The run in {self.folder}", f"On its {split} rows: {scores}"]
        later_rows = sentences.later_rows(self._summary)
        if later_rows:
            lines.append(later_rows)
        lines += [f"[{finding['code']}] {finding['message']}" for finding in self.findings]
        return printable("\n".join(lines))

    def _repr_html_(self) -> str | None:
        """The report, in a frame that keeps its style apart and runs no script, if there is one."""
        if not (self.folder / REPORT).exists():
            return None
        page = html.escape((self.folder / REPORT).read_text(encoding="utf-8"))
        style = "width: 100%; height: 800px; border: 0; background: white; resize: vertical"
        return f'<iframe title="mlpcls report" sandbox style="{style}" srcdoc="{page}"></iframe>'


def train(
    source: Any,
    *,
    target: str | int | None = None,
    model: Any = None,
    loss_fn: Any = None,
    optimizer: Any = None,
    scheduler: Any = None,
    out: str | os.PathLike[str] | None = None,
    plots: bool = True,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Train as `mlpcls train` does, into the same kind of folder.

    `source` is a shipped config's name, a YAML file, a folder or data file, a data frame, `(X, y)`,
    a Dataset or a DataLoader. A table needs `target`, the column of labels. Any other keyword is a
    config key, as in `hidden_size=32` or `dataset={"noise": 0.2}`. A run that diverges is returned
    too.

    `model`, `loss_fn`, `optimizer` and `scheduler` are your own objects, from PyTorch or written by
    hand. A model that is already made trains in place, and ends with its best epoch's weights.
    `model` may also be a class or a function that makes one, `optimizer` a name or a function of
    the parameters, and `scheduler` a function of the optimizer.
    """
    started = time.monotonic()
    from mlpcls.runs.lifecycle import RunContext

    _require_working_polars()
    out_folder = _as_path(out)
    folders.require_unused(out_folder)
    if isinstance(optimizer, str):
        settings["optimizer"] = optimizer
        optimizer = None
    builder = import_builder(model)
    made_model = builder.model if isinstance(builder, ReadyMade) else None
    functions = OwnFunctions(loss_fn, optimizer, scheduler, made_model)
    functions.require_consistent()
    changes = as_changes(settings)
    context = RunContext(
        background=SameProcess(),
        builder=builder,
        started=started,
        seconds_after=DRAWING_SECONDS if plots else 0.0,
        functions=functions,
    )
    with notes(quiet):
        target_name = _target_name(target)
        if isinstance(source, str | os.PathLike):
            folder = _train_on_path(os.fspath(source), target_name, changes, out_folder, context)
        else:
            folder = _train_on_frame(source, target_name, changes, out_folder, context)
        if plots:
            render.draw_run(folder, context.background, builder=context.builder)
        run = Run(folder, context.builder)
        if folders.divergence(run.findings):
            log.warning(f"\n{run}")
        else:
            log.info(f"\n{run}")
    return run


def load(run: str | os.PathLike[str] | None = None, *, model: Any = None) -> Run:
    """Open a stored run, by default the newest under ./outputs.

    `model` is your own model, if the run trained one.
    """
    return Run(folders.find(_as_path(run)), import_builder(model))


def _as_path(path: str | os.PathLike[str] | None) -> Path | None:
    if path is None:
        return None
    return Path(path)


def _require_working_polars() -> None:
    from mlpcls.estimator.polars_process import polars_works

    if not polars_works(os.getpid()):
        raise RuntimeError(
            "mlpcls.train can't run in a process that was forked after polars had been used: it "
            'would wait for ever. Start workers with multiprocessing.get_context("spawn"), or use '
            "MLPClassifier, which works here."
        )


def _target_name(target: object) -> str | None:
    """The target's name or position, as text."""
    if target is None:
        return None
    if not isinstance(target, str | numbers.Real):
        raise InputError(
            "target is the name of the column that holds the labels. "
            "Pass X and y as one pair: (X, y)."
        )
    return str(target)


def _train_on_path(
    source: str,
    target: str | None,
    changes: Mapping[str, Any],
    out: Path | None,
    context: "RunContext",
) -> Path:
    """Train on what a shipped config, a YAML file, a table or a folder describes."""
    from mlpcls.runs import lifecycle

    settings = override(read_source(source, target), changes)
    config = loading.make_config(settings, source)
    # The data get no name here, so that a large table is freed once it is encoded.
    return lifecycle.train(
        config, submit_loading(config.dataset, context.background).result(), out, context
    )


def _train_on_frame(
    source: Any,
    target: str | None,
    changes: Mapping[str, Any],
    out: Path | None,
    context: "RunContext",
) -> Path:
    """Train on a data frame or on arrays, which the run keeps as a Parquet file."""
    from mlpcls.runs import lifecycle

    labelled = labelled_frame(source)
    if labelled is not None:
        source = labelled
        target = LABEL
    if target is None:
        raise InputError(
            'Name the column of labels, as in mlpcls.train(frame, target="churn"), or pass (X, y).'
        )
    frame = _as_stored(source)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, folders.TABLE)
        frame.write_parquet(path)
        dataset = {"path": str(path), "target": target}
        settings = {"dataset": dataset, "name": target[:MAX_NAME_LENGTH]}
        config = loading.make_config(override(settings, changes), FRAME)
        data = load_file(config.dataset, origin=FRAME)
        # With a relative path to its table, the run's folder can move.
        relative_spec = config.dataset.model_copy(update={"path": folders.TABLE})
        config = config.model_copy(update={"dataset": relative_spec})
        folder = lifecycle.train(config, data, out, dataclasses.replace(context, table=path))
    _store_label_type(folder / folders.MODEL, frame[data.target])
    return folder


def _store_label_type(model_path: Path, labels: pl.Series) -> None:
    """Make a model give labels back as the frame had them. Training knows them only as text."""
    label_type = LABEL_TYPES.get(type(labels.dtype))
    if label_type is not None:
        classifier = load_classifier(model_path)
        save_classifier(dataclasses.replace(classifier, label_type=label_type), model_path)


def _as_stored(source: Any) -> pl.DataFrame:
    """The usable columns of a frame of any library, in the types that Parquet will keep."""
    table = dataclasses.replace(frame_table(source), origin=FRAME)
    frame = next(table.chunks, None)
    if frame is None:
        raise InputError(f"{FRAME} has no rows.")
    if table.unusable:
        reasons = [f"{name} ({why})" for name, why in table.unusable.items()]
        log.warning(f"Left out {brief(reasons)}.")
    categories = [frame[name].cast(pl.String).cast(pl.Categorical) for name in table.categorical]
    frame = frame.with_columns(categories)
    return pl.DataFrame([column for column in frame if column.name not in table.unusable])
