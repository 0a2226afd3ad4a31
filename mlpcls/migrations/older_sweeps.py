"""How to plan a sweep that an earlier release left unfinished, so that its trials compare.

A sweep stores its request and a fingerprint of its split and encoded rows, but not the splits. So
they are made again, and the fingerprint tells whether they are the same.
"""

from collections.abc import Mapping
from typing import Any

from mlpcls.config.schema import Config

LAST_OLDER_FORMAT = 3
# Any of these once described a network, and so took the place of the portfolio.
FORMER_RECIPE_KEYS = frozenset({"epochs", "batch_size", "schedule", "warmup"})
# What `dataset.repeats: auto` may have come to. The search for dependent rows has changed since,
# so where it now finds others, the old one mostly found either none or exact copies.
OUTCOMES_OF_AUTO = ("auto", "apart", "together")


def is_older(record: Mapping[str, Any]) -> bool:
    """Return whether an earlier release wrote this `sweep.json`."""
    return bool(record["format_version"] <= LAST_OLDER_FORMAT)


def reader_version(record: Mapping[str, Any]) -> int:
    """Return the version of the reader that read the sweep's table."""
    # The releases that didn't store it had the same number for their reader as for their format.
    return int(record.get("reader_version", record["format_version"]))


def portfolio_version(record: Mapping[str, Any]) -> int:
    """Return the version of the default recipes and folds that the finished trials had."""
    return int(record.get("portfolio_version", 1))


def possible_variants(record: Mapping[str, Any], variants: list[Config]) -> list[list[Config]]:
    """Return each list of configs that may stand for the sweep's variants, the likeliest first."""
    if not is_older(record):
        return [variants]
    variants = [_with_its_one_network(config) for config in variants]
    possible = []
    for repeats in OUTCOMES_OF_AUTO:
        candidates = [_with_repeats(config, repeats) for config in variants]
        if candidates not in possible:
            possible.append(candidates)
    return possible


def _with_its_one_network(config: Config) -> Config:
    """Return a config that describes a network today, if this one did then."""
    keys = config.model_fields_set
    if config.preset == "tabular" and keys & FORMER_RECIPE_KEYS and "optimizer" not in keys:
        return config.model_copy(update={"optimizer": "adamw"})  # a described network's default
    return config


def _with_repeats(config: Config, repeats: str) -> Config:
    """Return the config with this value in place of a table's `dataset.repeats: auto`."""
    spec = config.dataset
    if spec.path is None or spec.repeats != "auto":
        return config
    return config.model_copy(update={"dataset": spec.model_copy(update={"repeats": repeats})})
