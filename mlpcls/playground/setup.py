"""The Setup that follows from a tab's settings: its points, its config, and what will train."""

import math
from dataclasses import dataclass

from mlpcls import limits
from mlpcls.config.schema import GENERATED, Config, DataSpec
from mlpcls.config.validation import validate
from mlpcls.config.yaml_text import parse_yaml
from mlpcls.data.dataset import Data
from mlpcls.errors import InputError
from mlpcls.messages import brief
from mlpcls.planning.encoded_dataset import EncodedDataset, encode_dataset
from mlpcls.planning.experiment import Experiment, plan_experiment
from mlpcls.playground import points_table
from mlpcls.playground.drawing import Drawing, apply_drawing, drawing_key
from mlpcls.playground.points import Points, blank_plane, points_of
from mlpcls.playground.settings import (
    BLANK,
    CONFIG_KEYS,
    DATASET_KEYS,
    FIXED,
    MAX_EPOCHS,
    REFUSAL,
    TABLE,
    Settings,
    require_known_keys,
)
from mlpcls.playground.sources import load, numeric_columns

# Each frame draws every unit and every weight.
MAX_HIDDEN_LAYERS = 8
MAX_WIDTH = 128
MAX_PARAMETERS = 20_000
MAX_BATCHES = 2_000  # in an epoch, since training can pause only between epochs


@dataclass(frozen=True)
class Setup:
    settings: Settings
    source: DataSpec | None  # before any drawing. None is the blank plane.
    points: Points
    drawing: Drawing
    config: Config
    # These three are None while there is too little to train on.
    data: Data | None = None
    encoded: EncodedDataset | None = None
    experiment: Experiment | None = None


def build_setup(settings: Settings, start: Config) -> Setup:
    """Check the settings, and prepare all that is needed to train with them.

    `start` is the command line's config. Its table is the only file that a page can have read.
    """
    require_known_keys(settings)
    source = _source(settings, start)
    points, spec = _points(source, settings)
    scaling = _default_scaling(source, points)
    drawing = Drawing.model_validate_json(settings.get(drawing_key(settings, points.columns), "{}"))
    points = apply_drawing(points, drawing)

    if spec and not drawing.marks:
        data = load(spec)
    elif points.can_train:
        spec = points_table.data_spec(points)
        data = points_table.as_data(points)
    else:
        spec = DataSpec(name="moons")  # any data set will do to check the other keys
        data = None
    config = _config(settings, _run_name(settings, start), spec, scaling)
    if data is None:
        return Setup(settings, source, points, drawing, config)

    encoded = encode_dataset(config, data)
    experiment = plan_experiment(config, encoded)
    _require_quick_epochs(experiment)
    return Setup(settings, source, points, drawing, experiment.config, data, encoded, experiment)


def _source(settings: Settings, start: Config) -> DataSpec | None:
    """Return the data set that the settings choose, or None for the blank plane."""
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
    values = {"name": settings["dataset"]}
    for key in DATASET_KEYS & settings.keys():
        values[key.removeprefix("dataset.")] = parse_yaml(settings[key], key)
    return validate(DataSpec, values, REFUSAL).with_defaults()


def _points(source: DataSpec | None, settings: Settings) -> tuple[Points, DataSpec | None]:
    """Return the points on the chosen axes, and a spec that reads just those two columns.

    There is no such spec for a wider built-in data set, since a config can't drop its columns.
    """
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


def _default_scaling(source: DataSpec | None, points: Points) -> str:
    """Return how the inputs are scaled where the settings don't say."""
    if source is None or source.name in GENERATED:
        return "none"
    if points.n_outside:  # standard scaling would squeeze the other points together
        return "robust"
    return "standard"


def _run_name(settings: Settings, start: Config) -> str | None:
    """Return the name of a saved run's folder."""
    if settings["dataset"] == (start.dataset.name or TABLE):
        return start.name
    if settings["dataset"] == BLANK:
        return "drawing"
    return settings["dataset"]


def _config(settings: Settings, name: str | None, spec: DataSpec, scaling: str) -> Config:
    """Return the settings as a config, or raise if they are wrong or past the limits."""
    defaults = {"name": name, "dataset": spec, "scaling": scaling}
    chosen = {key: parse_yaml(text, key) for key, text in settings.items() if key in CONFIG_KEYS}
    config = validate(Config, defaults | chosen | FIXED, REFUSAL)

    n_layers = len(config.hidden_size)
    widest = max(config.hidden_size, default=0)
    limits.require_at_most(n_layers, MAX_HIDDEN_LAYERS, "Hidden layers in the playground")
    limits.require_at_most(widest, MAX_WIDTH, "A layer's width in the playground")
    limits.require_at_most(config.epochs, MAX_EPOCHS, "Epochs in the playground")
    return config


def _require_quick_epochs(experiment: Experiment) -> None:
    """Raise if the network has too many parameters, or an epoch too many batches."""
    n_parameters = experiment.architecture.n_parameters
    limits.require_at_most(n_parameters, MAX_PARAMETERS, "Parameters in the playground")
    batch_size = experiment.config.batch_size
    if batch_size != "full":
        n_batches = math.ceil(experiment.n_train / batch_size)
        limits.require_at_most(n_batches, MAX_BATCHES, "Batches in an epoch of the playground")
