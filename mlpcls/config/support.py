"""Whether a partial implementation, such as an engine or an exported script, can take a config.

Each lists the keys that it implements. So a new key needs no change to any of them: a config that
sets it goes to the Runner.
"""

from collections.abc import Collection, Mapping
from typing import Final

from mlpcls.config.schema import Config

ANY_VALUE: Final = None
SupportedSettings = Mapping[str, Collection[object] | None]  # each key's values, or ANY_VALUE

# What is decided before the first step or after the last, or that all trainers get ready-made.
KEYS_OUTSIDE_THE_STEP = frozenset(
    {"dataset", "preset", "name", "device", "engine", "threads", "seed", "module_keys"}
    | {"init", "init_std", "bias_init", "frequencies", "step_kind", "token_fdr", "scaling"}
    | {"lr", "schedule", "warmup", "epochs", "batch_size", "shuffle", "patience", "monitor"}
    | {"class_weight", "costs", "folds", "fold_size", "recipes", "minutes", "calibrate"}
)


def unsupported_key(config: Config, supported: SupportedSettings) -> str | None:
    """The first key that the config changes from its default, to a value that isn't supported."""
    for key, field in Config.model_fields.items():
        value = getattr(config, key)
        is_changed = value != field.default
        if is_changed and not _is_supported(key, value, supported):
            return key
    return None


def _is_supported(key: str, value: object, supported: SupportedSettings) -> bool:
    if key not in supported:
        return key in KEYS_OUTSIDE_THE_STEP  # these need no implementation
    values = supported[key]
    if values is None:  # ANY_VALUE
        return True
    return value in values
