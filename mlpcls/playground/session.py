"""One tab: its setup, its run, and the answer to each request.

Any change of data or settings starts the run afresh, so that what the page shows always follows from one config.
"""

import math
import secrets
import threading
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, TypeAdapter, ValidationError

from mlpcls.background import SameProcess
from mlpcls.config.schema import Config
from mlpcls.errors import InputError, TrainingError
from mlpcls.messages import shell_word
from mlpcls.playground import controls, frames
from mlpcls.playground.live_run import LiveRun
from mlpcls.playground.points import FILE, Drawing
from mlpcls.playground.settings import (
    Settings,
    Setup,
    build_setup,
    changed,
    drawing_key,
    has_constant_lr,
    settings_of,
)
from mlpcls.report import render
from mlpcls.runs import folders

ERASER = 0.04  # its radius, as a fraction of the plot
MAX_EARLIER_RUNS = 4
FRAME_SECONDS = 0.02  # of training for a frame. Faster play trades some frames for more epochs.
Fraction = Annotated[float, Field(ge=0, le=1)]

saved_reports: dict[
    str, Path
] = {}  # by the token in their address: a page on the web can't link to a file
_matplotlib_lock = threading.Lock()  # its settings belong to the whole process


class Request(BaseModel, extra="forbid"):
    """All that a page can ask for. Playing is an `advance` for each frame, so a hidden tab trains no epochs."""

    do: Literal[
        "open", "change", "draw", "add class", "advance", "step", "seek", "reset", "inspect", "save"
    ]
    settings: dict[str, str | None] = {}  # to change, or all that an address or an undo opens
    positions: list[tuple[Fraction, Fraction]] = []  # to draw at
    label: NonNegativeInt | None = None  # the class to draw. None erases.
    speed: Annotated[int, Field(ge=1, le=100_000)] = 1
    epoch: NonNegativeInt = 0
    unit: tuple[NonNegativeInt, NonNegativeInt] | None = (
        None  # a layer, counted from the inputs, and an index in it
    )


