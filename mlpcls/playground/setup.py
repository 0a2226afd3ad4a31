"""The Setup that follows from a tab's settings: its points, its config, and what will train."""

import math
from dataclasses import dataclass, replace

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
from mlpcls.playground.drawing import Drawing, apply_drawing, read_drawing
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
from mlpcls.playground.sources import Source, Start, builtin_source

# Each frame draws every unit and every weight.
MAX_HIDDEN_LAYERS = 8
MAX_WIDTH = 128
MAX_PARAMETERS = 20_000
MAX_BATCHES = 2_000  # in an epoch, since training can pause only between epochs


@dataclass(frozen=True)
class Setup:
    settings: Settings
    source: Source | None  # None is the blank plane
    points: Points
    drawing: Drawing  # on this plane. A lab doesn't show it.
    config: Config
    # These three are None while there is too little to train on.
    data: Data | None = None
    encoded: EncodedDataset | None = None
    experiment: Experiment | None = None


def build_setup(settings: Settings, start: Start) -> Setup:
    """Check the settings, and prepare all that is needed to train with them."""
    require_known_keys(settings)
    source = _source(settings, start)
    points = blank_plane() if source is None else points_of(source.data, _axes(source, settings))
    scaling = _default_scaling(source, points)
    drawing = read_drawing(settings, points)
    is_drawn_on = False
    if "lab" not in settings:  # a lab's task is about the lab's own points
        points = apply_drawing(points, drawing)
        is_drawn_on = bool(drawing.marks)

    spec, data = _training_data(source, points, is_drawn_on)
    config = _config(settings, _run_name(settings, start.config), spec, scaling)
    if data is None:
        return Setup(settings, source, points, drawing, config)

    encoded = encode_dataset(config, data)
    experiment = plan_experiment(config, encoded)
    _require_quick_epochs(experiment)
    return Setup(settings, source, points, drawing, experiment.config, data, encoded, experiment)


def _source(settings: Settings, start: Start) -> Source | None:
    """Return the data set that the settings choose, or None for the blank plane."""
    if "dataset" not in settings:
        raise InputError("Choose a data set.")
    if settings["dataset"] == BLANK:
        return None
    if settings["dataset"] == TABLE:
        if start.table is None:
            raise InputError(
                "These settings are for a table. Open it with: mlpcls play TABLE --target COLUMN"
            )
        return start.table
    values = {"name": settings["dataset"]}
    for key in DATASET_KEYS & settings.keys():
        values[key.removeprefix("dataset.")] = parse_yaml(settings[key], key)
    return builtin_source(validate(DataSpec, values, REFUSAL).with_defaults())


def _axes(source: Source, settings: Settings) -> tuple[str, str]:
    """Return the two columns that the settings choose."""
    default_x, default_y = source.default_axes
    columns = (settings.get("x", default_x), settings.get("y", default_y))
    if len(set(columns) & set(source.axis_columns)) < 2:
        raise InputError(f"Pick two different columns among {brief(source.axis_columns)}.")
    return columns


def _training_data(
    source: Source | None, points: Points, is_drawn_on: bool
) -> tuple[DataSpec, Data | None]:
    """Return the spec that a saved config has for the points, and their data if it can train."""
    if source is not None and not is_drawn_on:
        others = [name for name in source.data.columns if name not in points.columns]
        # A config can drop a table's columns, but not those of a built-in data set.
        if source.spec.path is not None or not others:
            return _without_columns(source, others)
    if points.can_train:
        return points_table.data_spec(points), points_table.as_data(points)
    return DataSpec(name="moons"), None  # any data set will do to check the other keys


def _without_columns(source: Source, names: list[str]) -> tuple[DataSpec, Data]:
    """Drop columns from a source's spec, and from the rows that have been read."""
    spec = source.spec.model_copy(update={"drop": (*source.spec.drop, *names)})
    kept = [name for name in source.data.columns if name not in names]
    columns = {name: source.data.columns[name] for name in kept}
    formats = {name: source.data.formats[name] for name in kept}
    return spec, replace(source.data, columns=columns, formats=formats)


def _default_scaling(source: Source | None, points: Points) -> str:
    """Return how the inputs are scaled where the settings don't say."""
    if source is None or source.spec.name in GENERATED:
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
