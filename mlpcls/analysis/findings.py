"""Why a run went wrong, with evidence from train and dev rows and one thing to try. Silence beats a false alarm."""

import json
import math
import shlex
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlpcls.config.schema import Config
from mlpcls.metrics import Score
from mlpcls.report.tables import setting


@dataclass(frozen=True)
class Finding:
    code: str
    evidence: str
    changes: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        settings = [
            f"{key}={json.dumps(value, ensure_ascii=False) if isinstance(value, list) else setting(value)}"
            for key, value in self.changes.items()
        ]
        advice = " ".join(f"--set {shlex.quote(each)}" for each in settings)
        return {"code": self.code, "message": self.evidence + (f" Try: {advice}" if advice else ""), "set": settings}


@dataclass(frozen=True)
class Evidence:
    config: Config
    history: np.ndarray  # [epochs, 4]: train loss and accuracy, dev loss and accuracy
    dev: Score
    linear_dev: Score
    labels: np.ndarray  # of some dev rows, and for the same rows the predictions of the three models
    network: np.ndarray
    linear: np.ndarray
    neighbours: np.ndarray
    gradient_sizes: np.ndarray  # [snapshots, layers]
    copied_units: np.ndarray  # per hidden layer: the share of units that copy another from start to end
    silent_units: list[float]  # and the share that no training row makes positive at the end

    def clearly_beats_network(self, rival: np.ndarray) -> bool:
        """By four points and by McNemar's test, on the same rows."""
        right, ours = rival == self.labels, self.network == self.labels
        lead = int(right.sum() - ours.sum())
        return lead >= max(0.04 * len(right), 2.5 * math.sqrt((right != ours).sum()), 1)

    @property
    def has_room(self) -> bool:
        return self.clearly_beats_network(self.neighbours) or self.clearly_beats_network(self.linear)


def diagnose(evidence: Evidence) -> list[Finding]:
    """Causes come before symptoms: a broken network is slow and linear too, and saying so would distract."""
    for cause in (_symmetric, _dead, _vanishing):
        if finding := cause(evidence):
            return [finding]
    found = list(
        filter(
            None,
            [_undertrained(evidence, steeply=True) or _linear(evidence) or _undertrained(evidence), _overfit(evidence)],
        )
    )
    is_unfinished = any(finding.code != "overfit" for finding in found)
    return found + ([rare] if not is_unfinished and (rare := _imbalance(evidence)) else [])


def _symmetric(e: Evidence) -> Finding | None:
    for layer, share in enumerate(e.copied_units):
        width = e.config.hidden_size[layer]
        if share > 0.5:
            return Finding(
                "symmetric",
                f"In hidden layer {layer + 1}, {round(share * width)} of {width} units are copies of one another. "
                "Units "
                "that start equal get equal gradients, so they never come to differ.",
                {"init": _suited_init(e.config)},
            )
    return None


def _dead(e: Evidence) -> Finding | None:
    if e.config.activation != "relu" or not e.silent_units:
        return None
    layer = int(np.argmax(e.silent_units))
    share, width = e.silent_units[layer], e.config.hidden_size[layer]
    if share <= 0.5 or (share < 0.8 and not e.has_room):
        return None
    is_biased = (e.config.bias_init or 0) < 0
    too_fast = e.config.lr > _usual_lr(e.config)
    return Finding(
        "dead",
        f"In hidden layer {layer + 1}, {round(share * width)} of {width} ReLU units never fire on the training rows, "
        "so "
        "no gradient reaches them. " + ("Negative biases" if is_biased else "Large steps") + " can push units there.",
        {"bias_init": 0}
        if is_biased
        else {"lr": _usual_lr(e.config) / 4}
        if too_fast
        else {"activation": "leaky_relu", "init": "he"},
    )


def _vanishing(e: Evidence) -> Finding | None:
    first, last = e.gradient_sizes[:, 0], e.gradient_sizes[:, -1]
    shrinkage = float(np.median(last / np.maximum(first, 1e-30)))
    # AdamW divides by the gradient's size, so it only suffers once that nears its epsilon.
    is_felt = e.config.optimizer == "sgd" or np.median(first) < 1e-6
    if len(e.config.hidden_size) < 2 or shrinkage < 300 or not is_felt or not e.has_room:
        return None
    activation = "tanh" if e.config.activation in ("sigmoid", "identity") else e.config.activation
    return Finding(
        "vanishing",
        f"Through most of training, the first layer's gradients were {shrinkage:,.0f} times smaller than the last "
        f"layer's ({np.median(first):.1e} against {np.median(last):.1e}), so the early layers hardly learnt.",
        {"activation": activation, "init": "he" if "relu" in activation else "xavier", "lr": min(e.config.lr, 0.05)},
    )


