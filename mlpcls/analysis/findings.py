"""Why a run went wrong, with evidence from train and dev rows and one thing to try. Silence beats a false alarm."""

import json
import shlex
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mlpcls.config.loading import as_typed
from mlpcls.config.schema import Config

if TYPE_CHECKING:  # the second process makes Findings too, and must not load PyTorch for that
    from mlpcls.analysis.evidence import Evidence


@dataclass(frozen=True)
class Finding:
    code: str
    evidence: str
    changes: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        settings = [
            f"{key}={json.dumps(value, ensure_ascii=False) if isinstance(value, list) else as_typed(value)}"
            for key, value in self.changes.items()
        ]
        advice = " ".join(f"--set {shlex.quote(each)}" for each in settings)
        return {"code": self.code, "message": self.evidence + (f" Try: {advice}" if advice else ""), "set": settings}


def diagnose(evidence: "Evidence") -> list[Finding]:
    """Causes come before symptoms: a broken network is slow and linear too, and saying so would distract."""
    if cause := _symmetric(evidence) or _dead(evidence) or _vanishing(evidence):
        return [cause]
    # A loss that falls steeply explains a straight boundary. One that creeps is explained by it.
    unfinished = _undertrained(evidence, least_fall=0.15) or _linear(evidence) or _undertrained(evidence, 0.03)
    found = [unfinished, _overfit(evidence), None if unfinished else _imbalance(evidence)]
    return [finding for finding in found if finding]


def diverged(config: Config, epoch: int) -> Finding:
    return Finding(
        "diverged", f"Training diverged in epoch {epoch:,}: the loss blew up.", {"lr": min(config.lr / 10, 0.1)}
    )


def _symmetric(e: "Evidence") -> Finding | None:
    for layer, share in enumerate(e.copied_units):
        width = e.config.hidden_size[layer]
        if share > 0.5:
            return Finding(
                "symmetric",
                f"In hidden layer {layer + 1}, {round(share * width)} of {width} units are copies of one another. "
                "Units that start equal get equal gradients, so they never come to differ.",
                {"init": "tabular" if e.config.preset == "tabular" else _suited_init(e.config.activation)},
            )
    return None


def _dead(e: "Evidence") -> Finding | None:
    if e.config.activation != "relu" or not e.silent_units:
        return None
    layer = int(np.argmax(e.silent_units))
    share = e.silent_units[layer]
    is_harmful = share >= 0.8 or (share > 0.5 and e.has_room)
    if not is_harmful:
        return None
    changes: dict[str, Any]
    cause = "Large steps"
    if (e.config.bias_init or 0) < 0:
        cause = "Negative biases"
        changes = {"bias_init": 0}
    elif e.config.lr > _usual_lr(e.config):
        changes = {"lr": _usual_lr(e.config) / 4}
    else:
        changes = {"activation": "leaky_relu", "init": "he"}
    width = e.config.hidden_size[layer]
    return Finding(
        "dead",
        f"In hidden layer {layer + 1}, {round(share * width)} of {width} ReLU units never fire on the training rows, "
        f"so no gradient reaches them. {cause} can push units there.",
        changes,
    )


def _vanishing(e: "Evidence") -> Finding | None:
    first, last = e.gradient_sizes[:, 0], e.gradient_sizes[:, -1]
    shrinkage = float(np.median(last / np.maximum(first, 1e-30)))
    is_deep = len(e.config.hidden_size) >= 2
    # AdamW divides by the gradient's size, so it only suffers once that nears its epsilon.
    is_felt = e.config.optimizer == "sgd" or np.median(first) < 1e-6
    if not (is_deep and shrinkage >= 300 and is_felt and e.has_room):
        return None
    activation = "tanh" if e.config.activation in ("sigmoid", "identity") else e.config.activation
    return Finding(
        "vanishing",
        f"Through most of training, the first layer's gradients were {shrinkage:,.0f} times smaller than the last "
        f"layer's ({np.median(first):.1e} against {np.median(last):.1e}), so the early layers hardly learnt.",
        {"activation": activation, "init": _suited_init(activation), "lr": min(e.config.lr, 0.05)},
    )


def _linear(e: "Evidence") -> Finding | None:
    agreement = (e.network == e.linear).mean()
    acts_like_a_line = bool(e.config.hidden_size) and agreement >= 0.92
    if not (acts_like_a_line and e.clearly_beats_network(e.neighbours)):
        return None
    cause, changes = _why_linear(e.config)
    return Finding(
        "linear",
        f"The hidden layers bought nothing: the network agrees with a linear model on {agreement:.0%} of dev rows and "
        f"scores {e.accuracy(e.network):.3f}, where nearest neighbours score {e.accuracy(e.neighbours):.3f}. {cause}",
        changes,
    )


