"""A tab's settings, as text by key, and the Setup that follows from them alone.

The keys are the config's, with values as `--set` takes them, and also `lab`, the axes `x` and `y`, and a `drawing.…`
for each plane that was drawn on. `dataset` is a built-in's name, TABLE or BLANK, so no setting can name a file.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from mlpcls import limits
from mlpcls.config.schema import GENERATED, Config, DataSpec
from mlpcls.config.validation import validate
from mlpcls.config.yaml_text import as_setting, parse_yaml
from mlpcls.data.dataset import Data
from mlpcls.errors import InputError
from mlpcls.messages import brief
from mlpcls.planning.encoded_dataset import EncodedDataset, encode_dataset
from mlpcls.planning.experiment import Experiment, plan_experiment
from mlpcls.playground.points import Drawing, Points, blank_plane, load, numeric_columns, points_of

MAX_EPOCHS = 100_000
TABLE = "table"
BLANK = "blank"
REFUSAL = "That can't be set"
# One plain network, which can be drawn whole, and an engine that needs no compiling. With one thread, tabs don't
# compete, and the saved config gives the same weights whatever the number of cores.
FIXED = {
    **{
        "preset": "textbook",
        "engine": "autograd",
        "device": "cpu",
        "threads": 1,
        "folds": 1,
        "recipes": 1,
    },
    **{"minutes": None, "embedding": 0, "steps": 0, "input_scale": False, "calibrate": False},
}
CONFIG_KEYS = Config.model_fields.keys() - {"dataset", "name", "module_keys", *FIXED}
DATASET_KEYS = {
    "dataset.split",
    "dataset.seed",
    "dataset.n_samples",
    "dataset.noise",
    "dataset.centers",
}

Settings = dict[str, str]


@dataclass(frozen=True)
class Setup:
    settings: Settings
    source: DataSpec | None  # before any drawing. None is the blank plane.
    points: Points
    drawing: Drawing
    config: Config
    data: Data | None  # these three are None while there is too little to train on
    encoded: EncodedDataset | None = None
    experiment: Experiment | None = None


def settings_of(config: Config) -> Settings:
    values = config.model_dump(exclude_unset=True, include=CONFIG_KEYS)
    if config.dataset.name:
        values |= {
            f"dataset.{key}": value
            for key, value in config.dataset.model_dump(exclude_defaults=True).items()
        }
    name = values.pop("dataset.name", TABLE)
    return {"dataset": name} | {
        key: as_setting(value) for key, value in values.items() if value is not None
    }


def changed(settings: Settings, changes: Mapping[str, str | None]) -> Settings:
    """None, or no text, takes a key back to its default."""
    outdated: set[str] = set()
    if "optimizer" in changes:  # one optimizer's rate and momentum would wreck another
        outdated |= {"lr", "momentum", "beta2"}
    if "dataset" in changes:
        outdated |= {"lab", "scaling", "loss", "x", "y", *DATASET_KEYS}
    kept = {key: text for key, text in settings.items() if key not in outdated}
    if (
        "dataset.n_samples" in changes and "dataset.split" in kept
    ):  # counts of rows become fractions
        split = [float(part) for part in parse_yaml(kept["dataset.split"], REFUSAL)]
        kept["dataset.split"] = as_setting([part / sum(split) for part in split])
    return {key: text for key, text in (kept | dict(changes)).items() if text}


def has_constant_lr(config: Config) -> bool:
    """If not, another number of epochs gives each step another learning rate."""
    return config.schedule == "constant" and not config.warmup


def drawing_key(settings: Settings, points: Points) -> str:
    """Swapped axes are the same plane. A drawing's marks are in the order of these sorted columns."""
    return ".".join(["drawing", settings["dataset"], *sorted(points.columns)])


def build_setup(settings: Settings, start: Config) -> Setup:
    """`start` is the command line's config. Its table is the only file that a page can have read."""
    known = {"dataset", "lab", "x", "y", *CONFIG_KEYS, *DATASET_KEYS}
    if unknown := [key for key in settings if key not in known and not key.startswith("drawing.")]:
        raise InputError(f"The playground has no such setting: {brief(unknown)}.")
    source = _source(settings, start)
    points, spec = _points(source, settings)
    scaling = (
        "none"
        if source is None or source.name in GENERATED
        else "robust"
        if points.n_outside
        else "standard"
    )
    drawing = Drawing.model_validate_json(settings.get(drawing_key(settings, points), "{}"))
    points = points.with_drawing(drawing)
    if spec and not drawing.marks:
        data = load(spec)
    elif points.can_train:
        spec, data = points.spec(), points.data()
    else:
        spec, data = DataSpec(name="moons"), None  # any data set will do to check the other keys

    is_the_starts = settings["dataset"] == (start.dataset.name or TABLE)
    name = start.name if is_the_starts else settings["dataset"].replace(BLANK, "drawing")
    values = {key: parse_yaml(text, key) for key, text in settings.items() if key in CONFIG_KEYS}
    config = validate(
        Config, {"name": name, "dataset": spec, "scaling": scaling} | values | FIXED, REFUSAL
    )
    limits.require_at_most(len(config.hidden_size), 8, "Hidden layers in the playground")
    limits.require_at_most(
        max(config.hidden_size, default=0), 128, "A layer's width in the playground"
    )
    limits.require_at_most(config.epochs, MAX_EPOCHS, "Epochs in the playground")
    if data is None:
        return Setup(settings, source, points, drawing, config, data)

    encoded = encode_dataset(config, data)
    experiment = plan_experiment(config, encoded)
    limits.require_at_most(
        experiment.architecture.n_parameters, 20_000, "Parameters in the playground"
    )
    if isinstance(
        batch_size := experiment.config.batch_size, int
    ):  # training can be stopped only between epochs
        n_batches = math.ceil(experiment.n_train / batch_size)
        limits.require_at_most(n_batches, 2_000, "Batches in an epoch of the playground")
    return Setup(settings, source, points, drawing, experiment.config, data, encoded, experiment)


def _source(settings: Settings, start: Config) -> DataSpec | None:
    if "dataset" not in settings:
        raise InputError("Choose a data set.")
    if settings["dataset"] == BLANK:
        return None
    if settings["dataset"] == TABLE:
        if start.dataset.path is None:
            raise InputError(
                "These settings are for a table. Open it with: mlpcls play TABLE --target COLUMN"
            )
        return start.dataset
    keys = DATASET_KEYS & settings.keys()
    values = {key.removeprefix("dataset."): parse_yaml(settings[key], key) for key in keys}
    return validate(DataSpec, values | {"name": settings["dataset"]}, REFUSAL).with_defaults()


def _points(source: DataSpec | None, settings: Settings) -> tuple[Points, DataSpec | None]:
    """With the spec that reads just those two columns, if there is one: a config can't drop a built-in's columns."""
    if source is None:
        return blank_plane(), None
    offered = numeric_columns(source)
    columns = (settings.get("x", offered[0]), settings.get("y", offered[1]))
    if len(set(columns) & set(offered)) < 2:
        raise InputError(f"Pick two different columns among {brief(offered)}.")
    others = [name for name in load(source).columns if name not in columns]
    if others and source.path is None:
        return points_of(load(source), columns), None
    spec = source.model_copy(update={"drop": (*source.drop, *others)})
    return points_of(load(spec), columns), spec
