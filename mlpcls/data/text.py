"""Text as tokens: the character n-grams within its words, which work for any language.

`export/onnx_encoder.py` repeats `TextFeature.encode` in ONNX's operators.
"""

import collections
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mlpcls.data.identifiers import IDENTIFIER_NAME, UNSPACED
from mlpcls.data.reading import spelling
from mlpcls.data.reading.columns import Text

PADDING = -1
MAX_NGRAM = 4  # characters, the spaces around a word included
MAX_CHARACTERS = 2_000  # that are read of a cell
MAX_VOCABULARY = 16_000  # the most frequent ones make a column's vocabulary
MAX_SAMPLED_CHARACTERS = 2_000_000  # that the vocabulary is counted on
MAX_TOKEN_IDS = 2**26  # in one column over all training rows, which keeps them to 256 MB
MIN_LENGTH_LIMIT, MAX_LENGTH_LIMIT = 32, 1_024
CHUNK_CHARACTERS = 2**17  # encoded at a time
ID_BITS = MAX_VOCABULARY.bit_length()  # which leaves an int32 room for a cell's index in its chunk

ITEM_SEPARATORS = ",;|、，；"
SEPARATORS = ITEM_SEPARATORS + " \t\r\n\xa0\u3000"  # each reads as a space
FOREIGN, SPACE = 0, 1  # the digits of a character that no token has, and of a separator
BASE = 2**15  # a token's key is a number whose digits are its characters
MAX_OPTIONS = 100  # of a multiple-choice question
PERSONAL_COLUMN = re.compile(r"(?i)name|nom\b|nombre|nome|address|adresse|姓名|名前|地址|住所")


class TextSize(NamedTuple):
    """What the network needs to know of a text column."""

    n_tokens: int
    run_length: int
    is_free: bool


