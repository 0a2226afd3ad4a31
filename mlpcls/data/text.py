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

# Cutting a cell into tokens.
PADDING = -1  # fills up a sequence of token ids
MAX_NGRAM = 4  # in characters, the spaces around a word included
MAX_CHARACTERS = 2_000  # the rest of a longer cell is not read
MAX_CACHED_WORDS = 2**16  # most words repeat, so each is cut into tokens only once
ITEM_SEPARATORS = ",;|、，；"  # between the items of a multiple-choice answer
SPACED_CODES = re.compile(r"\d\d?( \d\d?)+")  # such an answer, where its items are numbers
SEPARATORS = ITEM_SEPARATORS + " \t\r\n\xa0\u3000"  # each reads as a space
# A character of a script without spaces: Thai to Burmese, Khmer, Japanese and Chinese.
UNSPACED = re.compile(r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]")

# The vocabulary, and the length of a sequence.
MAX_VOCABULARY = 16_000  # the most frequent tokens are kept
MAX_TOKEN_IDS = 2**26  # in one column over all training rows, which keeps them to 256 MB
MIN_LENGTH_LIMIT = 32  # however many rows there are, a sequence may be this long
MAX_LENGTH_LIMIT = 1_024  # and however few, no longer than this
LENGTH_QUANTILE = 0.99  # the few longer cells are cut, so that all others need less padding

# The sizes of samples, which keep a long column quick.
MAX_SAMPLED_CHARACTERS = 2_000_000  # to count the vocabulary
MAX_CELLS_FOR_LENGTH = 5_000
MAX_CELLS_FOR_WORD_COUNT = 2_000
MAX_CELLS_FOR_DRIFT = 200

# Telling text from categories and identifiers.
MAX_OPTIONS = 100  # of a multiple-choice question
MIN_UNIQUE_CELLS = 8  # cells that occur once, from which a category would learn nothing
MAX_ROWS_PER_UNIQUE_CELL = 5
MIN_MEAN_WORDS = 2.75  # more than a first name and a last name
MIN_MEAN_WORDS_IF_PERSONAL = 6  # more than a full name with its title, or an address
CHARACTERS_PER_UNSPACED_WORD = 2
PERSONAL_COLUMN = re.compile(r"(?i)name|nom\b|nombre|nome|address|adresse|姓名|名前|地址|住所")


class TextSize(NamedTuple):
    """What the network needs to know of a text column. See `TextFeature`."""

    n_tokens: int
    run_length: int
    is_free: bool


@dataclass(frozen=True)
class TextFeature:
    """A text column, with the vocabulary that turns each cell into a sequence of token ids."""

    name: str
    tokens: list[str]  # the vocabulary, most frequent first. A token's id is its index here.
    run_length: int  # the length of every sequence, with its padding
    is_free: bool  # free text, as opposed to multiple-choice answers
    known: float = 0.0  # the fraction of training's n-grams in the vocabulary, to detect drift

    @property
    def size(self) -> TextSize:
        """The sizes that the network needs."""
        return TextSize(len(self.tokens), self.run_length, self.is_free)

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        """The id of each token."""
        return {token: index for index, token in enumerate(self.tokens)}

    @functools.cached_property
    def translation(self) -> dict[int, str]:
        """The table for `str.translate` that lowercases a cell and makes its separators spaces."""
        return _translation_table("".join(self.tokens))

    def encode(self, cells: Sequence[str]) -> np.ndarray:
        """Return the ids of each cell's distinct tokens, rarest first, as `[cells, run_length]`.

        A cell with too many tokens keeps its rarest, which are the most informative.
        """

        @functools.lru_cache(MAX_CACHED_WORDS)
        def ids_of_word(word: str) -> list[int]:
            return [self.ids[token] for token in _ngrams(word) if token in self.ids]

        sequences = np.full((len(cells), self.run_length), PADDING, np.int16)
        for sequence, cell in zip(sequences, cells, strict=True):
            ids: set[int] = set()
            for word in _words(cell, self.translation):
                ids.update(ids_of_word(word))
            rarest = sorted(ids, reverse=True)[: self.run_length]
            sequence[: len(rarest)] = rarest
        return sequences

    def count_known(self, column: Text) -> tuple[int, int]:
        """Count the longest n-grams in a sample of rows: those in the vocabulary, and all.

        Short n-grams are left out, since text in any language would have the known ones.
        """
        stride = 1 + len(column) // MAX_CELLS_FOR_DRIFT
        ngrams = []
        for code in column.codes[::stride]:
            for word in _words(column.values[code], self.translation):
                ngrams += _longest_ngrams(word)
        n_known = sum(ngram in self.ids for ngram in ngrams)
        return n_known, len(ngrams)


