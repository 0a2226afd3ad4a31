"""A small helper to write an ONNX graph as one writes a calculation."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

PREFIX = "mlpcls/"  # keeps the graph's own names apart from the columns'
ML_DOMAIN = "ai.onnx.ml"
RUNTIME_DOMAIN = "com.microsoft"  # operators that only ONNX Runtime has


class Graph:
    """Collects ONNX nodes. `graph("Add", x, 1.0)` adds one, and returns its output's name."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._counter = itertools.count()

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Add a node. A string among the inputs names a value, and anything else is a constant."""
        input_names = [self._name_of(value) for value in inputs]
        output = output or self._new_name()
        self.nodes.append(helper.make_node(operator, input_names, [output], **attributes))
        return output

    def look_up(self, keys: str, table: Mapping[Any, int], default: int) -> str:
        """Map strings or integers to integers."""
        attributes: dict[str, Any] = {"values_int64s": list(table.values())}
        if isinstance(next(iter(table)), str):
            attributes["keys_strings"] = list(table)
        else:
            attributes["keys_int64s"] = list(table)
        return self("LabelEncoder", keys, domain=ML_DOMAIN, default_int64=default, **attributes)

    def _name_of(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        name = self._new_name()
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _new_name(self) -> str:
        return f"{PREFIX}{next(self._counter)}"
