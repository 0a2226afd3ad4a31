"""A tab's settings, as text by key. The page keeps them in its address.

The keys are the config's, with values as `--set` takes them. There are also `lab`, the axes `x`
and `y`, and a `drawing.…` for each plane that was drawn on. `dataset` is a built-in's name, TABLE
or BLANK, so no setting can name a file.
"""

from collections.abc import Mapping

from mlpcls.config.schema import Config
from mlpcls.config.yaml_text import as_setting, parse_yaml
from mlpcls.errors import InputError
from mlpcls.messages import brief

MAX_EPOCHS = 100_000
TABLE = "table"  # the one that the command line names
BLANK = "blank"
DRAWING_PREFIX = "drawing."
REFUSAL = "That can't be set"

FIXED = {
    # One plain network, which can be drawn whole.
    "preset": "textbook",
    "folds": 1,
    "recipes": 1,
    "minutes": None,
    "embedding": 0,
    "steps": 0,
    "input_scale": False,
    "calibrate": False,
    # This engine needs no compiling.
    "engine": "autograd",
    "device": "cpu",
    # Tabs don't compete, and the saved config gives the same weights on any number of cores.
    "threads": 1,
}
CONFIG_KEYS = Config.model_fields.keys() - {"dataset", "name", "module_keys", *FIXED}
DATASET_KEYS = {f"dataset.{key}" for key in ("split", "seed", "n_samples", "noise", "centers")}
KNOWN_KEYS = {"dataset", "lab", "x", "y", *CONFIG_KEYS, *DATASET_KEYS}

Settings = dict[str, str]
Changes = Mapping[str, str | None]  # None, or no text, takes a key back to its default


def settings_of(config: Config) -> Settings:
    """Return the settings that show this config, as far as the playground can."""
    values = {"dataset": config.dataset.name or TABLE}
    values |= config.model_dump(exclude_unset=True, include=CONFIG_KEYS)
    if config.dataset.name:
        of_dataset = config.dataset.model_dump(exclude_defaults=True, exclude={"name"})
        values |= {f"dataset.{key}": value for key, value in of_dataset.items()}
    return {key: as_setting(value) for key, value in values.items() if value is not None}


def apply_changes(settings: Settings, changes: Changes) -> Settings:
    """Return the settings with these changes, and without those that the changes outdate."""
    outdated: set[str] = set()
    if "optimizer" in changes:  # one optimizer's rate and momentum would wreck another
        outdated |= {"lr", "momentum", "beta2"}
    if "dataset" in changes:
        outdated |= {"lab", "scaling", "loss", "x", "y", *DATASET_KEYS}
    kept = {key: text for key, text in settings.items() if key not in outdated}
    if "dataset.n_samples" in changes and "dataset.split" in kept:
        kept["dataset.split"] = _as_fractions(kept["dataset.split"])
    changed = {**kept, **changes}
    return {key: text for key, text in changed.items() if text}


def _as_fractions(split: str) -> str:
    """Turn a split such as "[60,20,20]" into "[0.6,0.2,0.2]", which fits any number of rows."""
    sizes = [float(size) for size in parse_yaml(split, REFUSAL)]
    return as_setting([size / sum(sizes) for size in sizes])


def drawings_in(settings: Settings) -> Settings:
    """Return the settings that hold drawings."""
    return {key: text for key, text in settings.items() if key.startswith(DRAWING_PREFIX)}


def require_known_keys(settings: Settings) -> None:
    """Raise an InputError if the playground has no setting of some key."""
    known = KNOWN_KEYS | drawings_in(settings).keys()
    unknown = [key for key in settings if key not in known]
    if unknown:
        raise InputError(f"The playground has no such setting: {brief(unknown)}.")


def has_constant_lr(config: Config) -> bool:
    """Whether each step has the same learning rate, whatever the number of epochs."""
    return config.schedule == "constant" and not config.warmup