def _linear(e: Evidence) -> Finding | None:
    agreement = (e.network == e.linear).mean()
    if not e.config.hidden_size or agreement < 0.92 or not e.clearly_beats_network(e.neighbours):
        return None
    config = e.config
    changes: dict[str, Any]
    if config.activation == "identity":
        cause, changes = "Without an activation, layers multiply into one linear map.", {"activation": "tanh"}
    elif min(config.hidden_size) < 3:
        cause, changes = "A layer this narrow can't bend the boundary.", {"hidden_size": 16}
    elif config.weight_decay * (1 if config.optimizer == "sgd" else 0.01) >= 0.005:
        cause, changes = "Weight decay keeps the units in their straight middle part.", {"weight_decay": 0}
    else:
        cause = "Small initial weights and small steps keep any number of units in their straight middle part."
        changes = _faster(config)
    return Finding(
        "linear",
        f"The hidden layers bought nothing: the network agrees with a linear model on {agreement:.0%} of dev rows and "
        f"scores {(e.network == e.labels).mean():.3f}, where nearest neighbours score "
        f"{(e.neighbours == e.labels).mean():.3f}. {cause}",
        changes,
    )


def _undertrained(e: Evidence, steeply: bool = False) -> Finding | None:
    """A loss that falls steeply explains a straight boundary. One that creeps is explained by it."""
    train, dev = e.history[:, 0], e.history[:, 2]
    # A cosine schedule ends flat by design, so there the whole second half is looked at.
    n_late = max(1, len(train) // (2 if e.config.schedule == "cosine" else 5))
    if len(train) < 2 or len(train) < e.config.epochs:
        return None
    before, fall = train[-1 - n_late], train[-1 - n_late] - train[-1]
    is_falling = fall > (0.15 if steeply else 0.03) * before or fall > 0.1 * (train[0] - train[-1]) > 0
    if not is_falling or dev[-1] >= dev[-1 - n_late] or not e.has_room:
        return None
    reachable = max((e.neighbours == e.labels).mean(), e.linear_dev["accuracy"])
    return Finding(
        "undertrained",
        f"The train loss was still falling at the end, from {before:.4f} to {train[-1]:.4f} in the last {n_late:,} of "
        f"{len(train):,} epochs. Dev accuracy is {e.dev['accuracy']:.3f}, "
        f"where a simple model reaches {reachable:.3f}.",
        _faster(e.config) if e.config.lr < _usual_lr(e.config) / 4 else {"epochs": max(10 * e.config.epochs, 100)},
    )


def _overfit(e: Evidence) -> Finding | None:
    train, dev = e.history[:, 0], e.history[:, 2]
    best, n_late = int(dev.argmin()), max(1, len(dev) // 10)
    late_train, late_dev = np.median(train[-n_late:]), np.median(dev[-n_late:])
    if late_dev < 1.25 * dev[best] + 0.05 or late_train > 0.8 * train[best]:
        return None
    usual = 0.003 if e.config.optimizer == "sgd" else 0.5
    return Finding(
        "overfit",
        f"Dev loss rose from {dev[best]:.3f} at epoch {best + 1:,} to {late_dev:.3f} at the end, while train loss fell "
        f"from {train[best]:.3f} to {late_train:.3f}. The saved checkpoint is the best one, but later epochs only "
        "learnt the training rows by heart.",
        {"weight_decay": max(usual, 3 * e.config.weight_decay)},
    )


def _imbalance(e: Evidence) -> Finding | None:
    classes = e.dev["per_class"]
    largest = max(scores["rows"] for scores in classes.values())
    missed = {
        name: scores
        for name, scores in classes.items()
        if 10 <= scores["rows"] <= largest / 4 and scores["recall"] < 0.35
    }
    if not missed or e.config.class_weight is not None or e.dev["accuracy"] < e.dev["balanced_accuracy"] + 0.1:
        return None
    name = min(missed, key=lambda name: missed[name]["recall"])
    return Finding(
        "imbalance",
        f"Dev accuracy is {e.dev['accuracy']:.3f}, "
        f"but only {missed[name]['recall']:.0%} of the {missed[name]['rows']:,} "
        f"rows of class {name!r} are found; the largest class has {largest:,}. Balanced accuracy is "
        f"{e.dev['balanced_accuracy']:.3f}.",
        {"class_weight": "balanced"},
    )


def _usual_lr(config: Config) -> float:
    return (
        0.2
        if config.optimizer == "sgd" and config.preset == "textbook"
        else 0.03
        if config.optimizer == "sgd"
        else 0.01
    )


def _faster(config: Config) -> dict[str, Any]:
    if config.optimizer == "adamw":
        return {"lr": _usual_lr(config)} if config.lr < _usual_lr(config) else {"epochs": 10 * config.epochs}
    # Sigmoid's slope is a quarter of tanh's, so it needs the larger rate.
    lr = _usual_lr(config) * (10 if config.activation == "sigmoid" else 1)
    changes = {"lr": max(lr, config.lr), "momentum": max(0.9, config.momentum)}
    return {key: value for key, value in changes.items() if value != getattr(config, key)} or {
        "epochs": 10 * config.epochs
    }


def _suited_init(config: Config) -> str:
    return "tabular" if config.preset == "tabular" else "he" if "relu" in config.activation else "xavier"
