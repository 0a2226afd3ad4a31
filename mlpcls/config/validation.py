"""Checks settings against the schema, and explains every bad key in one message."""

import difflib
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import ValidationError

from mlpcls.config.schema import Config, DataSpec, Settings
from mlpcls.errors import InputError
from mlpcls.messages import brackets_hint, shorten, suggest

Schema = TypeVar("Schema", bound=Settings)
Fault = Mapping[str, Any]  # one of the errors that pydantic lists

# Among a hundred names, some always share half their letters with a word, as `centers` does with
# `nesterov`. One wrong letter in five leaves this share.
MIN_KEY_SIMILARITY = 0.8

PER_CLASS_RULE = "balanced, or a positive number for each label that you name, as in {yes: 5}"
# For the keys where pydantic's own words would be a regular expression or a tuple's length.
RULE_BY_KEY = {
    "dataset.split": "three counts or fractions, as in [0.7, 0.1, 0.2]",
    "dataset.separator": "one character, tab or space",
    "costs": PER_CLASS_RULE,
    "class_weight": PER_CLASS_RULE,
    "device": "auto, cpu, cuda or cuda:N",
}
# What textbooks, scikit-learn, Keras and PyTorch call our keys.
SYNONYMS_BY_KEY = {
    "lr": ("learning_rate", "learning_rate_init", "eta", "step_size"),
    "epochs": ("n_epochs", "num_epochs", "max_epochs", "max_iter", "iterations"),
    "hidden_size": (
        "layers",
        "hidden_layer_sizes",
        "hidden_layers",
        "hidden_dim",
        "hidden_units",
        "units",
        "width",
    ),
    "weight_decay": ("l2", "alpha", "lambda", "wd", "regularization", "l2_penalty"),
    "optimizer": ("solver",),
    "norm": ("batch_norm", "batchnorm", "batch_normalization", "layer_norm", "layernorm"),
    "clip": ("clip_grad_norm", "max_norm", "max_grad_norm", "clipnorm", "gradient_clip_val"),
    "nesterov": ("nesterovs_momentum",),
    "momentum": ("beta1", "beta_1"),
    "patience": ("early_stopping", "n_iter_no_change"),
    "seed": ("random_state",),
    "threads": ("n_jobs", "num_threads"),
    "loss": ("criterion",),
    "schedule": ("scheduler", "lr_scheduler"),
    "folds": ("cv", "k_fold", "n_splits"),
    "dataset.split": ("test_size", "validation_split", "validation_fraction"),
}
# Layers that people look for among the keys, and that the built-in network lacks.
UNSUPPORTED_LAYERS = (
    "residual",
    "conv",
)


def validate(schema: type[Schema], settings: Mapping[str, Any], origin: str) -> Schema:
    """Return the settings as an instance of `schema`, or raise an InputError for all bad keys."""
    try:
        return schema.model_validate(settings)
    except ValidationError as error:
        lines = [f"{origin}:"]
        # pydantic reports a fault for each type that a key may have. They share a line here.
        for key, faults in itertools.groupby(error.errors(), _key_of):
            lines.append(_explain_key(key, list(faults), schema))
        raise InputError("\n  ".join(lines)) from None


def _key_of(fault: Fault) -> str:
    """Return the config key that a fault is about, such as "lr" or "dataset.noise"."""
    location = [str(name) for name in fault["loc"]]
    depth = 2 if location[:1] == ["dataset"] else 1
    return ".".join(location[:depth])


def _explain_key(key: str, faults: Sequence[Fault], schema: type[Settings]) -> str:
    """Return one line that says what is wrong with a key, and how to mend it."""
    fault_type = faults[0]["type"]
    if fault_type == "extra_forbidden":
        return f"{shorten(key)}: no such key.{_unknown_key_hint(key, schema)}"
    if key in RULE_BY_KEY:
        return f"{key}: should be {RULE_BY_KEY[key]}."
    if key == "dataset" and fault_type == "missing":
        return (
            "dataset: missing. Name a built-in, as in `dataset: moons`, "
            "or give `dataset: {path: …, target: …}`."
        )
    if key == "dataset" and fault_type == "value_error":  # our own check, in our own words
        return f"{key}: {faults[0]['msg'].removeprefix('Value error, ')}."

    value = faults[0]["input"]
    rule = _join_rules(faults)
    valid_words = re.findall(r"'(\w+)'", rule)
    hint = suggest(str(value), valid_words) or brackets_hint(value)
    return f"{key}: {rule}, not {shorten(repr(value))}.{hint}"


def _join_rules(faults: Sequence[Fault]) -> str:
    """Merge pydantic's messages into one phrase, such as "should be a valid integer or 'full'"."""
    rules = [re.sub(r"^(Input|String) |, unable.*", "", fault["msg"]) for fault in faults]
    distinct_rules = dict.fromkeys(rules)
    return " or ".join(distinct_rules).replace(" or should be", " or")


def _unknown_key_hint(key: str, schema: type[Settings]) -> str:
    """Return a sentence that points from an unknown key to what was probably meant, or ""."""
    name = key.rpartition(".")[2]
    if schema is not Config:
        return suggest(name, schema.model_fields)
    if name.lower() in UNSUPPORTED_LAYERS:
        return " Such layers go in a module of your own: see `mlpcls init net`, and --model."
    key_by_name = _keys_by_name(prefers_dataset=key.startswith("dataset."))
    closest = difflib.get_close_matches(name.lower(), key_by_name, n=1, cutoff=MIN_KEY_SIMILARITY)
    if not closest:
        return ""
    return f" Did you mean {key_by_name[closest[0]]!r}?"


def _keys_by_name(prefers_dataset: bool) -> dict[str, str]:
    """Map each name that people use for a config key to that key, as `noise` to `dataset.noise`.

    A name such as `seed` is a key at both levels, and `prefers_dataset` chooses between them.
    """
    dataset_keys = {name: f"dataset.{name}" for name in DataSpec.model_fields}
    other_keys = {name: name for name in Config.model_fields}
    for key, synonyms in SYNONYMS_BY_KEY.items():
        other_keys |= dict.fromkeys(synonyms, key)
    if prefers_dataset:
        return other_keys | dataset_keys
    return dataset_keys | other_keys