@dataclass(frozen=True)
class TextFeature:
    """A text column. A cell becomes the ids of its distinct tokens, rarest first, padded to `run_length`."""

    name: str
    tokens: list[str]  # most frequent first. A token's id is its index here.
    run_length: int
    is_free: bool  # free text, as opposed to multiple-choice answers

    @property
    def size(self) -> TextSize:
        return TextSize(len(self.tokens), self.run_length, self.is_free)

    @functools.cached_property
    def alphabet(self) -> "Alphabet":
        return Alphabet(sorted(set("".join(self.tokens)) - {" "}))

    @functools.cached_property
    def keys(self) -> np.ndarray:
        """Each token's key."""
        return np.array([self.alphabet.key(token) for token in self.tokens])

    def encode(self, cells: Sequence[str]) -> np.ndarray:
        """`[cells, run_length]`. A cell with more tokens than that keeps its rarest, which are the most informative."""
        sequences = np.full((len(cells), self.run_length), PADDING, np.int16)
        for start, chunk in _chunks(cells):
            cell, token = self._distinct_tokens(chunk)
            position = np.bincount(cell).cumsum()[cell] - 1 - np.arange(len(cell))  # from the cell's last
            fits = position < self.run_length
            sequences[start + cell[fits], position[fits]] = token[fits]
        return sequences

    def _distinct_tokens(self, cells: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a cell's index and a token's id, in order."""
        import polars as pl  # built-in data sets do without it

        cell, keys = self.alphabet.ngrams(cells)
        ids = pl.Series(keys).replace_strict(self.keys, np.arange(len(self.keys)), default=PADDING).to_numpy()
        pairs = _distinct((cell << ID_BITS | ids).astype(np.int32)[ids != PADDING])
        return pairs >> ID_BITS, pairs & (2**ID_BITS - 1)


class Alphabet:
    """Gives each character a digit, the same in either letter case."""

    def __init__(self, letters: Sequence[str]) -> None:
        self.letters = ["", " ", *letters]
        lower = {letter: digit for digit, letter in enumerate(letters, start=SPACE + 1)}
        upper = {letter.upper(): digit for letter, digit in lower.items() if letter.upper().lower() == letter}
        self.digits = upper | lower | dict.fromkeys(SEPARATORS, SPACE)
        self._by_code_point = np.full(max(map(ord, self.digits)) + 2, FOREIGN, np.int16)
        self._by_code_point[list(map(ord, self.digits))] = list(self.digits.values())

    def key(self, token: str) -> int:
        return sum(self.digits[letter] * BASE**position for position, letter in enumerate(token))

    def token(self, key: int) -> str:
        return "".join(self.letters[key // BASE**position % BASE] for position in range(MAX_NGRAM))

    def ngrams(self, cells: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The cell's index and the key of each n-gram of known characters that lies within one word and its spaces."""
        spaced = [f" {'' if spelling.is_missing(cell) else cell[:MAX_CHARACTERS]} " for cell in cells]
        code_points = np.frombuffer("".join(spaced).encode("utf-32-le", "replace"), np.uint32)
        digits = self._by_code_point.take(code_points, mode="clip").astype(np.int64)
        cell_of_digit = np.repeat(np.arange(len(cells)), list(map(len, spaced)))
        digits = np.append(digits, FOREIGN)

        starts = np.flatnonzero(digits != FOREIGN)
        keys = digits[starts]
        found = [(starts[keys != SPACE], keys[keys != SPACE])]
        for position in range(1, MAX_NGRAM):
            before, last = digits[starts + position - 1], digits[starts + position]
            goes_on = (before != SPACE) | (last != SPACE) if position == 1 else before != SPACE
            goes_on &= last != FOREIGN
            starts = starts[goes_on]
            keys = keys[goes_on] + last[goes_on] * BASE**position
            found.append((starts, keys))
        all_starts, all_keys = map(np.concatenate, zip(*found, strict=True))
        return cell_of_digit[all_starts], all_keys


def fit_text(name: str, column: Text) -> TextFeature | None:
    """None if no two rows share a token. One that a single row has is of no use, and might identify a person."""
    cells = _sample(column)
    frequent = collections.Counter("".join(cells).lower()).most_common(BASE - 2)
    alphabet = Alphabet(sorted(letter for letter, _ in frequent if letter not in SEPARATORS))
    keys, n_rows = np.unique(np.concatenate(list(_keys_once_per_cell(alphabet, cells))), return_counts=True)
    order = np.argsort(-n_rows, kind="stable")[:MAX_VOCABULARY]
    tokens = [alphabet.token(key) for key in keys[order[n_rows[order] > 1]].tolist()]
    if not tokens:
        return None
    limit = min(max(MAX_TOKEN_IDS // len(column), MIN_LENGTH_LIMIT), MAX_LENGTH_LIMIT)
    is_free = not is_multiple_choice(column.counts())
    lengths = (TextFeature(name, tokens, limit, is_free).encode(cells[:5_000]) != PADDING).sum(axis=1)
    run_length = np.quantile(lengths[lengths > 0], 0.99).item() if is_free and lengths.any() else len(tokens)
    return TextFeature(name, tokens, min(round(run_length), limit), is_free)


def is_sentences(name: str, counts: Mapping[str, int]) -> bool:
    """Whether cells have several words, and too many of them are unique for the column to be a category."""
    filled = {cell: n for cell, n in counts.items() if not spelling.is_missing(cell)}
    n_unique = sum(n == 1 for n in filled.values())
    if n_unique < max(8, sum(filled.values()) / 5):
        return False
    cells = [cell[:MAX_CHARACTERS] for cell in list(filled)[:: 1 + len(filled) // 2_000]]
    n_words = np.mean([max(len(cell.split()), len(UNSPACED.findall(cell)) / 2) for cell in cells])
    may_identify = PERSONAL_COLUMN.search(name) or IDENTIFIER_NAME.search(name)
    return bool(n_words >= (6 if may_identify else 2.75))


def is_multiple_choice(counts: Mapping[str, int]) -> bool:
    """Whether cells list a varying number of a few items, as `Bus, Bike` does, in more ways than there are items."""
    if not any(separator in cell for cell in counts for separator in ITEM_SEPARATORS):
        return False
    answers: set[frozenset[str]] = set()
    items: set[str] = set()
    for cell in counts:
        if not spelling.is_missing(cell):
            answer = frozenset(item.strip().lower() for item in re.split(f"[{ITEM_SEPARATORS}]", cell)) - {""}
            answers.add(answer)
            items |= answer
        if len(items) > MAX_OPTIONS:
            return False
    return len(answers) > len(items) and len(set(map(len, answers))) > 1


def bag_of_ngrams(sequences: np.ndarray, n_tokens: int) -> Any:
    """A sparse `[rows, tokens]` array that is 1 where a row has that token: a binary bag of n-grams."""
    from scipy import sparse

    is_token = sequences != PADDING
    tokens = sequences[is_token].astype(np.int32)
    row_starts = np.concatenate([[0], is_token.sum(axis=1).cumsum()], dtype=np.int32)
    return sparse.csr_array((np.ones(len(tokens), np.float32), tokens, row_starts), (len(sequences), n_tokens))


def _sample(column: Text) -> list[str]:
    """The cells of as many rows as are quick to count, in no order."""
    codes = np.random.default_rng(0).permutation(column.codes)
    lengths = column.map([min(len(value), MAX_CHARACTERS) + 2 for value in column.values])
    n_rows = int(MAX_SAMPLED_CHARACTERS / lengths.mean())
    return [column.values[code][:MAX_CHARACTERS] for code in codes[:n_rows].tolist()]


def _keys_once_per_cell(alphabet: Alphabet, cells: Sequence[str]) -> Iterator[np.ndarray]:
    for _, chunk in _chunks(cells):
        cell, keys = alphabet.ngrams(chunk)
        distinct_keys, key_place = np.unique(keys, return_inverse=True)
        yield distinct_keys[_distinct(key_place * len(chunk) + cell) // len(chunk)]


def _chunks(cells: Sequence[str]) -> Iterator[tuple[int, Sequence[str]]]:
    """A few cells at a time, with the index of the first, so that the work on them takes little memory."""
    ends = np.cumsum([min(len(cell), MAX_CHARACTERS) + 2 for cell in cells], dtype=np.int64)
    starts = np.flatnonzero(np.diff(ends // CHUNK_CHARACTERS, prepend=-1)).tolist()
    for start, end in zip(starts, [*starts[1:], len(cells)], strict=False):
        yield start, cells[start:end]


def _distinct(values: np.ndarray) -> np.ndarray:
    """`np.unique` of integers from 0 up, without the hash table that makes it slow."""
    values = np.sort(values)
    return values[np.diff(values, prepend=-1) != 0]
