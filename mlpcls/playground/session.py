"""One tab: its setup, its run, and the answer to each request.

A change of data or settings starts the run afresh, so the page always follows from one config.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, TypeAdapter, ValidationError

from mlpcls.config.schema import Config
from mlpcls.errors import InputError, TrainingError
from mlpcls.playground.description import describe
from mlpcls.playground.drawing import Drawing, apply_drawing, drawing_key, make_marks
from mlpcls.playground.frames import Renderer, Unit
from mlpcls.playground.labs import lab_settings
from mlpcls.playground.live_run import LiveRun
from mlpcls.playground.saving import save_run
from mlpcls.playground.settings import Changes, Settings, apply_changes, drawings_in, settings_of
from mlpcls.playground.setup import Setup, build_setup

MAX_EARLIER_RUNS = 4
MIN_EARLIER_EPOCHS = 10  # a shorter run may only have trained between two points of a stroke

FRAME_SECONDS = 0.02  # of training for a frame, at the normal speed
MAX_FRAME_SECONDS = 0.1  # faster play trades some frames for more epochs
SPEED_UP_EPOCHS = 100  # after so many, a frame gets one epoch more, since most change comes early

Fraction = Annotated[float, Field(ge=0, le=1)]


class Request(BaseModel, extra="forbid"):
    """All that a page can ask for.

    Playing is an `advance` for each frame, so a hidden tab trains no epochs.
    """

    do: Literal[
        "open", "change", "draw", "add class", "advance", "step", "seek", "reset", "inspect", "save"
    ]
    settings: dict[str, str | None] = {}  # to change, or all that an address or an undo opens
    positions: list[tuple[Fraction, Fraction]] = []  # to draw at
    label: NonNegativeInt | None = None  # the class to draw. None erases.
    speed: Annotated[int, Field(ge=1, le=100_000)] = 1
    epoch: NonNegativeInt = 0  # to seek
    unit: tuple[NonNegativeInt, NonNegativeInt] | None = None  # to enlarge


class Session:
    def __init__(self, start: Config) -> None:
        self.start = start
        self.setup: Setup
        self.run: LiveRun | None = None
        self.earlier_runs: dict[str, LiveRun] = {}  # by their settings, for undo
        self.renderer: Renderer | None = None
        self.enlarged_unit: Unit | None = None
        self.updates: dict[str, Any] = {}  # what the next answer holds besides its frame
        settings = settings_of(start)
        try:
            self._show(settings)
        except InputError:  # past the playground's limits, as the page's first request is told
            self._show({"dataset": settings["dataset"]})

    def answer(self, text: str) -> str:
        """Answer a request with JSON: a `frame`, and any new `setup`, `message` or `saved` run."""
        try:
            self._handle(Request.model_validate_json(text))
        except ValidationError:
            self._refuse("The playground can't do that.")
        except (InputError, TrainingError, OSError) as error:
            self._refuse(str(error))
        frame = None
        if self.run and self.renderer:
            frame = self.renderer.frame(self.run, self.enlarged_unit)
        answer = self.updates | {"frame": frame}
        self.updates = {}
        return TypeAdapter(dict).dump_json(answer).decode()  # infinity and NaN become null

    def _refuse(self, message: str) -> None:
        """Answer with this message, and with the unchanged setup so that the controls revert."""
        self.updates = {"message": message, "setup": describe(self.setup, self.start)}

    def _handle(self, request: Request) -> None:
        match request.do:
            case "open":
                self._open(request)
            case "change":
                self._show(_changed(self.setup.settings, request.settings))
            case "draw" | "add class":
                self._draw(request)
            case "reset":
                self._show(self.setup.settings)
            case "advance" if self.run:
                n_epochs = request.speed * (1 + self.run.shown // SPEED_UP_EPOCHS)
                seconds = min(request.speed * FRAME_SECONDS, MAX_FRAME_SECONDS)
                self.run.advance(n_epochs, seconds)
            case "step" if self.run:
                self.run.advance(1)
            case "seek" if self.run:
                self.run.seek(request.epoch)
            case "inspect":
                self.enlarged_unit = request.unit
            case "save":
                self.updates["saved"] = save_run(self.setup, self.run)

    def _open(self, request: Request) -> None:
        """Show the settings of an address."""
        # One that was written by hand may name only a lab, or only some changes.
        defaults = {} if "dataset" in request.settings else settings_of(self.start)
        self._show(_changed(defaults, request.settings), restores_run=True)

    def _show(self, settings: Settings, restores_run: bool = False) -> None:
        """Go over to these settings. If they are refused, all stays as it was."""
        setup = build_setup(settings, self.start)
        run = self.earlier_runs.pop(str(settings), None) if restores_run else None
        if self.run and setup.experiment and self._only_adds_epochs(setup, self.run):
            run = self.run
            run.extend(setup.experiment)
        elif self.run and self.run.latest >= MIN_EARLIER_EPOCHS:
            self.earlier_runs[str(self.setup.settings)] = self.run
            self.earlier_runs = dict(list(self.earlier_runs.items())[-MAX_EARLIER_RUNS:])

        self.setup = setup
        self.run = None
        self.renderer = None
        self.enlarged_unit = None
        if setup.experiment and setup.encoded:
            self.run = run or LiveRun(setup.experiment, setup.encoded)
            self.renderer = Renderer(setup.points, setup.experiment, setup.encoded)
        self.updates["setup"] = describe(setup, self.start)

    def _only_adds_epochs(self, setup: Setup, run: LiveRun) -> bool:
        """Return whether the run can go on under the new setup."""
        n_epochs = setup.config.epochs
        only_epochs_differ = setup.settings == self.setup.settings | {"epochs": str(n_epochs)}
        return only_epochs_differ and run.can_extend(n_epochs)

    def _draw(self, request: Request) -> None:
        """Add the request's marks, or a class, to the drawing on this plane."""
        points = self.setup.points
        marks = make_marks(points, request.positions, request.label)
        n_classes = len(points.classes)
        if request.do == "add class":
            n_classes += 1
        drawn = apply_drawing(points, Drawing(n_classes=n_classes, marks=marks))
        if drawn.classes == points.classes and len(drawn.labels) == len(points.labels):
            return  # the eraser met nothing
        drawing = Drawing(n_classes=n_classes, marks=[*self.setup.drawing.marks, *marks])
        key = drawing_key(self.setup.settings, points.columns)
        self._show(self.setup.settings | {key: drawing.model_dump_json()})


def _changed(settings: Settings, changes: Changes) -> Settings:
    """Apply the changes. Choosing a lab first replaces all settings but the drawings."""
    title = changes.get("lab")
    if title and "dataset" not in changes:
        settings = lab_settings(title) | drawings_in(settings)
    return apply_changes(settings, changes)
