"""Whether a partial implementation, such as an engine or an exported script, can take a config.

Each lists the keys that it implements. So a new key needs no change to any of them: a config that
sets it goes to the Runner.
"""

from collections.abc import Collection, Mapping

from mlpcls.config.schema import Config

SupportedSettings = Mapping[str, Collection[object] | None]  # each key's values, or None for any

# What is decided before the first step or after the last, or that all trainers get ready-made.
KEYS_OUTSIDE_THE_STEP = frozenset(
    {"dataset", "preset", "name", "device", "engine", "threads", "seed", "module_keys"}
    | {"init", "init_std", "bias_init", "frequencies", "step_kind", "token_fdr", "scaling"}
    | {"lr", "schedule", "warmup", "epochs", "batch_size", "shuffle", "patience", "monitor"}
    | {"class_weight", "costs", "folds", "fold_size", "recipes", "minutes", "calibrate"}
)


def unsupported_key(config: Config, supported: SupportedSettings) -> str | None:
    """The first key whose value is neither its default nor one of those that are supported."""
    for key, field in Config.model_fields.items():
        value = getattr(config, key)
        if value == field.default:
            continue
        if key not in supported and key in KEYS_OUTSIDE_THE_STEP:
            continue
        values = supported.get(key, ())
        if values is not None and value not in values:
            return key
    return None