def _why_linear(config: Config) -> tuple[str, dict[str, Any]]:
    """The cause, and the settings that remove it."""
    if config.activation == "identity":
        return "Without an activation, layers multiply into one linear map.", {"activation": "tanh"}
    if min(config.hidden_size) < 3:
        return "A layer this narrow can't bend the boundary.", {"hidden_size": 16}
    strong_decay = 0.005 if config.optimizer == "sgd" else 0.5
    if config.weight_decay >= strong_decay:
        return "Weight decay keeps the units in their straight middle part.", {"weight_decay": 0}
    cause = "Small initial weights and small steps keep any number of units in their straight middle part."
    return cause, _faster(config)


def _undertrained(e: "Evidence", least_fall: float) -> Finding | None:
    """`least_fall` is the share by which the train loss must have fallen in the last stretch."""
    train, dev = e.history[:, 0], e.history[:, 2]
    stopped_early = len(train) < e.config.epochs
    if len(train) < 2 or stopped_early:
        return None
    # A cosine schedule ends flat by design, so there the whole second half is looked at.
    n_late = max(1, len(train) // (2 if e.config.schedule == "cosine" else 5))
    before = train[-1 - n_late]
    late_fall = before - train[-1]
    whole_fall = train[0] - train[-1]
    train_is_falling = late_fall > least_fall * before or late_fall > 0.1 * whole_fall > 0
    dev_is_falling = dev[-1] < dev[-1 - n_late]
    if not (train_is_falling and dev_is_falling and e.has_room):
        return None
    reachable = max(e.accuracy(e.neighbours), e.linear_dev["accuracy"])
    is_slow = e.config.lr < _usual_lr(e.config) / 4
    return Finding(
        "undertrained",
        f"The train loss was still falling at the end, from {before:.4f} to {train[-1]:.4f} in the last {n_late:,} of "
        f"{len(train):,} epochs. Dev accuracy is {e.dev['accuracy']:.3f}, "
        f"where a simple model reaches {reachable:.3f}.",
        _faster(e.config) if is_slow else {"epochs": max(10 * e.config.epochs, 100)},
    )


def _overfit(e: "Evidence") -> Finding | None:
    train, dev = e.history[:, 0], e.history[:, 2]
    best = int(dev.argmin())
    n_late = max(1, len(dev) // 10)
    late_train, late_dev = np.median(train[-n_late:]), np.median(dev[-n_late:])
    dev_rose = late_dev >= 1.25 * dev[best] + 0.05
    train_fell = late_train <= 0.8 * train[best]
    if not (dev_rose and train_fell):
        return None
    usual = 0.003 if e.config.optimizer == "sgd" else 0.5
    return Finding(
        "overfit",
        f"Dev loss rose from {dev[best]:.3f} at epoch {best + 1:,} to {late_dev:.3f} at the end, while train loss fell "
        f"from {train[best]:.3f} to {late_train:.3f}. The saved checkpoint is the best one, but later epochs only "
        "learnt the training rows by heart.",
        {"weight_decay": max(usual, 3 * e.config.weight_decay)},
    )


def _imbalance(e: "Evidence") -> Finding | None:
    classes = e.dev["per_class"]
    largest = max(scores["rows"] for scores in classes.values())
    rare = {name: scores for name, scores in classes.items() if 10 <= scores["rows"] <= largest / 4}
    missed = {name: scores for name, scores in rare.items() if scores["recall"] < 0.35}
    accuracy_flatters = e.dev["accuracy"] >= e.dev["balanced_accuracy"] + 0.1
    if not (missed and accuracy_flatters and e.config.class_weight is None):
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
    if config.optimizer != "sgd":
        return 0.01
    return 0.2 if config.preset == "textbook" else 0.03


def _faster(config: Config) -> dict[str, Any]:
    """Larger steps, or more of them where they are large already."""
    wanted = {"lr": _usual_lr(config)}
    if config.optimizer == "sgd":
        wanted["lr"] *= 10 if config.activation == "sigmoid" else 1  # its slope is a quarter of tanh's
        wanted["momentum"] = 0.9
    raised = {key: value for key, value in wanted.items() if value > getattr(config, key)}
    return raised or {"epochs": 10 * config.epochs}


def _suited_init(activation: str) -> str:
    return "he" if "relu" in activation else "xavier"
