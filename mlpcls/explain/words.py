"""Picks the words of a text column that move the predictions most.

The model knows only tokens of a few characters, so the words are put together from those.
"""

from typing import Any, NamedTuple

import numpy as np

from mlpcls.data.text import MAX_NGRAM, UNSPACED

MIN_ROWS_WITH_TOKEN = 5
SAME_WORD_OVERLAP = 0.7  # a token that is in this fraction of another's rows is part of its word
CANDIDATES_PER_WORD = 50  # most tokens that stand out are further pieces of the same few words
TIE_DECIMALS = 6  # the tokens of one word stand out equally, but for rounding


class Word(NamedTuple):
    text: str
    token: int  # the one that stands for it
    mean_probabilities: np.ndarray  # [classes], over the rows that have the token


def strongest_words(
    tokens: list[str], bag: Any, probabilities: np.ndarray, max_words: int
) -> list[Word]:
    """Return the words whose rows stand out most in the probability of one class.

    `bag` is a sparse `[rows, tokens]`, and `probabilities` is `[rows, classes]`.
    """
    rows_by_token = bag.T.tocsr()
    counts = np.diff(rows_by_token.indptr)
    is_readable = np.array([_is_readable(token) for token in tokens])
    candidates = np.flatnonzero((counts >= MIN_ROWS_WITH_TOKEN) & is_readable)
    if len(candidates) == 0:
        return []

    # As in a z-score, a token's deviation from the mean counts by the root of its number of rows.
    means = rows_by_token @ probabilities / np.maximum(counts, 1)[:, None]
    strengths = np.abs(means - probabilities.mean(axis=0)) * np.sqrt(counts)[:, None]
    most_moved_class = strengths[candidates].max(axis=0).argmax()
    strength = strengths[candidates, most_moved_class].round(TIE_DECIMALS)
    length = np.array([len(tokens[token].strip()) for token in candidates])
    ranked = candidates[np.lexsort((-length, -strength))]  # a tie goes to the longer token

    chosen: dict[str, int] = {}
    for token in ranked[: CANDIDATES_PER_WORD * max_words]:
        rows_of_chosen = rows_by_token[list(chosen.values())]
        n_shared_rows = (rows_of_chosen @ rows_by_token[[token]].T).toarray()
        is_new_word = (n_shared_rows < SAME_WORD_OVERLAP * counts[token]).all()
        if is_new_word:
            chosen.setdefault(_whole_word(tokens, rows_by_token, token), token)
        if len(chosen) == max_words:
            break
    return [Word(text, token, means[token]) for text, token in chosen.items()]


def _is_readable(token: str) -> bool:
    """Whether a token says enough. A short piece of a word lies in too many other words."""
    is_whole_word = token.startswith(" ") and token.endswith(" ")
    may_be_a_word = bool(UNSPACED.search(token))  # in a script that has no spaces
    return len(token) == MAX_NGRAM or is_whole_word or may_be_a_word


def _whole_word(tokens: list[str], rows_by_token: Any, token: int) -> str:
    """Extend a token to its word, as "efun" to "refund". An end that isn't reached gets "…".

    It grows a character at a time, by tokens that overlap it and that most of its rows have.
    """
    own_rows = rows_by_token[[token]]
    overlaps = (rows_by_token @ own_rows.T).toarray()[:, 0] / own_rows.nnz
    n_companions = (overlaps >= SAME_WORD_OVERLAP).sum()
    companions = np.argsort(-overlaps, kind="stable")[:n_companions]
    pieces = [tokens[index] for index in companions if len(tokens[index]) == MAX_NGRAM]

    word = tokens[token]
    while not word.endswith(" "):
        following = [piece for piece in pieces if word.endswith(piece[:-1])]
        if not following:
            break
        word += following[0][-1]
        pieces.remove(following[0])
    while not word.startswith(" "):
        preceding = [piece for piece in pieces if word.startswith(piece[1:])]
        if not preceding:
            break
        word = preceding[0][0] + word
        pieces.remove(preceding[0])
    return f"…{word}…".replace("… ", "").replace(" …", "")
