"""`Encoder.encode` in ONNX's operators. It is built here, as PyTorch's exporter has no strings."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from onnx import TensorProto

from mlpcls.data.categories import MISSING, UNKNOWN, CategoricalFeature
from mlpcls.data.encoding import Encoder, NumericFeature, VectorFeature
from mlpcls.data.encoding.cycles import CYCLES
from mlpcls.data.encoding.numeric import HARD_LIMIT, SOFT_LIMIT
from mlpcls.data.reading.parsing import missing_values
from mlpcls.data.reading.spelling import MISSING_WORDS
from mlpcls.export.onnx_graph import Graph
from mlpcls.export.onnx_text import token_ids


def encoded_rows(graph: Graph, encoder: Encoder, inputs: Mapping[str, str], output: str) -> None:
    """Add the nodes that make the encoded rows. `inputs` names each column's input."""
    numbers = encoder.numbers
    columns = [_without_missing_codes(graph, number, inputs[number.name]) for number in numbers]

    # The blocks are in the order that `Encoder` documents.
    blocks = []
    if numbers:
        table = graph("Concat", *(graph("Unsqueeze", column, [1]) for column in columns), axis=1)
        is_present = graph("Less", graph("Abs", table), math.inf)
        blocks.append(_scaled(graph, numbers, table, is_present))
    for number, column in zip(numbers, columns, strict=True):
        for cycle in number.cycles:
            blocks.append(_cyclical_features(graph, number, cycle, column))
    for vector in encoder.vectors:
        blocks.append(_scaled_vectors(graph, vector, inputs[vector_input(vector)]))
    for category in encoder.categories:
        missing_codes = encoder.missing.get(category.name, [])
        blocks.append(_codes(graph, category, missing_codes, inputs[category.name]))
    with_indicator = [index for index, number in enumerate(numbers) if number.flags_gaps]
    if with_indicator:
        indicators = graph("Where", is_present, np.float32(UNKNOWN), np.float32(0))
        blocks.append(graph("Gather", indicators, with_indicator, axis=1))
    for text in encoder.texts:
        blocks.append(token_ids(graph, text, inputs[text.name]))
    graph("Concat", *blocks, axis=1, output=output)


def vector_input(vector: VectorFeature) -> str:
    """Name a vector's input. The graph has no text encoder, so its vectors come beside the text."""
    if vector.format.kind == "vector":
        return vector.name
    return f"{vector.name} (vector)"


def _without_missing_codes(graph: Graph, number: NumericFeature, column: str) -> str:
    """Put NaN in place of the user's codes for a missing value, such as -999."""
    for code in missing_values(number.format):
        column = graph("Where", graph("Equal", column, code), math.nan, column)
    return column


def _scaled(graph: Graph, numbers: list[NumericFeature], table: str, is_present: str) -> str:
    """Do what `NumericFeature.scale` does, on all columns at once. They have the same scaling."""
    values = graph("Where", is_present, table, [number.median for number in numbers])
    centered = graph("Sub", values, [number.center for number in numbers])
    scaled = graph("Div", centered, [number.spread for number in numbers])
    limits = np.array([number.limit for number in numbers])
    scaled = graph("Min", graph("Max", scaled, -limits), limits)
    if numbers[0].squeezes:
        relative_squares = graph("Div", graph("Mul", scaled, scaled), SOFT_LIMIT**2)
        scaled = graph("Div", scaled, graph("Sqrt", graph("Add", relative_squares, 1.0)))
    if numbers[0].knots:
        ranks = _ranks(graph, numbers, values)
        scaled = graph("Div", graph("Add", scaled, ranks), 2.0)
    return graph("Cast", scaled, to=TensorProto.FLOAT)


def _ranks(graph: Graph, numbers: list[NumericFeature], values: str) -> str:
    """Interpolate between the knots, by adding up how far each linear piece has risen."""
    knots = _padded([number.knots for number in numbers])  # [columns, knots]
    ranks = _padded([number.ranks for number in numbers])
    widths = np.where(np.diff(knots) > 0, np.diff(knots), 1)  # the padding's pieces are flat anyway

    past_knots = graph("Sub", graph("Unsqueeze", values, [2]), knots[:, :-1])
    fractions = graph("Div", past_knots, widths)  # [N, columns, pieces]
    fractions = graph("Min", graph("Max", fractions, 0.0), 1.0)
    rises = graph("Mul", fractions, np.diff(ranks))
    return graph("Add", graph("ReduceSum", rises, [2], keepdims=0), ranks[:, 0])


def _padded(lists: list[list[float]]) -> np.ndarray:
    """Make the lists equally long, and at least two, by repeating the last value of each."""
    length = max(2, *map(len, lists))
    return np.array([np.pad(values, (0, length - len(values)), mode="edge") for values in lists])


def _cyclical_features(graph: Graph, number: NumericFeature, cycle: str, column: str) -> str:
    """Do what `cyclical_features` does, for one cycle."""
    dates = graph("Add", graph("Unsqueeze", column, [1]), number.format.zone_hours / 24)
    days = dates if cycle == "day" else graph("Floor", dates)
    turns = graph("Div", days, CYCLES[cycle])
    phases = graph("Sub", turns, graph("Floor", turns))
    angles = graph("Cast", graph("Mul", phases, math.tau), to=TensorProto.FLOAT)
    features = graph("Concat", graph("Cos", angles), graph("Sin", angles), axis=1)
    is_present = graph("Less", graph("Abs", dates), math.inf)
    return graph("Where", is_present, features, np.float32(0))


def _scaled_vectors(graph: Graph, vector: VectorFeature, column: str) -> str:
    """Do what `VectorFeature.scale` does."""
    centered = graph("Sub", column, np.array(vector.center, np.float32))
    scaled = graph("Div", centered, np.float32(vector.spread))
    clipped = graph("Clip", scaled, np.float32(-HARD_LIMIT), np.float32(HARD_LIMIT))
    is_finite = graph("Less", graph("Abs", scaled), np.float32(np.inf))
    return graph("Where", is_finite, clipped, np.float32(0))


def _codes(
    graph: Graph, category: CategoricalFeature, missing_codes: list[str], column: str
) -> str:
    """Look each cell's code up. ONNX can't tidy a text, so the table lists its usual forms."""
    code_of = {}
    for cell in _usual_forms([*category.codes, *MISSING_WORDS]):
        code_of[cell] = category.code(cell)
    for cell in _usual_forms(missing_codes):
        code_of[cell] = category.code(MISSING)
    codes = graph("Cast", graph.look_up(column, code_of, UNKNOWN), to=TensorProto.FLOAT)
    return graph("Unsqueeze", codes, [1])


def _usual_forms(cells: Iterable[str]) -> list[str]:
    """Return the cells as they are, in the usual letter cases, and with a stray space."""
    forms = set()
    for cell in (*cells, "NaN", "NaT"):
        forms.update([cell, cell.lower(), cell.upper(), cell.title(), f"{cell} ", f" {cell}"])
    return sorted(forms)
