"""From logits to log-probabilities, losses and predicted classes."""

import numpy as np


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Turn logits into log-probabilities, along the last axis.

    A single logit is the log-odds of the second of two classes.
    """
    if logits.shape[-1] == 1:
        log_odds_against = np.concatenate([logits, -logits], axis=-1)
        return -np.logaddexp(0, log_odds_against)
    shifted = logits - logits.max(axis=-1, keepdims=True)  # so that exp can't overflow
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def log_mixture(log_probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Average the probabilities of several models, and return the log of that average.

    `log_probabilities` is `[models, rows, classes]`, and `shares` has each model's weight.
    """
    largest = log_probabilities.max(axis=0)  # factored out, so that exp can't underflow for all
    relative = np.exp(log_probabilities - largest)
    return largest + np.log(np.einsum("m,mrc->rc", shares, relative))


def losses_and_hits(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's cross-entropy, and whether its likeliest class is the right one.

    `logits` is `[members, outputs, rows]`. `labels` and both results are `[members, rows]`.
    """
    if logits.shape[1] == 1:
        log_odds = logits[:, 0]
        log_odds_of_error = np.where(labels, -log_odds, log_odds)
        # This is log(1 + exp(log_odds_of_error)), in a form that can't overflow.
        losses = np.maximum(log_odds_of_error, 0) + np.log1p(np.exp(-np.abs(log_odds)))
        predictions = log_odds > 0
    else:
        n_members, n_rows = labels.shape
        shifted = logits - logits.max(axis=1, keepdims=True)
        logit_of_label = shifted[np.arange(n_members)[:, None], labels, np.arange(n_rows)]
        losses = np.log(np.exp(shifted).sum(axis=1)) - logit_of_label
        predictions = logits.argmax(axis=1)
    return losses, predictions == labels


def mean_loss(
    log_probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """Return the weighted mean cross-entropy of the rows."""
    log_likelihoods = log_probabilities[np.arange(len(labels)), labels].astype(float)
    mean = float(np.average(log_likelihoods, weights=weights))
    return abs(mean)  # a minus sign would make a perfect fit's loss -0.0


def decide(log_probabilities: np.ndarray, costs: np.ndarray | None) -> np.ndarray:
    """Return each row's predicted class: that with the largest cost × probability.

    `costs` has, for each class, the cost of getting one of its rows wrong.
    """
    if costs is not None:
        log_probabilities = log_probabilities + np.log(costs)
    return log_probabilities.argmax(axis=-1)


def row_costs(
    log_probabilities: np.ndarray, labels: np.ndarray, costs: np.ndarray | None
) -> np.ndarray:
    """Return the cost of each row's prediction, which is 0 where it is right.

    An error costs 1 if there are no `costs`, or if the model never saw the row's label.
    """
    is_wrong = decide(log_probabilities, costs) != labels
    if costs is None:
        return is_wrong.astype(float)
    costs_and_unseen = np.append(costs, 1)
    return is_wrong * costs_and_unseen[labels.clip(max=len(costs))]
