"""One tab: its setup, its run, and the answer to each request.

Any change of data or settings starts the run afresh, so that what the page shows always follows from one config.
"""

import json
import math
import threading
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from mlpcls.background import SameProcess
from mlpcls.config import loading
from mlpcls.config.schema import Config
from mlpcls.errors import InputError, TrainingError, shell_word
from mlpcls.playground import controls, frames
from mlpcls.playground.live_run import LiveRun
from mlpcls.playground.points import FILE, Drawing
from mlpcls.playground.settings import Settings, Setup, build_setup, changed, drawing_key, settings_of
from mlpcls.report import render
from mlpcls.runs import folders

ERASER = 0.04  # its radius, as a fraction of the plot
Fraction = Annotated[float, Field(ge=0, le=1)]

_matplotlib_lock = threading.Lock()  # its settings belong to the whole process


class Request(BaseModel, extra="forbid"):
    """All that a page can ask for. Playing is an `advance` for each frame, so a hidden tab trains no epochs."""

    do: Literal["change", "draw", "add class", "reset", "poll", "advance", "step", "pause", "seek", "inspect", "save"]
    settings: dict[str, str | None] = {}  # to change
    positions: list[tuple[Fraction, Fraction]] = []  # to draw at
    label: NonNegativeInt | None = None  # the class to draw. None erases.
    speed: Annotated[int, Field(ge=1, le=100_000)] = 1
    epoch: NonNegativeInt = 0
    unit: tuple[NonNegativeInt, NonNegativeInt] | None = None  # a layer, counted from the inputs, and an index in it


class Session:
    def __init__(self, start: Config) -> None:
        self.start = start
        self.setup: Setup
        self.run: LiveRun | None = None
        self.renderer: frames.Renderer | None = None
        self.unit: tuple[int, int] | None = None  # that is shown enlarged
        self.updates: dict[str, Any] = {}  # what the next answer holds besides its frame

    def answer(self, text: str) -> str:
        """JSON with a `frame`, and with a `setup`, a `message` or what was `saved` where there is a new one."""
        if not hasattr(self, "setup"):
            self._open_start()
        try:
            self._handle(Request.model_validate_json(text))
        except (InputError, TrainingError, OSError, ValidationError) as error:
            message = "The playground can't do that." if isinstance(error, ValidationError) else str(error)
            self.updates = {"message": message, "setup": controls.describe(self.setup, self.start)}  # controls revert
        frame = self.renderer.frame(self.run.progress(), self.unit) if self.run and self.renderer else None
        answer, self.updates = self.updates | {"frame": frame}, {}
        return json.dumps(answer, separators=(",", ":"), allow_nan=False)

    def close(self) -> None:
        if self.run:
            self.run.stop()

    def _open_start(self) -> None:
        settings = settings_of(self.start)
        try:
            self._open(settings)
        except InputError as error:  # past the playground's limits
            self._open({"dataset": settings["dataset"]})
            self.updates["message"] = f"{error} These are the defaults instead."

    def _open(self, settings: Settings) -> None:
        setup = build_setup(settings, self.start)  # if that is refused, all stays as it was
        self.close()
        self.setup = setup
        self.run = self.renderer = self.unit = None
        if setup.experiment and setup.encoded:
            self.run = LiveRun(setup.experiment, setup.encoded)
            self.renderer = frames.Renderer(setup.points, setup.experiment, setup.encoded)
        self.updates["setup"] = controls.describe(setup, self.start)

    def _handle(self, request: Request) -> None:
        settings = self.setup.settings
        match request.do:
            case "change":
                self._open(_changed(settings, request.settings))
            case "draw" | "add class":
                self._draw(request)
            case "reset":
                self._open(settings)
            case "advance" if self.run:  # faster and faster, since most of the change comes early
                self.run.advance(request.speed * (1 + self.run.epoch // 100))
            case "step" if self.run:
                self.run.step()
            case "pause" if self.run:
                self.run.pause()
            case "seek" if self.run:
                self.run.seek(request.epoch)
            case "inspect":
                self.unit = request.unit
            case "save" if self.run:
                self.updates["saved"] = _save(self.setup, self.run)

    def _draw(self, request: Request) -> None:
        points = self.setup.points
        spans = np.ptp(points.bounds, axis=0)
        n_decimals = 3 - math.floor(math.log10(spans.min()))
        tool = (ERASER * spans).round(n_decimals).tolist() if request.label is None else [request.label]
        marks = [(*points.at(np.array(position)).round(n_decimals).tolist(), *tool) for position in request.positions]
        n_classes = len(points.classes) + (request.do == "add class")
        drawing = Drawing(n_classes=n_classes, marks=[*self.setup.drawing.marks, *marks])
        drawn = points.with_drawing(Drawing(n_classes=n_classes, marks=marks))
        if (drawn.classes, len(drawn.labels)) != (points.classes, len(points.labels)):  # or the eraser met nothing
            self._open(self.setup.settings | {drawing_key(self.setup.settings, points): drawing.model_dump_json()})


def _changed(settings: Settings, changes: dict[str, str | None]) -> Settings:
    """A lab replaces all settings."""
    if (title := changes.get("lab")) is None:
        return changed(settings, changes)
    if title not in controls.LABS:
        raise InputError("There is no such lab.")
    name, *overrides = controls.LABS[title].command.split()
    return changed(settings_of(loading.Request(name, sets=overrides).config()), changes)


def _save(setup: Setup, run: LiveRun) -> dict[str, Any]:
    """An ordinary run folder, trained again from its config just as `mlpcls train` will. It scores the test rows."""
    config = setup.config
    run.pause()
    run.wait()
    if not run.epoch:
        raise InputError("Train for an epoch or more before you save.")
    if config.schedule == "constant" and not config.warmup:
        config = config.model_copy(update={"epochs": run.epoch})
    else:  # fewer epochs would give each step another learning rate
        run.advance(config.epochs)
        run.wait()
    from mlpcls.runs import lifecycle

    assert setup.data is not None
    folder = lifecycle.train(config, setup.data, None, lifecycle.RunContext(SameProcess()))
    if config.dataset.path == FILE:
        setup.points.write(folder)
    with _matplotlib_lock:
        render.draw_run(folder, SameProcess())
    run.seek(run.progress().best_epoch)  # the page now shows the weights that were saved
    test = folders.read_metrics(folder)["test"]
    return {
        "folder": str(folder.absolute()),
        "command": f"mlpcls train {shell_word(str(folder / folders.CONFIG))}",
        "config": (folder / folders.CONFIG).read_text(encoding="utf-8"),
        "testAccuracy": test and test["accuracy"],
    }
