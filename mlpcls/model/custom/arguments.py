"""Which arguments a user's constructor gets: the sizes of the data, and keys of the config.

Each argument has a role, which is "inputs", "outputs", "layer_sizes" or a config key.
"""

import inspect
import math
import re
from collections.abc import Iterable
from typing import Any

from mlpcls.config.schema import NETWORK_KEYS, Config
from mlpcls.errors import InputError
from mlpcls.model.custom.loading import Builder, ReadyMade, builder_name

SIZE_PREFIX = r"(n|num|d|dim)?_?"
SIZE_SUFFIX = r"(_?(sizes?|dims?|features|units|channels|neurons|num|width))?"
NAMES_BY_ROLE = {
    "inputs": rf"{SIZE_PREFIX}(in|inputs?){SIZE_SUFFIX}|(n|num)_?features|feature_?(size|dim)",
    "outputs": rf"{SIZE_PREFIX}(out|outputs?|class|classes|labels){SIZE_SUFFIX}",
    "hidden_size": rf"{SIZE_PREFIX}(h|hid|hiddens?)\d*{SIZE_SUFFIX}_?\d*",
    "layer_sizes": r"(layers?_?)?(sizes|dims|widths)",
}
SIZES_IN_ORDER = ("inputs", "hidden_size", "outputs")


def ignored_keys(builder: Builder, keys: Iterable[str]) -> list[str]:
    """Those of `keys` that describe our network, and that the builder has no argument for."""
    return sorted(NETWORK_KEYS.intersection(keys) - config_keys(builder))


def config_keys(builder: Builder) -> set[str]:
    """The config keys that the builder has an argument for."""
    roles = set(_roles(builder).values())
    if "layer_sizes" in roles:
        roles.add("hidden_size")
    return roles.intersection(Config.model_fields)


def constructor_arguments(
    builder: Builder, config: Config, input_shape: tuple[int, ...], n_outputs: int
) -> dict[str, Any]:
    """The builder's arguments by name, for a model that gets rows of `input_shape`.

    A config key replaces an argument's default only if the user set that key.
    """
    settings = config.model_dump(mode="json")
    roles = _roles(builder)
    hidden_sizes = _hidden_sizes(roles, settings["hidden_size"])
    arguments: dict[str, Any] = {}
    for parameter in _named_parameters(builder):
        name = parameter.name
        role = roles.get(name)
        is_required = parameter.default is parameter.empty
        if role == "inputs":
            arguments[name] = _inputs_value(name, input_shape)
        elif role == "outputs":
            arguments[name] = n_outputs
        elif role == "layer_sizes" and (is_required or "hidden_size" in config.module_keys):
            arguments[name] = [math.prod(input_shape), *config.hidden_size, n_outputs]
        elif role in settings and (is_required or role in config.module_keys):
            arguments[name] = hidden_sizes.get(name, settings[role])
        elif is_required:
            raise InputError(
                f"mlpcls has no value for {builder_name(builder)}'s argument {name}. Give it a "
                "default, or name it like a config key, such as hidden_size or dropout."
            )
    return arguments


def takes_sizes_by_position(builder: Builder, arguments: dict[str, Any]) -> bool:
    """Whether the two sizes can't be passed by name, as to a builder of `*args`."""
    kinds = {parameter.kind for parameter in _parameters(builder)}
    if inspect.Parameter.POSITIONAL_ONLY in kinds:
        return True
    return not arguments and inspect.Parameter.VAR_POSITIONAL in kinds


def leading_inputs_argument(builder: Builder) -> str | None:
    """The name of the builder's first argument, if that takes the inputs and may go by position."""
    parameters = _parameters(builder)
    if not parameters or parameters[0].kind != inspect.Parameter.POSITIONAL_OR_KEYWORD:
        return None
    name = parameters[0].name
    if _roles(builder).get(name) == "inputs":
        return name
    return None


def _roles(builder: Builder) -> dict[str, str]:
    """The role of each argument that has one: by its name, or else by its position.

    An argument with a default never gets a role by its position.
    """
    roles = {}
    unknown = []
    for parameter in _named_parameters(builder):
        role = _role_by_name(parameter.name)
        if role is not None:
            roles[parameter.name] = role
        elif parameter.default is parameter.empty:
            unknown.append(parameter.name)

    open_roles = [role for role in SIZES_IN_ORDER if role not in roles.values()]
    if len(unknown) < len(open_roles) and "hidden_size" in open_roles:
        open_roles.remove("hidden_size")
    return roles | dict(zip(unknown, open_roles, strict=False))


def _role_by_name(name: str) -> str | None:
    if name in Config.model_fields:
        return name
    for role, pattern in NAMES_BY_ROLE.items():
        if re.fullmatch(pattern, name, re.IGNORECASE):
            return role
    return None


def _inputs_value(name: str, input_shape: tuple[int, ...]) -> int:
    """The number of values in a row, or an image's channels for an argument like `in_channels`."""
    if "channels" in name:
        return input_shape[0]
    return math.prod(input_shape)


def _hidden_sizes(roles: dict[str, str], widths: list[int]) -> dict[str, Any]:
    """The value of each argument for hidden units: a number where it can be, and else the list."""
    names = [name for name, role in roles.items() if role == "hidden_size"]
    if len(widths) == 1:
        return dict.fromkeys(names, widths[0])
    if len(widths) == len(names):  # as in Net(d_in, h1, h2, d_out)
        return dict(zip(names, widths, strict=True))
    return dict.fromkeys(names, widths)


def _parameters(builder: Builder) -> list[inspect.Parameter]:
    if isinstance(builder, ReadyMade):
        return []
    return list(inspect.signature(builder).parameters.values())


def _named_parameters(builder: Builder) -> list[inspect.Parameter]:
    """The builder's parameters, without `*args` and `**kwargs`."""
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return [parameter for parameter in _parameters(builder) if parameter.kind not in variadic]
