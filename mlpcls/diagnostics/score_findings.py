"""Findings on the dev predictions: a linear boundary, underfitting, guessing and imbalance."""

import numpy as np

from mlpcls.diagnostics.advice import why_it_levelled_off, why_it_underfits
from mlpcls.diagnostics.dev_comparison import DevEvidence
from mlpcls.diagnostics.evidence import Evidence
from mlpcls.diagnostics.findings import Finding

MIN_DEV_ROWS = 20  # on fewer, a good model can't be told from a guess

# Training went well if the train loss ends clearly below that of guessing, and near its lowest.
MAX_LOSS_TO_CHANCE = 0.95
MAX_LOSS_TO_LOWEST = 1.5

# A class is missed if it is small, and yet has enough dev rows to show a low recall.
MIN_CLASS_ROWS = 10
MAX_RELATIVE_CLASS_SIZE = 0.25  # of the largest class
MIN_RECALL = 0.35
MIN_ACCURACY_EXCESS = 0.1  # by which accuracy exceeds balanced accuracy, and so misleads


def linear(run: Evidence, dev: DevEvidence) -> Finding | None:
    """Find a network that has hidden layers, and yet acts as a linear model."""
    if not (run.has_hidden_layers and dev.is_linear):
        return None
    cause, changes = why_it_underfits(run)
    text = (
        "The network is no better than a linear model, and agrees with one on "
        f"{dev.agreement:.0%} of dev rows. Its dev {dev.score}, and {dev.better_baseline}. {cause}"
    )
    return Finding("linear", text, changes)


def underfit(run: Evidence, dev: DevEvidence) -> Finding | None:
    """Find a network that trained well, and yet levelled off far below a baseline."""
    losses = run.history.train_loss
    has_learnt = losses[-1] < MAX_LOSS_TO_CHANCE * run.chance_loss
    is_steady = losses[-1] < MAX_LOSS_TO_LOWEST * losses.min()
    if not (run.has_hidden_layers and has_learnt and is_steady):
        return None
    advice = why_it_levelled_off(run)
    if advice is None:
        return None
    text = (
        "The network doesn't fit even its training rows, on which its accuracy ends at "
        f"{run.history.train_accuracy[-1]:.3f}. Its dev {dev.score}, and {dev.better_baseline}. "
        f"{advice.cause}"
    )
    return Finding("underfit", text, advice.changes)


def guessing(run: Evidence, dev: DevEvidence) -> Finding | None:
    """Find a model that is at chance level. The baselines tell whether the data is at fault."""
    if len(dev.labels) < MIN_DEV_ROWS or not dev.is_at_chance:
        return None
    majority = np.bincount(dev.labels).max() / len(dev.labels)
    text = (
        f"The model does no better than guessing. Its dev accuracy is {dev.accuracy:.3f}, the "
        f"majority class makes up {majority:.3f} of dev rows, and its ROC AUC is at chance level."
    )
    if run.trails_a_baseline:
        text += f" Yet there is something to learn: {dev.better_baseline}."
        if run.is_portfolio or not run.underfits:
            return Finding("guessing", text)
        cause, changes = why_it_underfits(run)
        return Finding("guessing", f"{text} {cause}", changes)

    text += " A linear model and nearest neighbours do no better, so "
    if not run.config.dataset.path:
        return Finding("guessing", f"{text}the noise probably hides the pattern.")
    text += (
        "the columns probably say little about the label. Check that the target is the right "
        "column, that each label is still in its own row, and that no useful column was dropped. "
        "A weak pattern may also need more rows."
    )
    return Finding("guessing", text)


def imbalance(run: Evidence, dev: DevEvidence) -> Finding | None:
    """Find a small class that is mostly missed, unless the user has said what errors matter."""
    config = run.config
    if config.costs is not None or config.class_weight is not None or config.monitor == "roc_auc":
        return None

    n_classes = len(run.classes)
    sizes = np.bincount(dev.labels, minlength=n_classes)
    n_found = np.bincount(dev.labels[dev.predictions == dev.labels], minlength=n_classes)
    recalls = n_found / np.maximum(sizes, 1)
    is_small = (sizes >= MIN_CLASS_ROWS) & (sizes <= MAX_RELATIVE_CLASS_SIZE * sizes.max())
    missed = np.flatnonzero(is_small & (recalls < MIN_RECALL))
    balanced_accuracy = recalls[sizes > 0].mean()
    if len(missed) == 0 or dev.accuracy < balanced_accuracy + MIN_ACCURACY_EXCESS:
        return None

    worst = missed[recalls[missed].argmin()]
    text = (
        f"Dev accuracy is {dev.accuracy:.3f}, but the model finds {n_found[worst]:,} of the "
        f"{sizes[worst]:,} dev rows of class {run.classes[worst]!r}; the largest class has "
        f"{sizes.max():,}. If a false negative costs more than a false positive, say so with "
        "costs. `predict` and `evaluate` take it too, so you needn't train again."
    )
    return Finding("imbalance", text, {"costs": "balanced"})
