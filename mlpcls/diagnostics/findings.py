"""Why a run went wrong, with evidence from train and dev rows and one thing to try. Silence beats a false alarm."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mlpcls.config.loading import as_typed
from mlpcls.diagnostics import remedies
from mlpcls.errors import count, shell_word

if TYPE_CHECKING:  # the second process makes Findings too, and must not load PyTorch for that
    from mlpcls.diagnostics.evidence import Contest, Dev, Evidence

FEWEST_DEV_ROWS = 20  # on which a model may be said to guess
FEWEST_EPOCHS = 50  # before a run that is still training may be said to be stuck
STEEP_FALL = 0.15
SLOW_FALL = 0.03


@dataclass(frozen=True)
class Finding:
    code: str
    evidence: str
    changes: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        settings = [f"{key}={_typed(value)}" for key, value in self.changes.items()]
        advice = " ".join(f"--set {shell_word(each)}" for each in settings)
        return {"code": self.code, "message": self.evidence + (f" Try: {advice}" if advice else ""), "set": settings}


def diagnose(e: "Evidence", is_over: bool = True) -> list[Finding]:
    """Causes come before symptoms: a broken network is slow and linear too, and saying so would distract."""
    if cause := _symmetric(e) or _dead(e) or _vanishing(e):
        return [cause]
    if e.dev is None:
        return []
    if e.is_portfolio:  # one recipe's curves say little about the whole
        found = [_guessing(e, e.dev) or _imbalance(e, e.dev)]
    elif not is_over and (len(e.history) < FEWEST_EPOCHS or _is_falling(e, SLOW_FALL)):
        found = [_overfit(e)]
    # A loss that falls steeply explains a straight boundary. One that creeps is explained by it.
    elif stuck := _undertrained(e, e.dev, STEEP_FALL) or _linear(e, e.dev) or _undertrained(e, e.dev, SLOW_FALL):
        found = [stuck, _overfit(e)]
    elif guessing := _guessing(e, e.dev):
        found = [guessing]
    else:
        found = [_overfit(e), _imbalance(e, e.dev)]
    return [finding for finding in found if finding]


def diverged(e: "Evidence") -> Finding:
    losses = e.history.train_loss
    told = [f"Training diverged in epoch {len(losses):,}."]
    if len(losses) > 1:
        calmest = int(losses[:-1].argmin())
        ending = f"to {losses[-1]:.3g}" if np.isfinite(losses[-1]) else "until it overflowed"
        told.append(f"The train loss grew from {losses[calmest]:.3g} in epoch {calmest + 1:,} {ending}.")
    else:
        told.append(f"The train loss reached {losses[0]:.3g}." if np.isfinite(losses[0]) else "The loss overflowed.")
    sizes = e.gradient_sizes.max(axis=1)
    if np.isfinite(sizes[0]):
        peak = int(np.where(np.isfinite(sizes), sizes, 0).argmax())
        growth = f"The largest layer's gradient was {sizes[0]:.2g} at the start"
        if sizes[peak] > 2 * sizes[0]:
            growth += f", and {sizes[peak]:.2g} after epoch {e.gradient_epochs[peak]:,}"
        told.append(f"{growth}.")
    cause, changes = remedies.for_divergence(e)
    if e.is_portfolio and changes.keys() - {"scaling"}:
        cause += " With such a setting, one network trains in place of the portfolio."
    return Finding("diverged", " ".join([*told, cause]), changes)


def _symmetric(e: "Evidence") -> Finding | None:
    for number, layer in enumerate(e.layers, start=1):
        if layer.copied > 0.5:
            return _finding(
                "symmetric",
                f"In hidden layer {number}, {round(layer.copied * layer.width)} of {layer.width} units are copies of "
                "one another. Units that start equal get equal gradients, so they never come to differ.",
                remedies.for_copies(e),
            )
    return None


def _dead(e: "Evidence") -> Finding | None:
    if not e.layers or not (e.is_own or e.config.activation == "relu"):
        return None
    index = int(np.argmax([layer.silent for layer in e.layers]))
    layer = e.layers[index]
    is_harmful = layer.silent >= 0.8 or (layer.silent > 0.5 and e.has_room)
    if not is_harmful:
        return None
    return _finding(
        "dead",
        f"In hidden layer {index + 1}, {round(layer.silent * layer.width)} of {layer.width} ReLU units never fire on "
        "the training rows, so no gradient reaches them.",
        remedies.for_dead_units(e),
    )


def _vanishing(e: "Evidence") -> Finding | None:
    """The start is what counts: once the last layer has learnt the classes' shares, its gradient is tiny too."""
    reached = np.flatnonzero(e.gradient_sizes[:, 0] > 0)  # a last layer of zeros passes nothing back at first
    if len(e.layers) < 2 or not len(reached):
        return None
    first, last = e.gradient_sizes[reached[0], [0, -1]]
    if not (last >= 300 * first and e.layers[0].turn < 0.1 and e.has_room):
        return None
    return _finding(
        "vanishing",
        f"At the start, the first layer's gradient was {float(f'{last / first:.2g}'):,.0f} times smaller than the last "
        f"layer's ({first:.1e} against {last:.1e}). It has hardly learnt: over {count(len(e.history), 'epoch')}, its "
        f"weights turned by {np.degrees(np.arcsin(e.layers[0].turn)):.1f} degrees.",
        remedies.for_vanishing(e),
    )


