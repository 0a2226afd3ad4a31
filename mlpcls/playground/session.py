"""One tab: its setup, its run, and the answer to each request.

A change of data or settings starts the run afresh, so the page always follows from one config.
"""

import threading
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, Field, NonNegativeInt, TypeAdapter, ValidationError

from mlpcls.config.schema import Config
from mlpcls.config.yaml_text import as_typed
from mlpcls.errors import InputError, TrainingError
from mlpcls.playground.description import describe
from mlpcls.playground.drawing import Drawing, drawing_key, with_dots, with_erasures, with_new_class
from mlpcls.playground.frames import Renderer, Unit
from mlpcls.playground.labs import apply_changes_with_labs
from mlpcls.playground.live_run import LiveRun
from mlpcls.playground.saving import save_run
from mlpcls.playground.settings import Changes, Settings, settings_of
from mlpcls.playground.setup import Setup, build_setup
from mlpcls.playground.sources import Start

MAX_EARLIER_RUNS = 5  # that a tab keeps for undo, besides the run that it shows
# A shorter run is kept only while it is the newest of those. Otherwise the runs that train between
# the points of one stroke would push all others out.
MIN_EARLIER_EPOCHS = 10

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
    run_id: str | None = None  # of the run to show again with the opened settings, if it is kept
    positions: list[tuple[Fraction, Fraction]] = []  # to draw at
    label: NonNegativeInt | None = None  # the class to draw. None erases.
    speed: Annotated[int, Field(ge=1, le=100_000)] = 1
    epoch: NonNegativeInt = 0  # to seek
    unit: tuple[NonNegativeInt, NonNegativeInt] | None = None  # to enlarge


class EarlierRun(NamedTuple):
    """A run that an undo can bring back."""

    settings: Settings
    run: LiveRun


