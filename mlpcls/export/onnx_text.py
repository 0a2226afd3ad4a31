"""`TextFeature.encode` in ONNX's operators.

ONNX can't join characters into n-grams. So each character becomes a digit, and each n-gram a
number of up to four digits, which is looked up.
"""

import re
from typing import Any

import numpy as np
from onnx import TensorProto

from mlpcls.data.reading.spelling import MISSING_WORDS
from mlpcls.data.text import MAX_CHARACTERS, MAX_NGRAM, PADDING, TextFeature
from mlpcls.export.onnx_graph import RUNTIME_DOMAIN, Graph

BASE = 2**15  # four such digits fit into an int64
OTHER_DIGIT = 0  # of a character that no token has
SPACE_DIGIT = 1

# The regular expressions are RE2's.
NOT_SPACE = r"[^\s\v\x{85}\p{Z}]"  # its \s is ASCII only
MAX_REPETITIONS = 1_000


def token_ids(graph: Graph, text: TextFeature, cells: str) -> str:
    """Turn `[N]` strings into their sequences of token ids, `[N, run_length]`."""
    stripped = _first_match(graph, cells, f"(?s){NOT_SPACE}(.*{NOT_SPACE})?")
    digit_of = _digits_by_character(text)
    keys = _ngram_keys(graph, _digits(graph, stripped, digit_of))
    id_of_key = {_key(token, digit_of): token_id for token, token_id in text.ids.items()}
    ids = graph.look_up(keys, id_of_key, PADDING)

    sequences = _largest_distinct(graph, ids, text.run_length)
    sequences = graph("Where", _is_missing(graph, stripped), PADDING, sequences)
    return graph("Cast", sequences, to=TensorProto.FLOAT)


def _digits_by_character(text: TextFeature) -> dict[str, int]:
    """Number the vocabulary's characters. Their capitals and all separators are included."""
    letters = sorted(set("".join(text.tokens)) - {" "})
    digit_of = {letter: digit for digit, letter in enumerate([" ", *letters], start=SPACE_DIGIT)}
    digit_of[""] = SPACE_DIGIT  # which pads the shorter cells
    translated = {chr(code): digit_of[letter] for code, letter in text.translation.items()}
    return digit_of | translated


def _key(token: str, digit_of: dict[str, int]) -> int:
    """Return the number whose digits are a token's characters, the lowest first."""
    return sum(digit_of[letter] * BASE**position for position, letter in enumerate(token))


def _digits(graph: Graph, cells: str, digit_of: dict[str, int]) -> str:
    """Turn `[N]` strings into `[N, characters]` digits, with spaces before and after."""
    # Cells are cut before they are split, or one very long one would make every row as long.
    up_to_the_limit = f".{{0,{MAX_REPETITIONS}}}" * (MAX_CHARACTERS // MAX_REPETITIONS)
    beginnings = _first_match(graph, cells, f"(?s)^{up_to_the_limit}")
    characters = _tokenize(graph, beginnings, separators=[""])
    digits = graph.look_up(characters, digit_of, OTHER_DIGIT)
    return graph("Pad", digits, [0, 1, 0, MAX_NGRAM], SPACE_DIGIT)


def _ngram_keys(graph: Graph, digits: str) -> str:
    """Return the keys of each row's n-grams: those of one character, then of two, and so on."""
    keys_by_length: list[str] = []
    for position in range(MAX_NGRAM):
        shifted = graph("Slice", digits, [position], [position - MAX_NGRAM], [1])
        keys = graph("Mul", shifted, BASE**position)
        if keys_by_length:
            keys = graph("Add", keys_by_length[-1], keys)
        keys_by_length.append(keys)
    return graph("Concat", *keys_by_length, axis=1)


def _largest_distinct(graph: Graph, ids: str, n: int) -> str:
    """Return each row's `n` largest distinct ids, which are its rarest tokens, and then padding."""
    ordered = _largest(graph, ids, graph("Shape", ids, start=1))
    all_but_last = graph("Slice", ordered, [0], [-1], [1])
    previous = graph("Pad", all_but_last, [0, 1, 0, 0], PADDING)
    distinct = graph("Where", graph("Equal", ordered, previous), PADDING, ordered)
    long_enough = graph("Pad", distinct, [0, 0, 0, n], PADDING)
    return _largest(graph, long_enough, [n])


def _largest(graph: Graph, values: str, n: Any) -> str:
    """Return each row's `n` largest values, from the largest down."""
    largest = graph("TopK", values, n, axis=1)
    graph.nodes[-1].output.append(f"{largest}/indices")  # not used, but the operator needs it
    return largest


def _is_missing(graph: Graph, cells: str) -> str:
    """Return `[N, 1]`: whether each stripped cell is a word such as NA."""
    any_word = "|".join(re.escape(word) for word in sorted(MISSING_WORDS - {""}))
    matches = _first_match(graph, cells, f"(?i)^({any_word})$")
    n_matches = graph.look_up(graph("Unsqueeze", matches, [1]), {"": 0}, default=1)
    return graph("Equal", n_matches, 1)


def _first_match(graph: Graph, cells: str, pattern: str) -> str:
    """Return `[N]` strings, which are empty where nothing matches."""
    return graph("Gather", _tokenize(graph, cells, tokenexp=pattern), 0, axis=1)


def _tokenize(graph: Graph, cells: str, **rule: Any) -> str:
    """Split `[N]` strings into `[N, tokens]`, by ONNX Runtime's own operator."""
    # It drops an axis along which all is empty. So a first row is added, which every pattern here
    # matches, and taken off again.
    with_extra_row = graph("Concat", np.array(["null"], object), cells, axis=0)
    options: dict[str, Any] = {"mark": 0, "mincharnum": 1, "pad_value": "", **rule}
    tokens = graph("Tokenizer", with_extra_row, domain=RUNTIME_DOMAIN, **options)
    return graph("Slice", tokens, [1], [np.iinfo(np.int64).max], [0])