def _linear(e: "Evidence", dev: "Dev") -> Finding | None:
    has_hidden_layers = e.gradient_sizes.shape[1] > 1
    if not (has_hidden_layers and dev.agreement >= 0.92 and dev.neighbours.is_lost):
        return None
    return _finding(
        "linear",
        f"The hidden layers bought nothing: the network agrees with a linear model on {dev.agreement:.0%} of dev rows. "
        + _standing(e, dev, dev.neighbours),
        remedies.for_a_stuck_network(e),
    )


def _undertrained(e: "Evidence", dev: "Dev", least_fall: float) -> Finding | None:
    stopped_early = len(e.history) < e.config.epochs
    if stopped_early or dev.lost is None or not _is_falling(e, least_fall):
        return None
    train = e.history.train_loss
    n_late = _n_late_epochs(e)
    return Finding(
        "undertrained",
        f"The train loss was still falling at the end, from {train[-1 - n_late]:.4f} to {train[-1]:.4f} in the last "
        f"{n_late:,} of {len(train):,} epochs. {_standing(e, dev, dev.lost)}",
        remedies.more_training(e),
    )


def _guessing(e: "Evidence", dev: "Dev") -> Finding | None:
    if len(dev.labels) < FEWEST_DEV_ROWS or not dev.ranks_by_chance or dev.majority.is_won:
        return None
    told = (
        f"The model does no better than guessing. Its dev accuracy is {dev.accuracy:.3f}, always naming the largest "
        f"class gets {dev.majority_accuracy:.3f}, and its probabilities don't tell the classes apart beyond chance."
    )
    if dev.lost is None:
        return Finding("guessing", f"{told} {remedies.for_a_blank_table(e)}", {})
    told += f" Yet there is something to learn: {_rivals_lead(e, dev.lost)}."
    if e.is_portfolio:
        return Finding("guessing", told, {})
    return _finding("guessing", told, remedies.for_a_stuck_network(e))


