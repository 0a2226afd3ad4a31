"""One tab: its setup, its run, and the answer to each request.

Any change of data or settings starts the run afresh, so that what is on show always follows from one config.
"""

import json
from typing import Any

import numpy as np
from pydantic import ValidationError

from mlpcls.config.loading import as_typed
from mlpcls.errors import InputError, TrainingError
from mlpcls.playground import pictures, requests, saving, scenes
from mlpcls.playground.boards import open_board
from mlpcls.playground.labs import LABS
from mlpcls.playground.live import LiveRun
from mlpcls.playground.setups import Setup, Start, setup_of

EPOCHS_PER_GEAR = 100  # after each so many, a frame gets one more epoch: most of what happens, happens early


class Session:
    def __init__(self, start: Start) -> None:
        self.start = start
        self.setup: Setup
        self.run: LiveRun | None = None
        self.painter: pictures.Painter | None = None
        self.rewound_to: int | None = None
        self.unit: tuple[int, int] | None = None  # that is pointed at
        self.news: dict[str, Any] = {}  # what the next answer holds besides its frame
        self.has_begun = False

    def answer(self, text: str) -> str:
        """JSON with a `frame`, and with a `scene`, a `message` or what was `saved` where there is a new one."""
        if not self.has_begun:
            setup, self.news["message"] = self.start.setup()
            self._begin(setup)
            self.has_begun = True
        try:
            self._obey(requests.REQUEST.validate_json(text))
        except ValidationError:
            self.news["message"] = "The playground doesn't know that request."
        except (InputError, TrainingError, OSError) as error:
            self.news = {"message": str(error), "scene": scenes.scene(self.setup, self.start)}  # knobs spring back
        answer = self.news | {"frame": self._frame()}
        self.news = {}
        return json.dumps(answer, separators=(",", ":"), allow_nan=False)

    def close(self) -> None:
        if self.run:
            self.run.stop()

    def _obey(self, request: requests.Request) -> None:
        if setup := self._setup_after(request):
            self._begin(setup)
        elif self.run:
            self._steer(self.run, request)

    def _setup_after(self, request: requests.Request) -> Setup | None:
        """None for a request that leaves the run as it is."""
        setup = self.setup
        board = setup.board
        match request:
            case requests.Plain(do="reset"):
                return setup
            case requests.TurnKnob(key=key, value=value):
                is_knob = key == "hidden_size" or key in scenes.knob_keys(board)
                if not is_knob and not (key in setup.other_settings and value is None):
                    raise InputError("There is no such knob.")
                return setup.changed({key: value})
            case requests.Choose(do="data", name=name):
                return self.start.with_data(setup, name)
            case requests.Choose(do="lab", name=name):
                return setup_of(_named(name, {lab.title: lab for lab in LABS}).request.config())
            case requests.Choose(do="apply", name=name):
                findings = self.run.moment().findings if self.run else []
                return setup.changed(_named(name, {finding.code: finding for finding in findings}).changes)
            case requests.Axes(columns=columns):
                return setup.on(open_board(board.source, columns))
            case requests.Plain(do="add class"):
                return setup.on(board.redrawn(board.sketch.with_another_class()))
            case requests.Draw(places=places, label=int(label)):
                return setup.on(board.redrawn(board.sketch.with_points(np.array(places), label)))
            case requests.Draw(places=places):
                rest = board.sketch.without_points_near(np.array(places))
                return setup.on(board.redrawn(rest)) if len(rest.labels) < len(board.sketch.labels) else None
        return None

    def _begin(self, setup: Setup) -> None:
        self.close()
        self.setup = setup
        self.run = None
        self.painter = None
        self.rewound_to = None
        self.unit = None
        if setup.experiment and setup.encoded:
            self.run = LiveRun(setup.experiment, setup.encoded)
            self.painter = pictures.Painter(setup.board.sketch, setup.experiment, setup.encoded)
        self.news["scene"] = scenes.scene(setup, self.start)

    def _steer(self, run: LiveRun, request: requests.Request) -> None:
        match request:
            case requests.Advance(speed=speed):
                self.rewound_to = None
                run.allow(speed * (1 + run.epoch // EPOCHS_PER_GEAR))
            case requests.Plain(do="step"):
                self.rewound_to = None
                run.step()
            case requests.Plain(do="pause"):
                run.pause()
            case requests.Rewind(epoch=epoch):
                run.pause()
                self.rewound_to = epoch
            case requests.Point(unit=unit):
                widths = run.experiment.shape.widths
                self.unit = unit if unit and unit[0] < len(widths) and unit[1] < widths[unit[0]] else None
            case requests.Plain(do="save"):
                self.news["saved"] = saving.save(self.setup, run)
                self.rewound_to = run.moment().best_epoch  # the page now shows the weights that were saved

    def _frame(self) -> dict[str, Any] | None:
        if self.run is None or self.painter is None:
            return None
        moment = self.run.moment(self.rewound_to)
        return {
            "epoch": moment.epoch,
            "latest": len(moment.history),
            "best": moment.best_epoch,
            "isBusy": moment.is_busy,
            "ending": moment.ending,
            "scores": pictures.numbers(moment.history.to_array()[moment.epoch - 1]) if moment.epoch else None,
            "curves": pictures.curves(moment.history),
            "picture": self.painter.paint(moment.weights, self.unit),
            "findings": [
                {
                    "code": finding.code,
                    "evidence": finding.evidence,
                    "changes": [f"{key} = {as_typed(value)}" for key, value in finding.changes.items()],
                }
                for finding in moment.findings
            ],
        }


def _named(name: str, choices: dict[str, Any]) -> Any:
    if name not in choices:
        raise InputError("That is no longer on offer.")
    return choices[name]