def fit_text(name: str, column: Text) -> TextFeature | None:
    """Fit a feature to a column's training rows. Returns None if no two rows share a token."""
    cells = _sample_cells(column)
    tokens = _build_vocabulary(cells)
    if not tokens:
        return None

    max_length = min(max(MAX_TOKEN_IDS // len(column), MIN_LENGTH_LIMIT), MAX_LENGTH_LIMIT)
    is_free = not is_multiple_choice(column.counts())
    feature = TextFeature(name, tokens, max_length, is_free)
    length = min(_needed_length(feature, cells), max_length)

    n_known, n_ngrams = feature.count_known(column)
    return replace(feature, run_length=length, known=n_known / max(n_ngrams, 1))


def looks_like_text(name: str, counts: Mapping[str, int]) -> bool:
    """Whether a column holds multiple-choice answers, or cells of several words that seldom repeat.

    `counts` is the number of rows that have each cell.
    """
    if is_multiple_choice(counts):
        return True

    present = {cell: n_rows for cell, n_rows in counts.items() if not spelling.is_missing(cell)}
    n_unique = sum(n_rows == 1 for n_rows in present.values())
    if n_unique < max(MIN_UNIQUE_CELLS, sum(present.values()) / MAX_ROWS_PER_UNIQUE_CELL):
        return False

    stride = 1 + len(present) // MAX_CELLS_FOR_WORD_COUNT
    cells = list(present)[::stride]
    mean_words = float(np.mean([_count_words(cell[:MAX_CHARACTERS]) for cell in cells]))
    if PERSONAL_COLUMN.search(name) or IDENTIFIER_NAME.search(name):
        return mean_words >= MIN_MEAN_WORDS_IF_PERSONAL
    return mean_words >= MIN_MEAN_WORDS


def is_multiple_choice(counts: Mapping[str, int]) -> bool:
    """Whether the cells are choices from a short list of options, as "Bus, Bike" is.

    Unlike categories with a comma, such as "Paris, France", these vary in their number of items,
    and have more combinations than items.
    """
    all_text = "".join(counts)
    has_separator = any(separator in all_text for separator in ITEM_SEPARATORS)
    if not has_separator and not any(map(SPACED_CODES.fullmatch, counts)):
        return False

    answers: set[frozenset[str]] = set()
    options: set[str] = set()
    for cell in counts:
        if spelling.is_missing(cell):
            continue
        answer = _listed_items(cell)
        answers.add(answer)
        options |= answer
        if len(options) > MAX_OPTIONS:
            return False
    answer_lengths = {len(answer) for answer in answers}
    return len(answers) > len(options) and len(answer_lengths) > 1


def bag_of_ngrams(sequences: np.ndarray, n_tokens: int) -> Any:
    """Turn sequences of ids into a sparse `[rows, tokens]` array, 1 where a row has the token."""
    from scipy import sparse

    is_token = sequences != PADDING
    token_ids = sequences[is_token].astype(np.int32)
    ones = np.ones(len(token_ids), np.float32)
    row_ends = is_token.sum(axis=1).cumsum()
    row_boundaries = np.concatenate([[0], row_ends], dtype=np.int32)
    return sparse.csr_array((ones, token_ids, row_boundaries), shape=(len(sequences), n_tokens))


def _sample_cells(column: Text) -> list[str]:
    """Return the cells of random rows, with about MAX_SAMPLED_CHARACTERS in all at most."""
    lengths = column.map([min(len(cell), MAX_CHARACTERS) + 2 for cell in column.values])  # + spaces
    n_rows = int(MAX_SAMPLED_CHARACTERS / lengths.mean())
    codes = np.random.default_rng(0).permutation(column.codes)[:n_rows]
    return [column.values[code][:MAX_CHARACTERS] for code in codes.tolist()]


def _build_vocabulary(cells: list[str]) -> list[str]:
    """Return the tokens that occur in two cells or more, the most frequent first.

    A token that a single row has is of no use, and might identify a person.
    """
    translation = _translation_table("".join(cells).lower())
    cached_ngrams = functools.lru_cache(MAX_CACHED_WORDS)(_ngrams)
    n_cells_with: collections.Counter[str] = collections.Counter()
    for cell in cells:
        tokens: set[str] = set()
        for word in _words(cell, translation):
            tokens |= cached_ngrams(word)
        n_cells_with.update(tokens)

    def by_frequency(token: str) -> tuple[int, int, str]:
        # Length and spelling break ties, so that the order is the same in every run.
        return -n_cells_with[token], len(token), token[::-1]

    shared = [token for token, n_cells in n_cells_with.items() if n_cells > 1]
    return sorted(shared, key=by_frequency)[:MAX_VOCABULARY]


def _needed_length(feature: TextFeature, cells: list[str]) -> int:
    """Return the length of a sequence that holds all tokens of nearly every cell."""
    if not feature.is_free:  # an answer may choose every option
        return len(feature.tokens)
    sequences = feature.encode(cells[:MAX_CELLS_FOR_LENGTH])
    lengths = (sequences != PADDING).sum(axis=1)
    if not lengths.any():
        return len(feature.tokens)
    return round(np.quantile(lengths[lengths > 0], LENGTH_QUANTILE).item())


def _count_words(cell: str) -> float:
    """Count the words in a cell, or estimate them for a script without spaces."""
    n_unspaced_words = len(UNSPACED.findall(cell)) / CHARACTERS_PER_UNSPACED_WORD
    return max(len(cell.split()), n_unspaced_words)


def _listed_items(cell: str) -> frozenset[str]:
    """Split a multiple-choice answer into its items: "Bus, Bike" into bus and bike."""
    if SPACED_CODES.fullmatch(cell):
        return frozenset(cell.split())
    items = re.split(f"[{ITEM_SEPARATORS}]", cell)
    return frozenset(item.strip().lower() for item in items) - {""}


def _translation_table(letters: str) -> dict[int, str]:
    """Make a `str.translate` table from capitals to these letters, and from separators to spaces.

    It takes the place of `str.lower`, which an ONNX graph can't repeat.
    """
    table = {}
    for letter in set(letters):
        capital = letter.upper()
        if capital.lower() == letter:  # false for ß and the dotless ı, whose capitals are SS and I
            table[ord(capital)] = letter
    for separator in SEPARATORS:
        table[ord(separator)] = " "
    return table


def _words(cell: str, translation: dict[int, str]) -> Iterator[str]:
    """Split a cell into lowercase words. A missing value has none."""
    if spelling.is_missing(cell):
        return iter(())
    words = cell[:MAX_CHARACTERS].translate(translation).split(" ")
    return filter(None, words)


def _ngrams(word: str) -> set[str]:
    """Return the substrings of up to MAX_NGRAM characters of a word with a space at each end."""
    spaced = f" {word} "
    ngrams = set()
    for length in range(1, MAX_NGRAM + 1):
        for start in range(len(spaced) - length + 1):
            ngrams.add(spaced[start : start + length])
    ngrams.discard(" ")
    return ngrams


def _longest_ngrams(word: str) -> list[str]:
    """Return a word's n-grams of MAX_NGRAM characters, or its characters in an unspaced script."""
    characters = UNSPACED.findall(word)
    if characters:  # each says about as much as several letters do
        return characters
    return [ngram for ngram in _ngrams(word) if len(ngram) == MAX_NGRAM]
