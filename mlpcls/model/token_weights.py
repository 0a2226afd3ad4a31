"""How much each token of a text counts, which is fitted to a member's training rows."""

from typing import Any

import numpy as np

from mlpcls.data.text import bag_of_ngrams
from mlpcls.model.architecture import Architecture

MAX_ROWS = 100_000  # more would hardly change the counts' ratios


def fit_token_weights(
    architecture: Architecture, fdr: float, inputs: np.ndarray, labels: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Each token's inverse document frequency in `rows`, so that rarer tokens weigh more.

    Free text has so many tokens that a network could memorise its rows from them. There, a token
    gets weight 0 unless it goes with some class more often than chance explains, at the false
    discovery rate `fdr`.
    """
    rows = rows[:: 1 + len(rows) // MAX_ROWS]
    weights = np.zeros(architecture.n_tokens, np.float32)
    for text, (columns, tokens) in zip(architecture.texts, architecture.text_slices(), strict=True):
        bag = bag_of_ngrams(inputs[rows, columns], text.n_tokens)
        token_counts = np.bincount(bag.indices, minlength=text.n_tokens)
        idf = 1 + np.log((1 + len(rows)) / (1 + token_counts))
        is_kept = token_counts > 0
        if text.is_free and fdr < 1:
            is_kept &= _benjamini_hochberg(_p_values(bag, labels[rows], token_counts), fdr)
        weights[tokens] = idf * is_kept
    return weights


def _p_values(bag: Any, labels: np.ndarray, token_counts: np.ndarray) -> np.ndarray:
    """For each token, the chance that one which means nothing would favour some class as much."""
    from scipy import sparse, special

    class_shares = np.bincount(labels) / len(labels)
    one_hot = sparse.eye_array(len(class_shares), format="csr")[labels]
    counts = (bag.T @ one_hot).tocoo()  # [tokens, classes]
    # The binomial chance of as many rows of that class, or more.
    tails = special.bdtrc(counts.data - 1, token_counts[counts.row], class_shares[counts.col])
    smallest = np.ones(len(token_counts))
    np.minimum.at(smallest, counts.row, tails)
    return smallest * len(class_shares)  # Bonferroni's correction for trying every class


def _benjamini_hochberg(p_values: np.ndarray, fdr: float) -> np.ndarray:
    """Which of the p-values are significant at this false discovery rate."""
    ordered = np.sort(p_values)
    bounds = fdr * np.arange(1, len(ordered) + 1) / len(ordered)
    largest_significant = ordered[ordered <= bounds].max(initial=-1)
    return p_values <= largest_significant
