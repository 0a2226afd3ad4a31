"""`Encoder.encode` in ONNX's operators. PyTorch's exporter knows no strings, so this part is built by hand."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from mlpcls.data import text
from mlpcls.data.categories import UNKNOWN, CategoricalFeature
from mlpcls.data.encoding import Encoder, NumericFeature, VectorFeature
from mlpcls.data.encoding.cycles import CYCLES
from mlpcls.data.encoding.numeric import HARD_LIMIT, SOFT_LIMIT
from mlpcls.data.reading.parsing import missing_values
from mlpcls.data.reading.spelling import MISSING_WORDS

INNER = "mlpcls/"  # keeps the graph's own names apart from the columns'
ML_DOMAIN, RUNTIME_DOMAIN = "ai.onnx.ml", "com.microsoft"
FOREIGN, SPACE = 0, 1  # the digits of a character that no token has, and of a separator
BASE = 2**15  # a token's key is a number whose digits are its characters
NOT_SPACE = r"[^\s\v\x{85}\p{Z}]"  # RE2's \s is ASCII only


class Graph:
    """Collects ONNX nodes as they are called for."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.counter = itertools.count()

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Add a node and return its output's name. Inputs that aren't names become constants."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = output or f"{INNER}{next(self.counter)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: Any) -> str:
        self.constants.append(
            numpy_helper.from_array(np.asarray(value), f"{INNER}{next(self.counter)}")
        )
        return str(self.constants[-1].name)


def encoded_rows(graph: Graph, encoder: Encoder, input_names: dict[str, str], output: str) -> None:
    input_names = dict(input_names)
    for number in encoder.numbers:  # NaN in place of the user's codes for a missing value
        for code in missing_values(number.format):
            values = input_names[number.name]
            input_names[number.name] = graph(
                "Where", graph("Equal", values, code), math.nan, values
            )
    scaled, flags = _numbers(graph, encoder.numbers, input_names)
    calendars = [
        pair
        for number in encoder.numbers
        for pair in _cyclical(graph, number, input_names[number.name])
    ]
    codes = [
        _category(graph, each, encoder.missing, input_names[each.name])
        for each in encoder.categories
    ]
    runs = [_token_ids(graph, words, input_names[words.name]) for words in encoder.texts]
    vectors = [
        _vector(graph, vector, input_names[vector_input(vector)]) for vector in encoder.vectors
    ]
    graph("Concat", *scaled, *calendars, *vectors, *codes, *flags, *runs, axis=1, output=output)


def _numbers(
    graph: Graph, numbers: list[NumericFeature], input_names: dict[str, str]
) -> tuple[list[str], list[str]]:
    """`NumericFeature.scale` on all columns at once: the scaled numbers, and the missing-value indicators."""
    if not numbers:
        return [], []
    raw = graph(
        "Concat", *(graph("Unsqueeze", input_names[number.name], [1]) for number in numbers), axis=1
    )
    is_known = graph("Less", graph("Abs", raw), math.inf)
    values = graph("Where", is_known, raw, [number.median for number in numbers])
    z = graph("Sub", values, [number.center for number in numbers])
    z = graph("Div", z, [number.spread for number in numbers])
    limits = np.array([number.limit for number in numbers])
    z = graph("Min", graph("Max", z, -limits), limits)
    if numbers[0].squeezes:
        z = graph(
            "Div",
            z,
            graph("Sqrt", graph("Add", graph("Div", graph("Mul", z, z), SOFT_LIMIT**2), 1.0)),
        )
    if numbers[0].knots:
        z = graph("Div", graph("Add", z, _ranks(graph, numbers, values)), 2.0)
    scaled = graph("Cast", z, to=TensorProto.FLOAT)

    flagged = [j for j, number in enumerate(numbers) if number.flags_gaps]
    if not flagged:
        return [scaled], []
    flags = graph("Where", is_known, np.float32(UNKNOWN), np.float32(0))
    return [scaled], [graph("Gather", flags, flagged, axis=1)]


def _ranks(graph: Graph, numbers: list[NumericFeature], values: str) -> str:
    """A rank is a piecewise-linear function. Columns with fewer knots get flat pieces."""
    most = max(2, *(len(number.knots) for number in numbers))
    knots = np.array(
        [np.pad(each.knots, (0, most - len(each.knots)), mode="edge") for each in numbers]
    )
    ranks = np.array(
        [np.pad(each.ranks, (0, most - len(each.ranks)), mode="edge") for each in numbers]
    )
    past_knots = graph("Sub", graph("Unsqueeze", values, [2]), knots[:, :-1])
    along = graph("Div", past_knots, np.where(np.diff(knots) > 0, np.diff(knots), 1))
    rises = graph("Mul", graph("Min", graph("Max", along, 0.0), 1.0), np.diff(ranks))
    return graph("Add", graph("ReduceSum", rises, [2], keepdims=0), ranks[:, 0])


def _cyclical(graph: Graph, number: NumericFeature, input_name: str) -> Iterator[str]:
    """`cyclical_features`, a cycle at a time."""
    for cycle in number.cycles:
        dates = graph("Add", graph("Unsqueeze", input_name, [1]), number.format.zone_hours / 24)
        turns = graph("Div", dates if cycle == "day" else graph("Floor", dates), CYCLES[cycle])
        angles = graph("Mul", graph("Sub", turns, graph("Floor", turns)), math.tau)
        angles = graph("Cast", angles, to=TensorProto.FLOAT)
        pair = graph("Concat", graph("Cos", angles), graph("Sin", angles), axis=1)
        yield graph("Where", graph("Less", graph("Abs", dates), math.inf), pair, np.float32(0))