class Session:
    def __init__(self, start: Config) -> None:
        self.start = start
        self.run: LiveRun | None = None
        self.earlier_runs: dict[str, LiveRun] = {}  # by their settings, for undo
        self.renderer: frames.Renderer | None = None
        self.unit: tuple[int, int] | None = None  # that is shown enlarged
        self.updates: dict[str, Any] = {}  # what the next answer holds besides its frame
        try:
            self._open(settings_of(start))
        except InputError:  # past the playground's limits, as the page's first request is told
            self._open({"dataset": settings_of(start)["dataset"]})

    def answer(self, text: str) -> str:
        """JSON with a `frame`, and with a `setup`, a `message` or what was `saved` where there is a new one."""
        try:
            self._handle(Request.model_validate_json(text))
        except (InputError, TrainingError, OSError, ValidationError) as error:
            message = (
                "The playground can't do that."
                if isinstance(error, ValidationError)
                else str(error)
            )
            self.updates = {
                "message": message,
                "setup": controls.describe(self.setup, self.start),
            }  # controls revert
        frame = self.renderer.frame(self.run, self.unit) if self.run and self.renderer else None
        answer, self.updates = self.updates | {"frame": frame}, {}
        return TypeAdapter(dict).dump_json(answer).decode()  # infinity and NaN become null

    def _open(self, settings: Settings, restores_run: bool = False) -> None:
        setup = build_setup(settings, self.start)  # if that is refused, all stays as it was
        run = self.earlier_runs.pop(str(settings), None) if restores_run else None
        only_epochs_differ = self.run and settings == self.setup.settings | {
            "epochs": str(setup.config.epochs)
        }
        if (
            self.run
            and only_epochs_differ
            and self.run.can_extend(setup.config.epochs)
            and setup.experiment
        ):
            run = self.run
            run.extend(setup.experiment)
        elif (
            self.run and self.run.latest >= 10
        ):  # not one that trained between two points of a stroke
            self.earlier_runs[str(self.setup.settings)] = self.run
            self.earlier_runs = dict(list(self.earlier_runs.items())[-MAX_EARLIER_RUNS:])
        self.setup: Setup = setup
        self.run = self.renderer = self.unit = None
        if setup.experiment and setup.encoded:
            self.run = run or LiveRun(setup.experiment, setup.encoded)
            self.renderer = frames.Renderer(setup.points, setup.experiment, setup.encoded)
        self.updates["setup"] = controls.describe(setup, self.start)

    def _handle(self, request: Request) -> None:
        settings = self.setup.settings
        match request.do:
            case (
                "open"
            ):  # an address that was written by hand may name only a lab, or only some changes
                base = {} if "dataset" in request.settings else settings_of(self.start)
                self._open(_changed(base, request.settings), restores_run=True)
            case "change":
                self._open(_changed(settings, request.settings))
            case "draw" | "add class":
                self._draw(request)
            case "reset":
                self._open(settings)
            case "advance" if self.run:  # faster and faster, since most of the change comes early
                self.run.advance(
                    request.speed * (1 + self.run.shown // 100),
                    FRAME_SECONDS * min(request.speed, 5),
                )
            case "step" if self.run:
                self.run.advance(1)
            case "seek" if self.run:
                self.run.seek(request.epoch)
            case "inspect":
                self.unit = request.unit
            case "save":
                self.updates["saved"] = _save(self.setup, self.run)

    def _draw(self, request: Request) -> None:
        points = self.setup.points
        order = np.argsort(points.columns)
        spans = np.ptp(points.bounds, axis=0)[order]
        n_decimals = 3 - math.floor(math.log10(spans.min()))
        tool = (
            (ERASER * spans).round(n_decimals).tolist()
            if request.label is None
            else [request.label]
        )
        marks = [
            (*points.at(np.array(each))[order].round(n_decimals).tolist(), *tool)
            for each in request.positions
        ]
        n_classes = len(points.classes) + (request.do == "add class")
        drawing = Drawing(n_classes=n_classes, marks=[*self.setup.drawing.marks, *marks])
        drawn = points.with_drawing(Drawing(n_classes=n_classes, marks=marks))
        if (drawn.classes, len(drawn.labels)) != (
            points.classes,
            len(points.labels),
        ):  # or the eraser met nothing
            key = drawing_key(self.setup.settings, points)
            self._open(self.setup.settings | {key: drawing.model_dump_json()})


def _changed(settings: Settings, changes: dict[str, str | None]) -> Settings:
    """Choosing a lab replaces all settings but the drawings."""
    if (title := changes.get("lab")) and "dataset" not in changes:
        drawings = {key: text for key, text in settings.items() if key.startswith("drawing.")}
        settings = controls.lab_settings(title) | drawings
    return changed(settings, changes)


def _save(setup: Setup, run: LiveRun | None) -> dict[str, Any]:
    """An ordinary run folder, trained again from its config just as `mlpcls train` will. It scores the test rows."""
    config, data = setup.config, setup.data
    if run is None or data is None:
        raise InputError(
            "There is nothing to save yet. Draw points of two classes or more, and train."
        )
    if not run.latest:
        raise InputError("Train for an epoch or more before you save.")
    if has_constant_lr(config):
        config = config.model_copy(update={"epochs": run.latest})
    else:
        run.seek(run.latest)
        run.advance(config.epochs)
    is_edited = config.dataset.path not in (None, FILE) and not setup.points.are_still_in(
        config.dataset
    )
    if is_edited:
        config, data = (
            config.model_copy(update={"dataset": setup.points.spec()}),
            setup.points.data(),
        )
    from mlpcls.runs import lifecycle

    folder = lifecycle.train(config, data, None, lifecycle.RunContext(SameProcess()))
    if config.dataset.path == FILE:
        setup.points.write(folder)
    with _matplotlib_lock:
        render.draw_run(folder, SameProcess())
    run.seek(run.best)  # the page now shows the weights that were saved
    token = secrets.token_urlsafe()
    saved_reports[token] = folder.absolute() / "report.html"
    test = folders.read_metrics(folder)["test"]
    return {
        "folder": str(folder.absolute()),
        "command": f"mlpcls train {shell_word(str(folder / folders.CONFIG))}",
        "config": (folder / folders.CONFIG).read_text(encoding="utf-8"),
        "report": f"reports/{token}",
        "tableWasEdited": is_edited,
        "testAccuracy": test and test["accuracy"],
    }