def _overfit(e: "Evidence") -> Finding | None:
    train = e.history.train_loss
    dev = e.history.dev_loss
    best = int(dev.argmin())
    n_late = max(1, len(dev) // 10)
    late_train = max(np.median(train[-n_late:]), train[-1])
    late_dev = min(np.median(dev[-n_late:]), dev[-1])  # no one wild epoch decides
    dev_rose = late_dev >= 1.25 * dev[best] + 0.05
    train_fell = late_train <= 0.8 * train[best]
    if not (dev_rose and train_fell):
        return None
    return Finding(
        "overfit",
        f"Dev loss rose from {dev[best]:.3f} at epoch {best + 1:,} to {dev[-1]:.3f} at the end, while train loss fell "
        f"from {train[best]:.3f} to {train[-1]:.3f}. The saved checkpoint is the best one, but later epochs only "
        "learnt the training rows by heart.",
        remedies.more_decay(e.config),
    )


def _imbalance(e: "Evidence", dev: "Dev") -> Finding | None:
    has_chosen = e.config.costs is not None or e.config.class_weight is not None or e.config.monitor == "roc_auc"
    sizes = np.bincount(dev.labels, minlength=len(e.classes))
    found = np.bincount(dev.labels[dev.predictions == dev.labels], minlength=len(e.classes))
    recall = found / np.maximum(sizes, 1)
    missed = np.flatnonzero((sizes >= 10) & (sizes <= sizes.max() / 4) & (recall < 0.35))
    accuracy_flatters = dev.accuracy >= recall[sizes > 0].mean() + 0.1
    if has_chosen or not len(missed) or not accuracy_flatters:
        return None
    worst = missed[recall[missed].argmin()]
    n_found = f"only {found[worst]:,}" if found[worst] else "none"
    return Finding(
        "imbalance",
        f"Dev accuracy is {dev.accuracy:.3f}, but {n_found} of the {sizes[worst]:,} dev rows of class "
        f"{e.classes[worst]!r} are found; the largest class has {sizes.max():,}. If missing them costs more than a "
        "false alarm does, say so with costs. `predict` and `evaluate` take it too, so you needn't train again.",
        {"costs": "balanced"},
    )


def _is_falling(e: "Evidence", least_fall: float) -> bool:
    """Whether both losses fell in the last stretch: the train loss by this share, or by a tenth of its whole fall."""
    if len(e.history) < 2:
        return False
    train = e.history.train_loss
    dev = e.history.dev_loss
    before = -1 - _n_late_epochs(e)
    late_fall = train[before] - train[-1]
    whole_fall = train[0] - train[-1]
    train_is_falling = late_fall > least_fall * train[before] or late_fall > max(0.1 * whole_fall, 1e-4)
    is_steady = train[-1] <= 1.1 * train.min() and train[before:].max() <= 1.5 * train[before]  # no lucky last jump
    return bool(whole_fall > 0 and train_is_falling and is_steady and dev[-1] < dev[before])


def _n_late_epochs(e: "Evidence") -> int:
    """A cosine schedule ends flat by design, so there the whole second half is looked at."""
    return max(1, len(e.history) // (2 if e.config.schedule == "cosine" else 5))


def _standing(e: "Evidence", dev: "Dev", lost: "Contest") -> str:
    """The only scores that are quoted are those of the table that `train` prints."""
    score = f"accuracy is {dev.accuracy:.3f}" if dev.cost is None else f"cost per row is {dev.cost:.3f}"
    return f"Its dev {score}, and {_rivals_lead(e, lost)}."


def _rivals_lead(e: "Evidence", lost: "Contest") -> str:
    keys = [key for key in ("costs", "class_weight") if getattr(e.config, key) is not None]
    if not keys and e.config.monitor in ("balanced_accuracy", "roc_auc"):
        keys = ["monitor"]
    weighed = f", weighed by your {' and '.join(keys)}" if keys else ""
    if not lost.rival_mistakes.any():
        return f"{lost.rival} makes no mistake"
    return f"{lost.rival} makes {lost.share_avoided:.0%} fewer mistakes{weighed}"


def _finding(code: str, evidence: str, remedy: remedies.Remedy) -> Finding:
    return Finding(code, f"{evidence} {remedy.cause}".rstrip(), remedy.changes)


def _typed(value: Any) -> str:
    """Columns' names are quoted, since they may hold anything."""
    has_names = isinstance(value, list) and any(isinstance(each, str) for each in value)
    return json.dumps(value, ensure_ascii=False) if has_names else as_typed(value).replace(", ", ",")