def vector_input(vector: VectorFeature) -> str:
    """The text encoder is no part of the graph, so its vectors come in beside the text."""
    return vector.name if vector.format.kind == "vector" else f"{vector.name} (vector)"


def _vector(graph: Graph, vector: VectorFeature, input_name: str) -> str:
    """`VectorFeature.scale`."""
    scaled = graph(
        "Div",
        graph("Sub", input_name, np.array(vector.center, np.float32)),
        np.float32(vector.spread),
    )
    clipped = graph("Clip", scaled, np.float32(-HARD_LIMIT), np.float32(HARD_LIMIT))
    return graph(
        "Where", graph("Less", graph("Abs", scaled), np.float32(np.inf)), clipped, np.float32(0)
    )


def _category(
    graph: Graph, category: CategoricalFeature, missing: Mapping[str, list[str]], input_name: str
) -> str:
    """A lookup can't normalise text, so it lists the usual forms of training's spellings and of missing values."""
    by_cell = {
        cell: category.code(cell) for cell in _usual_forms([*category.codes, *MISSING_WORDS])
    }
    by_cell |= dict.fromkeys(_usual_forms(missing.get(category.name, [])), category.code(""))
    codes = _look_up(graph, input_name, by_cell, UNKNOWN)
    return graph("Unsqueeze", graph("Cast", codes, to=TensorProto.FLOAT), [1])


def _token_ids(graph: Graph, words: text.TextFeature, input_name: str) -> str:
    """`TextFeature.encode`."""
    letters = sorted(set("".join(words.tokens)) - {" "})
    digit_of = {letter: digit for digit, letter in enumerate([" ", *letters], start=SPACE)} | {
        "": SPACE
    }
    digit_of |= {
        chr(code_point): digit_of[letter] for code_point, letter in words.translation.items()
    }
    stripped = _first_match(graph, input_name, f"(?s){NOT_SPACE}(.*{NOT_SPACE})?")
    # Cells are cut before they are split, or one very long one would make every row as long. RE2 counts to 1,000.
    start = _first_match(graph, stripped, "(?s)^" + ".{0,1000}" * (text.MAX_CHARACTERS // 1000))
    digits = _look_up(graph, _tokenize(graph, start, separators=[""]), digit_of, FOREIGN)
    digits = graph("Pad", digits, [0, 1, 0, text.MAX_NGRAM], SPACE)
    keys: list[
        str
    ] = []  # of the n-grams of one character that start at each position, then of two, and so on
    for place in range(text.MAX_NGRAM):
        later = graph("Slice", digits, [place], [place - text.MAX_NGRAM], [1])
        term = graph("Mul", later, BASE**place)
        keys.append(graph("Add", keys[-1], term) if keys else term)
    token_keys = (
        sum(digit_of[letter] * BASE**place for place, letter in enumerate(token))
        for token in words.ids
    )
    ids_by_key = dict(zip(token_keys, words.ids.values(), strict=True))
    ids = _look_up(graph, graph("Concat", *keys, axis=1), ids_by_key, text.PADDING)

    ids = _largest(graph, ids, graph("Shape", ids, start=1))  # all of them, in order
    before = graph("Pad", graph("Slice", ids, [0], [-1], [1]), [0, 1, 0, 0], text.PADDING)
    distinct = graph("Where", graph("Equal", ids, before), text.PADDING, ids)
    run = _largest(
        graph, graph("Pad", distinct, [0, 0, 0, words.run_length], text.PADDING), [words.run_length]
    )

    missing_word = _first_match(
        graph, stripped, f"(?i)^({'|'.join(map(re.escape, sorted(MISSING_WORDS - {''})))})$"
    )
    is_missing = _look_up(graph, graph("Unsqueeze", missing_word, [1]), {"": 0}, 1)
    run = graph("Where", graph("Equal", is_missing, 1), text.PADDING, run)
    return graph("Cast", run, to=TensorProto.FLOAT)


def _first_match(graph: Graph, cells: str, pattern: str) -> str:
    """`[N]`, with an empty string where nothing matches."""
    return graph("Gather", _tokenize(graph, cells, tokenexp=pattern), 0, axis=1)


def _tokenize(graph: Graph, cells: str, **how: Any) -> str:
    """Only ONNX Runtime has this operator. It leaves out an axis along which all is empty, so we add a row."""
    cells = graph(
        "Concat", np.array(["null"], object), cells, axis=0
    )  # which every pattern here matches
    tokens = graph(
        "Tokenizer", cells, domain=RUNTIME_DOMAIN, mark=0, mincharnum=1, pad_value="", **how
    )
    return graph("Slice", tokens, [1], [np.iinfo(np.int64).max], [0])


def _largest(graph: Graph, values: str, n: Any) -> str:
    """Each row's `n` largest values, from the largest down."""
    largest = graph("TopK", values, n, axis=1)
    graph.nodes[-1].output.append(f"{largest}/places")
    return largest


def _look_up(graph: Graph, keys: str, table: Mapping[Any, int], default: int) -> str:
    kind = "keys_strings" if isinstance(next(iter(table)), str) else "keys_int64s"
    entries: dict[str, Any] = {kind: list(table), "values_int64s": list(table.values())}
    return graph("LabelEncoder", keys, domain=ML_DOMAIN, default_int64=default, **entries)


def _usual_forms(cells: Iterable[str]) -> list[str]:
    forms = (str, str.lower, str.upper, str.title, "{} ".format, " {}".format)
    return sorted({form(cell) for cell in (*cells, "NaN", "NaT") for form in forms})