class Session:
    def __init__(self, start: Start) -> None:
        self.start = start
        self.lock = threading.Lock()  # a tab that reconnects may still have a request under way
        self.setup: Setup
        self.run: LiveRun | None = None
        self.earlier_runs: list[EarlierRun] = []  # the oldest first
        self.renderer: Renderer | None = None
        self.enlarged_unit: Unit | None = None
        self.updates: dict[str, Any] = {}  # what the next answer holds besides its frame
        settings = settings_of(start.config)
        try:
            self._show(build_setup(settings, start))
        except InputError:  # past the playground's limits, as the page's first request is told
            self._show(build_setup({"dataset": settings["dataset"]}, start))

    def answer(self, text: str) -> str:
        """Answer a request with JSON.

        It has the `frame` and its `runId`. It may also have a new `setup`, a `note` on it, the
        `message` of a refusal, or the run that was `saved`.
        """
        with self.lock:
            try:
                self._handle(Request.model_validate_json(text))
            except ValidationError:
                self._refuse("The playground can't do that.")
            except (InputError, TrainingError, OSError) as error:
                self._refuse(str(error))
            answer = self.updates | {"frame": None, "runId": None}
            self.updates = {}
            if self.run and self.renderer:
                answer["frame"] = self.renderer.frame(self.run, self.enlarged_unit)
                answer["runId"] = self.run.id
        return TypeAdapter(dict).dump_json(answer).decode()  # infinity and NaN become null

    def _refuse(self, message: str) -> None:
        """Answer with this message, and with the unchanged setup so that the controls revert."""
        self.updates = {"message": message, "setup": describe(self.setup, self.start)}

    def _handle(self, request: Request) -> None:
        match request.do:
            case "open":
                self._open(request)
            case "change":
                self._change(request.settings)
            case "draw" if request.positions:
                self._draw(request)
            case "add class":
                self._set_drawing(with_new_class(self.setup.drawing, self.setup.points))
            case "reset" if self.run and self.run.epochs_trained:
                self._show(self.setup)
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
        defaults = {} if "dataset" in request.settings else settings_of(self.start.config)
        setup = build_setup(apply_changes_with_labs(defaults, request.settings), self.start)
        self._show(setup, self._find_run(request.run_id, setup) or self._extended_run(setup))

    def _change(self, changes: Changes) -> None:
        """Go over to the changed settings. If they are refused, all stays as it was."""
        before = self.setup.config
        setup = build_setup(apply_changes_with_labs(self.setup.settings, changes), self.start)
        self._show(setup, self._extended_run(setup))
        if "optimizer" in changes:
            self.updates["note"] = _optimizer_note(before, setup.config, changes)

    def _draw(self, request: Request) -> None:
        """Draw or erase at the request's positions."""
        drawing = self.setup.drawing
        points = self.setup.points
        if request.label is None:
            drawing = with_erasures(drawing, points, request.positions)
        else:
            drawing = with_dots(drawing, points, request.positions, request.label)
        if drawing != self.setup.drawing:
            self._set_drawing(drawing)

    def _set_drawing(self, drawing: Drawing) -> None:
        """Replace the drawing on this plane. That ends a lab, whose task is about other points."""
        key = drawing_key(self.setup.settings, self.setup.points.columns)
        self._change({key: drawing.model_dump_json(), "lab": None})

    def _find_run(self, run_id: str | None, setup: Setup) -> LiveRun | None:
        """Return the current or earlier run with this id, if it has the setup's settings."""
        for settings, run in [*self.earlier_runs, (self.setup.settings, self.run)]:
            if run and run.id == run_id and settings == setup.settings:
                return run
        return None

    def _extended_run(self, setup: Setup) -> LiveRun | None:
        """Return the current run's continuation, if the setup only gives it another length."""
        if self.run is None or setup.experiment is None:
            return None
        n_epochs = setup.config.epochs
        differs_otherwise = _without_epochs(setup.settings) != _without_epochs(self.setup.settings)
        if differs_otherwise or n_epochs == self.setup.config.epochs:
            return None
        if not self.run.can_extend(n_epochs):
            return None
        return self.run.extended(setup.experiment)

    def _show(self, setup: Setup, run: LiveRun | None = None) -> None:
        """Show this setup, with the given run or else with a new one."""
        renderer = None
        if setup.experiment and setup.encoded:
            run = run or LiveRun(setup.experiment, setup.encoded)
            renderer = Renderer(setup.points, setup.experiment, setup.encoded)
        self._keep_for_undo(next_run=run)
        self.setup = setup
        self.run = run
        self.renderer = renderer
        self.enlarged_unit = None
        self.updates["setup"] = describe(setup, self.start)

    def _keep_for_undo(self, next_run: LiveRun | None) -> None:
        """Update the earlier runs, as `next_run` takes the current run's place."""
        if next_run is self.run:
            return
        # After an undo, the next run is one of the earlier ones.
        self.earlier_runs = [each for each in self.earlier_runs if each.run is not next_run]
        if self.run is None or self.run.epochs_trained == 0:  # its settings alone restore it
            return
        self.earlier_runs = _prune(self.earlier_runs, max_runs=MAX_EARLIER_RUNS - 1)
        self.earlier_runs.append(EarlierRun(self.setup.settings, self.run))


def _prune(earlier_runs: list[EarlierRun], max_runs: int) -> list[EarlierRun]:
    """Return the newest `max_runs` of the runs that have trained long enough to keep."""
    long_runs = [each for each in earlier_runs if each.run.epochs_trained >= MIN_EARLIER_EPOCHS]
    return long_runs[-max_runs:]


def _without_epochs(settings: Settings) -> Settings:
    return {key: text for key, text in settings.items() if key != "epochs"}


def _optimizer_note(before: Config, after: Config, changes: Changes) -> str | None:
    """Say which values have changed only because the optimizer has, if any."""
    side_effects = []
    for key, words in (("lr", "the learning rate"), ("momentum", "the momentum")):
        old = getattr(before, key)
        new = getattr(after, key)
        if key not in changes and new != old:
            side_effects.append(f"{words} from {as_typed(old)} to {as_typed(new)}")
    if not side_effects:
        return None
    listed = " and ".join(side_effects)
    return f"Choosing {after.optimizer} also changed {listed}, to suit that optimizer."
