"""All that a tab has chosen. Each change makes a new Setup, so one that is refused leaves the old one as it was."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mlpcls import limits
from mlpcls.config import loading
from mlpcls.config.schema import GENERATED, Config, DataSpec
from mlpcls.errors import InputError
from mlpcls.playground.boards import Board, open_board
from mlpcls.playground.knobs import KNOBS
from mlpcls.training.encoded_dataset import EncodedDataset, encode_dataset
from mlpcls.training.experiment import Experiment, build_experiment

MOST_LAYERS = 8
MOST_WIDTH = 128
MOST_PARAMETERS = 20_000
MOST_EPOCHS = 100_000
MOST_STEPS = 2_000  # in an epoch, since training can be stopped only between epochs
TABLE = "table"
BLANK = "blank"
# One plain network, which can be drawn whole, and an engine that needs no compiling. With one thread, tabs don't
# compete, and the saved config gives the same weights whatever the number of cores.
FIXED = {
    "preset": "textbook",
    "engine": "autograd",
    "device": "cpu",
    "threads": 1,
    "folds": 1,
    "recipes": 1,
    "minutes": None,
    "embedding": 0,
    "steps": 0,
    "input_scale": False,
    "calibrate": False,
}


@dataclass(frozen=True)
class Setup:
    name: str  # of the run, once it is saved
    settings: dict[str, Any]  # the config's keys that were set, but for `dataset`, `name` and FIXED
    board: Board
    config: Config  # with all of that
    encoded: EncodedDataset | None  # these two are None while there is too little to train on
    experiment: Experiment | None

    @property
    def other_settings(self) -> dict[str, Any]:
        """Those that have no knob, and matter."""
        keys = self.settings.keys() - {*KNOBS, "hidden_size"}
        values = {key: getattr(self.config, key) for key in sorted(keys)}
        values.pop("loss", None)  # the formulas show it
        return {key: value for key, value in values.items() if value != Config.model_fields[key].default}

    def changed(self, changes: Mapping[str, Any]) -> "Setup":
        """Config keys get new values. None takes a key back to its default."""
        of_data = {key.removeprefix("dataset."): value for key, value in changes.items() if key.startswith("dataset.")}
        settings = dict(self.settings)
        if "optimizer" in changes:  # one optimizer's rate and momentum would wreck another
            settings |= dict.fromkeys(("lr", "momentum", "beta2"))
        settings |= {key: value for key, value in changes.items() if not key.startswith("dataset.")}
        board = self.board
        if of_data:
            board = open_board(_changed_source(board.source, of_data), board.sketch.columns)
        return set_up(self.name, {key: value for key, value in settings.items() if value is not None}, board)

    def on(self, board: Board) -> "Setup":
        return set_up(self.name, self.settings, board)


class Start:
    """What the command line asked for, which every new tab begins with."""

    def __init__(self, config: Config) -> None:
        self.config = config
        # The only file that a page can have read. It is read now, so that its faults end the command.
        self.table = open_board(config.dataset) if config.dataset.path else None

    def setup(self) -> tuple[Setup, str | None]:
        """If the config is past the limits, the defaults stand in for it, with a message."""
        try:
            return setup_of(self.config, self.table), None
        except InputError as error:
            board = self.table or open_board(_builtin(str(self.config.dataset.name)))
            return set_up(str(self.config.name), {}, board), f"{error} These are the defaults instead."

    def with_data(self, setup: Setup, choice: str) -> Setup:
        """The same network on the user's table, a built-in data set or the blank plane."""
        settings = {key: value for key, value in setup.settings.items() if key not in ("scaling", "loss")}
        if choice == BLANK:
            return set_up("drawing", settings, open_board(None))
        if choice == TABLE and self.table:
            return set_up(str(self.config.name), settings, self.table)
        return set_up(choice, settings, open_board(_builtin(choice)))


def setup_of(config: Config, board: Board | None = None) -> Setup:
    settings = config.model_dump(exclude_unset=True, exclude={"dataset", "name", *FIXED})
    return set_up(str(config.name), settings, board or open_board(config.dataset))


def set_up(name: str, settings: dict[str, Any], board: Board) -> Setup:
    # Without data, any data set will do to check the other keys.
    dataset = _builtin("moons") if board.data is None else (board.spec or board.sketch.spec())
    scaling = "none" if board.is_generated else "standard"  # which drawing on the points must not change
    whole = {"name": name, "dataset": dataset, "scaling": scaling} | settings | FIXED
    config = loading.validate(Config, whole, "That can't be set")
    limits.require_at_most(len(config.hidden_size), MOST_LAYERS, "Hidden layers in the playground")
    limits.require_at_most(max(config.hidden_size, default=0), MOST_WIDTH, "A layer's width in the playground")
    limits.require_at_most(config.epochs, MOST_EPOCHS, "Epochs in the playground")
    if board.data is None:
        return Setup(name, settings, board, config, encoded=None, experiment=None)

    encoded = encode_dataset(config, board.data)
    experiment = build_experiment(config, encoded)
    limits.require_at_most(experiment.shape.n_parameters, MOST_PARAMETERS, "Parameters in the playground")
    if isinstance(batch_size := experiment.config.batch_size, int):
        n_steps = math.ceil(experiment.n_train / batch_size)
        limits.require_at_most(n_steps, MOST_STEPS, "Batches in an epoch of the playground")
    return Setup(name, settings, board, experiment.config, encoded, experiment)


def _builtin(name: str) -> DataSpec:
    return loading.validate(DataSpec, {"name": name}, "That can't be set").with_defaults()


def _changed_source(source: DataSpec | None, changes: dict[str, Any]) -> DataSpec:
    if source is None or source.name not in GENERATED:
        raise InputError("Only generated points have a noise and a size to set.")
    settings = source.model_dump()
    if "n_samples" in changes and source.split:  # counts of rows become shares
        settings["split"] = [part / sum(source.split) for part in source.split]
    return loading.validate(DataSpec, settings | changes, "That can't be set").with_defaults()
