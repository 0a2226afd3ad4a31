"""Which arguments a user's constructor gets: the sizes of the data, and keys of the config."""

import inspect
import re
from collections.abc import Iterable
from typing import Any

from mlpcls.config.schema import NETWORK_KEYS, Config
from mlpcls.errors import InputError
from mlpcls.model.custom.loading import Builder, builder_name

OUTPUTS_NAME = re.compile(
    r"(?i)(n|num|d|dim)?_?(out|outputs?|class|classes|labels)"
    r"(_?(size|dim|features|units|channels|neurons|num))?"
)


def ignored_keys(builder: Builder, keys: Iterable[str]) -> list[str]:
    """Those of `keys` that describe our network, and that the builder has no argument for."""
    argument_names = inspect.signature(builder).parameters.keys()
    return sorted(NETWORK_KEYS.intersection(keys) - argument_names)


def constructor_arguments(builder: Builder, config: Config, n_outputs: int) -> dict[str, Any]:
    """The keyword arguments that follow the number of inputs.

    A config key replaces an argument's default only if the user set that key.
    """
    parameters = _parameters_after_the_first(builder)
    outputs_name = _outputs_argument(parameters)
    arguments = {}
    for parameter in parameters:
        name = parameter.name
        is_required = parameter.default is parameter.empty
        if name == outputs_name:
            arguments[name] = n_outputs
        elif name in Config.model_fields and (is_required or name in config.module_keys):
            arguments[name] = _config_value(config, name)
        elif is_required:
            raise InputError(
                f"mlpcls has no value for {builder_name(builder)}'s argument {name}. Give it a "
                "default, or name it like a config key, such as hidden_size or dropout."
            )
    return arguments


def takes_sizes_by_position(builder: Builder, arguments: dict[str, Any]) -> bool:
    """Whether the number of outputs can't be passed by name, as to a builder of `*args`."""
    kinds = {parameter.kind for parameter in inspect.signature(builder).parameters.values()}
    if inspect.Parameter.POSITIONAL_ONLY in kinds:
        return True
    return not arguments and inspect.Parameter.VAR_POSITIONAL in kinds


def _parameters_after_the_first(builder: Builder) -> list[inspect.Parameter]:
    """The builder's named parameters, without the first, which takes the number of inputs."""
    parameters = inspect.signature(builder).parameters.values()
    named = [parameter for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD]
    if not named or named[0].kind == inspect.Parameter.KEYWORD_ONLY:
        raise InputError(
            f"{builder_name(builder)} must take two arguments: the number of inputs, and the "
            "number of outputs."
        )
    return [parameter for parameter in named[1:] if parameter.kind != parameter.VAR_POSITIONAL]


def _outputs_argument(parameters: list[inspect.Parameter]) -> str | None:
    """The argument for the number of outputs: one that is named so, or else the first given."""
    for parameter in parameters:
        if OUTPUTS_NAME.fullmatch(parameter.name):
            return parameter.name
    if not parameters:
        return None
    name = parameters[0].name
    if name in Config.model_fields or "hid" in name:
        return None
    return name


def _config_value(config: Config, key: str) -> Any:
    """The key's value as YAML has it. A single hidden width comes as a number."""
    value = config.model_dump(mode="json")[key]
    if key == "hidden_size" and len(value) == 1:
        return value[0]
    return value
