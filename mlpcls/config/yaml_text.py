"""Config values to and from YAML text, in files and after `--set`."""

import json
from collections.abc import Collection
from typing import Any

import yaml

from mlpcls import limits
from mlpcls.config.schema import Config
from mlpcls.errors import InputError


def parse_yaml(text: str | bytes, origin: str) -> Any:
    """Parse YAML into lists, dicts, strings and None. `origin` names the text in errors.

    Scalars stay strings: only a key's type can tell whether `no`, `010` or `1e-2` is text.
    """
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except RecursionError:
        raise InputError(f"{origin}: nesting is past the limit of {limits.CONFIG_DEPTH}.") from None
    except yaml.reader.ReaderError:
        raise InputError(f"{origin}: this is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        raise InputError(_syntax_message(error, origin)) from None
    if root is None:
        return None
    return _NodeConverter(origin).convert(root, depth=0)


def _syntax_message(error: yaml.MarkedYAMLError, origin: str) -> str:
    """Return the message for a syntax error, with its line number where that is known."""
    location = origin
    if error.problem_mark:
        location += f", line {error.problem_mark.line + 1}"
    message = f"{location}: not valid YAML: {error.problem}."
    if repr("\t") in str(error.problem):
        message += " Indent with spaces, not tabs."
    return message


class _NodeConverter:
    """Turns YAML nodes into Python values, within limits that stop aliases from blowing up."""

    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.n_values = 0

    def convert(self, node: yaml.Node, depth: int) -> Any:
        """Return a node as a list, a dict, a string or None."""
        limits.require_at_most(depth, limits.CONFIG_DEPTH, f"{self.origin}: depth of nesting")
        limits.require_at_most(
            self.n_values, limits.CONFIG_VALUES, f"{self.origin}: values in a config"
        )
        self.n_values += 1
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._convert_mapping(node, depth)
        if node.tag.endswith(":null"):
            return None
        return node.value

    def _convert_mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        """Return a mapping as a dict. A repeated key, which PyYAML would accept, is an error."""
        mapping = {}
        for key, value in node.value:
            location = f"{self.origin}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{location}: a key must be a name.")
            if key.value in mapping:
                raise InputError(f"{location}: the key {key.value!r} is repeated.")
            mapping[key.value] = self.convert(value, depth + 1)
        return mapping


def to_yaml(config: Config, left_out: Collection[str] = ()) -> str:
    """Return a config as the text of a YAML file, with its keys in the schema's order."""
    settings = {key: value for key, value in config.to_dict().items() if key not in left_out}
    return yaml.safe_dump(
        settings, sort_keys=False, allow_unicode=True, default_flow_style=None, width=100
    )


def as_typed(value: Any) -> str:
    """Return a config value as a person would type it, such as `[32, 32]`, `true` or `null`."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.12g}"
    if isinstance(value, list | tuple):
        items = ", ".join(as_typed(item) for item in value)
        return f"[{items}]"
    if isinstance(value, dict):
        pairs = ", ".join(f"{key}: {as_typed(item)}" for key, item in value.items())
        return f"{{{pairs}}}"
    return str(value)


def as_setting(value: Any) -> str:
    """Return a config value as the text that follows `--set key=`."""
    if isinstance(value, dict | list) and any(isinstance(item, str) for item in value):
        # Names of columns and classes may hold any character, so they need quotes.
        return json.dumps(value, ensure_ascii=False)
    return as_typed(value).replace(", ", ",")
