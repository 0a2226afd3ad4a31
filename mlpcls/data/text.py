"""Text as tokens: the character n-grams within its words, which work for any language.

`export/onnx_encoder.py` repeats `TextFeature.encode` in ONNX's operators.
"""

import collections
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mlpcls.data.identifiers import IDENTIFIER_NAME
from mlpcls.data.reading import spelling
from mlpcls.data.reading.columns import Text

PADDING = -1
MAX_NGRAM = 4  # characters, the spaces around a word included
MAX_CHARACTERS = 2_000  # that are read of a cell
MAX_VOCABULARY = 16_000  # the most frequent ones make a column's vocabulary
MAX_SAMPLED_CHARACTERS = 2_000_000  # that the vocabulary is counted on
MAX_TOKEN_IDS = 2**26  # in one column over all training rows, which keeps them to 256 MB
MIN_LENGTH_LIMIT, MAX_LENGTH_LIMIT = 32, 1_024
MAX_CACHED_WORDS = 2**16  # most words repeat, so each is cut into tokens only once

ITEM_SEPARATORS = ",;|、，；"
SEPARATORS = ITEM_SEPARATORS + " \t\r\n\xa0\u3000"  # each reads as a space
MAX_OPTIONS = 100  # of a multiple-choice question
UNSPACED = re.compile(
    r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]"
)  # Thai to Burmese, Khmer, Japanese and Chinese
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
    known: float = (
        0.0  # the fraction of training's n-grams that `count_known` finds, to detect drift
    )

    @property
    def size(self) -> TextSize:
        return TextSize(len(self.tokens), self.run_length, self.is_free)

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}

    @functools.cached_property
    def translation(self) -> dict[int, str]:
        return _translation("".join(self.tokens))

    def encode(self, cells: Sequence[str]) -> np.ndarray:
        """`[cells, run_length]`. A cell with more tokens than that keeps its rarest, which are the most informative."""

        @functools.lru_cache(MAX_CACHED_WORDS)
        def ids_of(word: str) -> list[int]:
            return [self.ids[token] for token in _ngrams(word) if token in self.ids]

        sequences = np.full((len(cells), self.run_length), PADDING, np.int16)
        for sequence, cell in zip(sequences, cells, strict=True):
            distinct = set().union(*map(ids_of, _words(cell, self.translation)))
            rarest = sorted(distinct, reverse=True)[: self.run_length]
            sequence[: len(rarest)] = rarest
        return sequences

    def count_known(self, column: Text) -> tuple[int, int]:
        """In a sample of the rows: how many of the longest n-grams are tokens, and how many there are."""
        ngrams = []
        for code in column.codes[:: 1 + len(column) // 200]:
            for word in _words(
                column.values[code], self.translation
            ):  # without spaces, each character counts
                ngrams += UNSPACED.findall(word) or [
                    token for token in _ngrams(word) if len(token) == MAX_NGRAM
                ]
        return sum(token in self.ids for token in ngrams), len(ngrams)


def fit_text(name: str, column: Text) -> TextFeature | None:
    """None if no two rows share a token. One that a single row has is of no use, and might identify a person."""
    cells = _sample(column)
    translation = _translation("".join(cells).lower())
    ngrams = functools.lru_cache(MAX_CACHED_WORDS)(_ngrams)
    n_rows: collections.Counter[str] = collections.Counter()
    for cell in cells:
        n_rows.update(set().union(*map(ngrams, _words(cell, translation))))
    shared = [token for token, n in n_rows.items() if n > 1]
    tokens = sorted(shared, key=lambda token: (-n_rows[token], len(token), token[::-1]))[
        :MAX_VOCABULARY
    ]
    if not tokens:
        return None
    limit = min(max(MAX_TOKEN_IDS // len(column), MIN_LENGTH_LIMIT), MAX_LENGTH_LIMIT)
    is_free = not is_multiple_choice(column.counts())
    lengths = (TextFeature(name, tokens, limit, is_free).encode(cells[:5_000]) != PADDING).sum(
        axis=1
    )
    run_length = (
        np.quantile(lengths[lengths > 0], 0.99).item() if is_free and lengths.any() else len(tokens)
    )
    feature = TextFeature(name, tokens, min(round(run_length), limit), is_free)
    n_known, n_ngrams = feature.count_known(column)
    return replace(feature, known=n_known / max(n_ngrams, 1))


def looks_like_text(name: str, counts: Mapping[str, int]) -> bool:
    """Multiple-choice answers, or cells of several words of which too many are unique for a category."""
    if is_multiple_choice(counts):
        return True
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
            answer = frozenset(
                item.strip().lower() for item in re.split(f"[{ITEM_SEPARATORS}]", cell)
            ) - {""}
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
    return sparse.csr_array(
        (np.ones(len(tokens), np.float32), tokens, row_starts), (len(sequences), n_tokens)
    )


def _sample(column: Text) -> list[str]:
    """The cells of as many rows as are quick to count, in no order."""
    codes = np.random.default_rng(0).permutation(column.codes)
    lengths = column.map([min(len(value), MAX_CHARACTERS) + 2 for value in column.values])
    n_rows = int(MAX_SAMPLED_CHARACTERS / lengths.mean())
    return [column.values[code][:MAX_CHARACTERS] for code in codes[:n_rows].tolist()]


def _translation(letters: str) -> dict[int, str]:
    """For `str.translate`: capitals to these letters, and separators to spaces. Unlike `str.lower`, ONNX can do it."""
    capitals = {
        ord(letter.upper()): letter for letter in set(letters) if letter.upper().lower() == letter
    }
    return capitals | dict.fromkeys(map(ord, SEPARATORS), " ")


def _words(cell: str, translation: dict[int, str]) -> Iterator[str]:
    text = "" if spelling.is_missing(cell) else cell[:MAX_CHARACTERS]
    return filter(None, text.translate(translation).split(" "))


def _ngrams(word: str) -> set[str]:
    spaced = f" {word} "
    return {
        spaced[start : start + n] for start in range(len(spaced)) for n in range(1, MAX_NGRAM + 1)
    } - {" "}
