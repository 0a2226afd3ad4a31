"""Why a run went wrong, with evidence from train and dev rows and one thing to try. Silence beats a false alarm.

No setting is suggested that is already in use, or that a user's module ignores.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mlpcls.config.schema import Config
from mlpcls.config.yaml_text import as_setting
from mlpcls.messages import count, shell_word
from mlpcls.metrics import History
from mlpcls.training.update_settings import DECOUPLED

if TYPE_CHECKING:  # the second process makes Findings too, and must not load PyTorch for that
    from mlpcls.diagnostics.layer_statistics import Layer

STEEP_FALL = 0.15
SLOW_FALL = 0.03
NEARLY_LINEAR = 0.9  # the R² of a line from a unit's input to its output
RECTIFIERS = ("relu", "leaky_relu", "gelu", "silu", "elu", "softplus")

Advice = tuple[str, dict[str, Any]]  # the likely cause, and the settings to try


@dataclass(frozen=True)
class Finding:
    code: str
    evidence: str
    changes: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        settings = [f"{key}={as_setting(value)}" for key, value in self.changes.items()]
        advice = " ".join(f"--set {shell_word(each)}" for each in settings)
        return {
            "code": self.code,
            "message": self.evidence + (f" Try: {advice}" if advice else ""),
            "set": settings,
        }


@dataclass(frozen=True)
class DevEvidence:
    """How the network does on the dev rows, by itself and against the baselines."""

    labels: np.ndarray
    predictions: np.ndarray
    accuracy: float
    score: str  # in words: the accuracy, or the cost per row
    is_at_chance: bool
    agreement: float  # the share of rows on which it predicts what the linear model does
    is_linear: (
        bool  # it acts as the linear model does, though nearest neighbours are clearly better
    )
    better_baseline: str | None  # in words: the one that is clearly better, and by how much


@dataclass(frozen=True)
class Evidence:
    config: Config
    classes: list[str]
    ignored_keys: frozenset[
        str
    ]  # which have no effect, since the user's own code takes their place
    is_portfolio: bool  # then the config, the history and the layers are only those of one recipe
    history: History
    chance_loss: float  # of a model that knows only the classes' sizes
    input_size: float  # the largest root mean square of a numeric input
    gradient_sizes: np.ndarray  # [snapshots, weight matrices]
    layers: "list[Layer]"
    dev: DevEvidence | None
    module_problems: tuple[str, ...] = ()  # found in a user's module before training

    def can_set(self, key: str) -> bool:
        """Whether this config key has any effect on the run."""
        return key not in self.ignored_keys

    @property
    def underfits(self) -> bool:
        """Without dev rows to compare the baselines on, the train loss must tell."""
        if self.dev is None:
            return bool(self.history.train_loss[-1] > self.chance_loss / 2)
        return self.dev.better_baseline is not None


def diagnose(e: Evidence) -> list[Finding]:
    """Causes come before symptoms: a broken network is slow and linear too, and saying so would distract."""
    if e.module_problems:
        return [Finding("module", " ".join(e.module_problems), {})]
    if cause := _symmetric(e) or _dead(e) or _vanishing(e) or _unstable(e):
        return [_with_other_repairs(e, cause)]
    if e.dev is None:
        return []
    if e.is_portfolio:  # one recipe's curves say little about the whole
        found = [_guessing(e, e.dev) or _imbalance(e, e.dev)]
    # A loss that falls steeply explains a linear boundary. One that falls slowly is explained by it.
    elif (
        stuck := _undertrained(e, e.dev, STEEP_FALL)
        or _linear(e, e.dev)
        or _undertrained(e, e.dev, SLOW_FALL)
    ):
        found = [stuck, _overfit(e)]
    elif guessing := _guessing(e, e.dev):
        found = [guessing]
    else:
        found = [_overfit(e), _imbalance(e, e.dev)]
    return [_with_other_repairs(e, finding) for finding in found if finding]


def diverged(e: Evidence) -> Finding:
    losses = e.history.train_loss
    text = f"Training diverged in epoch {len(losses):,}."
    if len(losses) > 1:
        lowest = int(losses[:-1].argmin())
        ending = f"to {losses[-1]:.3g}" if np.isfinite(losses[-1]) else "until it overflowed"
        text += f" The train loss grew from {losses[lowest]:.3g} in epoch {lowest + 1:,} {ending}."
    sizes = e.gradient_sizes.max(axis=1)
    if np.isfinite(sizes[0]):
        peak = sizes[np.isfinite(sizes)].max()
        growth = f", and grew to {peak:.2g}" if peak > 2 * sizes[0] else ""
        text += f" The largest layer's gradient was {sizes[0]:.2g} at the start{growth}."
    overshoot = "Each step overshoots, and so makes the next one larger."
    if not e.can_set("init"):
        overshoot += " If a smaller lr doesn't help, check the module's initial weights and any hand-written backward."
    overshoot = " ".join(e.module_problems) or overshoot
    lr = min(e.config.lr / 10, _usual_lr(e.config) / 2)
    cause, changes = _unscaled_inputs(e) or _large_init(e) or (overshoot, {"lr": lr})
    if e.is_portfolio and changes.keys() - {"scaling"}:
        cause += " With such a setting, one network trains in place of the portfolio."
    return _with_other_repairs(e, Finding("diverged", f"{text} {cause}", changes))


def _symmetric(e: Evidence) -> Finding | None:
    for number, layer in enumerate(e.layers, start=1):
        if layer.copied > 0.5:
            text = (
                f"In hidden layer {number}, {round(layer.copied * layer.width)} of {layer.width} units are copies of "
                "one another. Units that start equal get equal gradients, so they never come to differ."
            )
            if not e.can_set("init"):
                return Finding(
                    "symmetric", f"{text} Give the module's weights random initial values.", {}
                )
            init = "tabular" if e.config.preset == "tabular" else _suited_init(e.config.activation)
            return Finding("symmetric", text, {"init": init})
    return None


def _dead(e: Evidence) -> Finding | None:
    config = e.config
    if not e.layers or not (not e.can_set("activation") or config.activation == "relu"):
        return None
    number, layer = max(enumerate(e.layers, start=1), key=lambda each: each[1].dead)
    if not (layer.dead >= 0.8 or (layer.dead > 0.5 and e.underfits)):
        return None
    text = (
        f"In hidden layer {number}, {round(layer.dead * layer.width)} of {layer.width} ReLU units output 0 for "
        "every training row, so no gradient reaches them."
    )
    if e.can_set("bias_init") and (config.bias_init or 0) < 0:
        return Finding("dead", f"{text} Negative biases can cause that.", {"bias_init": 0})
    if config.lr > _usual_lr(config):
        return Finding(
            "dead", f"{text} A high learning rate can cause that.", {"lr": _usual_lr(config) / 4}
        )
    text += " A leaky ReLU keeps a small slope below 0."
    if not e.can_set("activation"):
        return Finding("dead", f"{text} Check the module's initial biases too.", {})
    return Finding("dead", text, _changed(config, activation="leaky_relu", init="he"))


def _vanishing(e: Evidence) -> Finding | None:
    """The start is what counts: once the last layer has learnt the classes' shares, its gradient is tiny too."""
    config = e.config
    reached = np.flatnonzero(
        e.gradient_sizes[:, 0] > 0
    )  # a last layer of zeros passes nothing back at first
    if len(e.layers) < 2 or not len(reached):
        return None
    first, last = e.gradient_sizes[reached[0], [0, -1]]
    if not (last >= 300 * first and e.layers[0].rotation < 0.1 and e.underfits):
        return None
    text = (
        f"At the start, the first layer's gradient was {float(f'{last / first:.2g}'):,.0f} times smaller than the last "
        f"layer's ({first:.1e} against {last:.1e}). Its weights hardly changed in {count(len(e.history), 'epoch')}."
    )
    if not e.can_set("activation"):
        return Finding(
            "vanishing", f"{text} Try tanh or ReLU, larger initial weights, or batch norm.", {}
        )
    activation = (
        "tanh" if config.activation in ("sigmoid", "identity", "softplus") else config.activation
    )
    if changes := _changed(config, activation=activation, init=_suited_init(activation)):
        return Finding("vanishing", text, changes | _changed(config, lr=min(config.lr, 0.05)))
    return Finding(
        "vanishing", text, {"hidden_size": list(config.hidden_size[: len(config.hidden_size) // 2])}
    )


def _unstable(e: Evidence) -> Finding | None:
    """A suitable learning rate lowers the loss, and never leaves it above chance level."""
    losses = e.history.train_loss
    usual = _usual_lr(e.config)
    late_loss = np.median(losses[len(losses) // 2 :])
    has_risen = late_loss > 1.1 * losses[: 1 + len(losses) // 2].min()
    has_spiked = losses.max() > 2 * max(e.chance_loss, losses[0])
    overshoots = has_risen or has_spiked or e.config.lr > 50 * usual
    is_harmed = late_loss > 1.05 * e.chance_loss or (e.underfits and not _is_falling(e, STEEP_FALL))
    if e.is_portfolio or e.config.lr <= usual or not (overshoots and is_harmed):
        return None
    text = (
        f"The learning rate is too high, so the steps overshoot. The train loss ended at {losses[-1]:.3f}, and "
        f"guessing gets {e.chance_loss:.3f}."
    )
    return Finding("unstable", text, {"lr": min(usual, e.config.lr / 4)})


def _linear(e: Evidence, dev: DevEvidence) -> Finding | None:
    has_hidden_layers = e.gradient_sizes.shape[1] > 1
    if not (has_hidden_layers and dev.is_linear):
        return None
    cause, changes = _why_it_underfits(e)
    text = (
        f"The network is no better than a linear model, and agrees with one on {dev.agreement:.0%} of dev rows. "
        f"Its dev {dev.score}, and {dev.better_baseline}. {cause}"
    )
    return Finding("linear", text, changes)


def _undertrained(e: Evidence, dev: DevEvidence, least_fall: float) -> Finding | None:
    stopped_early = len(e.history) < e.config.epochs
    if stopped_early or not e.underfits or not _is_falling(e, least_fall):
        return None
    train = e.history.train_loss
    n_late = _n_late_epochs(e)
    text = (
        f"The train loss was still falling at the end, from {train[-1 - n_late]:.4f} to {train[-1]:.4f} in the last "
        f"{n_late:,} of {len(train):,} epochs. Its dev {dev.score}, and {dev.better_baseline}."
    )
    is_slow = e.config.lr < _usual_lr(e.config) / 4
    return Finding(
        "undertrained", text, _faster(e) if is_slow else {"epochs": max(10 * e.config.epochs, 100)}
    )


def _guessing(e: Evidence, dev: DevEvidence) -> Finding | None:
    if len(dev.labels) < 20 or not dev.is_at_chance:
        return None
    text = (
        f"The model does no better than guessing. Its dev accuracy is {dev.accuracy:.3f}, the majority class makes up "
        f"{np.bincount(dev.labels).max() / len(dev.labels):.3f} of dev rows, and its ROC AUC is at chance level."
    )
    if e.underfits:
        cause, changes = ("", {}) if e.is_portfolio else _why_it_underfits(e)
        text += f" Yet there is something to learn: {dev.better_baseline}. {cause}"
        return Finding("guessing", text.rstrip(), changes)
    text += " A linear model and nearest neighbours do no better, so "
    if not e.config.dataset.path:
        return Finding("guessing", f"{text}the noise probably hides the pattern.", {})
    text += (
        "the columns probably say little about the label. Check that the target is the right column, that each label "
        "is still in its own row, and that no useful column was dropped. A weak pattern may also need more rows."
    )
    return Finding("guessing", text, {})


def _overfit(e: Evidence) -> Finding | None:
    train, dev = e.history.curves("loss")
    best = int(dev.argmin())
    n_late = max(1, len(dev) // 10)
    late_train = max(np.median(train[-n_late:]), train[-1])
    late_dev = min(np.median(dev[-n_late:]), dev[-1])  # no single noisy epoch decides
    if not (late_dev >= 1.25 * dev[best] + 0.05 and late_train <= 0.8 * train[best]):
        return None
    text = (
        f"Dev loss rose from {dev[best]:.3f} at epoch {best + 1:,} to {dev[-1]:.3f} at the end, while train loss fell "
        f"from {train[best]:.3f} to {train[-1]:.3f}. The saved checkpoint is the best one, but later epochs only "
        "memorised the training rows."
    )
    usual = (
        0.5 if e.config.optimizer in DECOUPLED else 0.003
    )  # the others add their decay to the gradient
    return Finding("overfit", text, {"weight_decay": max(usual, 3 * e.config.weight_decay)})


def _imbalance(e: Evidence, dev: DevEvidence) -> Finding | None:
    has_chosen = (
        e.config.costs is not None
        or e.config.class_weight is not None
        or e.config.monitor == "roc_auc"
    )
    sizes = np.bincount(dev.labels, minlength=len(e.classes))
    found = np.bincount(dev.labels[dev.predictions == dev.labels], minlength=len(e.classes))
    recall = found / np.maximum(sizes, 1)
    missed = np.flatnonzero((sizes >= 10) & (sizes <= sizes.max() / 4) & (recall < 0.35))
    if has_chosen or not len(missed) or dev.accuracy < recall[sizes > 0].mean() + 0.1:
        return None
    worst = missed[recall[missed].argmin()]
    text = (
        f"Dev accuracy is {dev.accuracy:.3f}, but the model finds {found[worst]:,} of the {sizes[worst]:,} dev rows of "
        f"class {e.classes[worst]!r}; the largest class has {sizes.max():,}. If a false negative costs more than a "
        "false positive, say so with costs. `predict` and `evaluate` take it too, so you needn't train again."
    )
    return Finding("imbalance", text, {"costs": "balanced"})


def _is_falling(e: Evidence, least_fall: float) -> bool:
    """Whether both losses fell in the late epochs: the train loss by this share, or by a tenth of its whole fall."""
    if len(e.history) < 2:
        return False
    train, dev = e.history.curves("loss")
    before = -1 - _n_late_epochs(e)
    late_fall = train[before] - train[-1]
    whole_fall = train[0] - train[-1]
    train_is_falling = late_fall > least_fall * train[before] or late_fall > max(
        0.1 * whole_fall, 1e-4
    )
    is_steady = (
        train[-1] <= 1.1 * train.min() and train[before:].max() <= 1.5 * train[before]
    )  # no lucky last jump
    return bool(whole_fall > 0 and train_is_falling and is_steady and dev[-1] < dev[before])


def _n_late_epochs(e: Evidence) -> int:
    """A falling learning rate ends flat by design, so there the whole second half is looked at."""
    return max(1, len(e.history) // (5 if e.config.schedule == "constant" else 2))


def _with_other_repairs(e: Evidence, finding: Finding) -> Finding:
    """Advice on one fault does no good while another remains, and a higher rate can even make that one worse."""
    if (
        not e.can_set("hidden_size")
        or e.config.preset != "textbook"
        or not finding.changes
        or finding.code == "imbalance"
    ):
        return finding
    changes = dict(finding.changes)
    is_stuck = e.underfits and finding.code not in ("diverged", "overfit")
    while is_stuck and (
        fault := _fault_in_config(replace(e, config=e.config.model_copy(update=changes)))
    ):
        changes |= fault[1]
    usual = _usual_lr(e.config.model_copy(update=changes))
    most = usual if finding.code == "diverged" else 10 * usual
    if "lr" not in changes and not usual / 10 <= e.config.lr <= most:
        changes["lr"] = usual
    others = " and ".join(key for key in changes if key not in finding.changes)
    note = f" The suggestion also changes {others}." if others else ""
    return Finding(finding.code, finding.evidence + note, changes)


def _why_it_underfits(e: Evidence) -> Advice:
    return _fault_in_config(e) or _constant_units(e) or _linear_units(e)


def _fault_in_config(e: Evidence) -> Advice | None:
    in_the_network = _weak_module(e) if not e.can_set("hidden_size") else _weak_network(e.config)
    return (
        in_the_network or _strong_regularisation(e.config) or _unscaled_inputs(e) or _large_init(e)
    )


def _weak_module(e: Evidence) -> Advice | None:
    if e.gradient_sizes.shape[1] == 1:
        return "Only one of the module's layers has weights that train. Add a hidden layer.", {}
    if e.layers and all(layer.r_squared.min() > 1 - 1e-9 and not layer.dead for layer in e.layers):
        return (
            "Without activations, layers multiply into one linear map. Put one after each hidden layer.",
            {},
        )
    if any(layer.width < 3 for layer in e.layers):
        return "A layer this narrow can hardly bend the boundary. Give it more units.", {}
    return None


def _weak_network(config: Config) -> Advice | None:
    if not config.hidden_size:
        return "With no hidden layer, the boundary is linear.", {"hidden_size": [16]}
    if config.activation == "identity":
        return "Without activations, layers multiply into one linear map.", {"activation": "tanh"}
    if min(config.hidden_size) < 3:
        wider = [max(width, 16) for width in config.hidden_size]
        return "A layer this narrow can hardly bend the boundary.", {"hidden_size": wider}
    if not config.bias:
        return "Without biases, every unit's hyperplane passes through the origin.", {"bias": True}
    if config.activation == "sigmoid" and len(config.hidden_size) >= 4:
        return "Each layer of sigmoids shrinks the gradient.", {"activation": "tanh"}
    if config.activation in RECTIFIERS and (config.bias_init or 0) <= -1:
        return "Biases this negative leave the units inactive.", {"bias_init": 0}
    if config.init == "zeros":
        return "Units that start equal stay equal.", {"init": _suited_init(config.activation)}
    return None


def _strong_regularisation(config: Config) -> Advice | None:
    if config.dropout >= 0.6:
        return "Dropout this strong leaves too few units in a step to bend the boundary.", {
            "dropout": 0
        }
    too_much = 0.5 if config.optimizer in DECOUPLED else 0.005
    if config.weight_decay >= too_much:
        return "Weight decay this strong keeps the weights too small.", {
            "weight_decay": too_much / 10
        }
    if config.l1 >= 0.002:
        return "An L1 penalty this strong keeps the weights too small.", {"l1": 0}
    return None


def _unscaled_inputs(e: Evidence) -> Advice | None:
    if e.config.scaling != "none" or e.input_size < 20:
        return None
    return f"The inputs are not scaled, and one is about {e.input_size:,.0f} in size.", {
        "scaling": "standard"
    }


def _large_init(e: Evidence) -> Advice | None:
    config = e.config
    is_deep_and_normal = (
        e.can_set("init") and config.init == "normal" and len(config.hidden_size) > 1
    )
    if not is_deep_and_normal or config.init_std**2 * max(config.hidden_size) <= 4:
        return None
    cause = "Initial weights this large multiply the signal in every layer, forwards and backwards."
    return cause, {"init": _suited_init(config.activation)}


def _constant_units(e: Evidence) -> Advice | None:
    number = next(
        (number for number, layer in enumerate(e.layers, start=1) if layer.constant >= 0.8), None
    )
    if number is None:
        return None
    cause = f"Most units of hidden layer {number} give nearly the same output for every row."
    if not e.can_set("init"):
        return f"{cause} Check the module's initial weights and biases.", {}
    changes = (
        {"bias_init": 0}
        if e.config.bias_init
        else _changed(e.config, init=_suited_init(e.config.activation))
    )
    return (cause, changes) if changes else None


def _linear_units(e: Evidence) -> Advice:
    if not e.layers:
        return "It may need more training.", _faster(e)
    r_squared = np.concatenate([layer.r_squared for layer in e.layers])
    n_nonlinear = int((r_squared < NEARLY_LINEAR).sum())
    if not n_nonlinear:
        cause = (
            f"Over the training rows every unit is nearly linear: a line explains at least "
            f"{min(99, int(100 * r_squared.min()))}% of its output's variance. Units become nonlinear as their "
            "weights grow, which takes a higher learning rate or more epochs."
        )
        return cause, _faster(e)
    cause = f"Units that are clearly nonlinear over the training rows: {n_nonlinear:,} of {len(r_squared):,}."
    if not e.can_set("hidden_size") or min(layer.width for layer in e.layers) >= 16:
        return f"{cause} More training may put them to use.", _faster(e)
    wider = [max(layer.width, 100 if len(e.layers) == 1 else 32) for layer in e.layers]
    return f"{cause} A wider network has more of them.", {"hidden_size": wider}


def _faster(e: Evidence) -> dict[str, Any]:
    """Steps that are at least twice as large, or else more of them."""
    config = e.config
    lr = _usual_lr(config)
    if config.optimizer == "sgd" and config.activation == "sigmoid" and e.can_set("activation"):
        lr *= 10  # its slope is a quarter of tanh's
    changes: dict[str, Any] = {"lr": lr} if lr >= 2 * config.lr else {}
    if config.optimizer == "sgd" and config.momentum <= 0.8:
        changes["momentum"] = 0.9
    return changes or {"epochs": 10 * config.epochs}


def _usual_lr(config: Config) -> float:
    if config.optimizer != "sgd":
        return 0.04 if config.optimizer == "muon" else 0.01
    if config.preset != "textbook":
        return 0.03
    # Depth amplifies a step, and so does momentum, by 1 / (1 − momentum).
    lr = (0.2 if len(config.hidden_size) < 4 else 0.05) * min(1, 10 * (1 - config.momentum))
    return float(f"{lr:.2g}")


def _suited_init(activation: str) -> str:
    return "he" if activation in RECTIFIERS else "xavier"


def _changed(config: Config, **wanted: Any) -> dict[str, Any]:
    return {key: value for key, value in wanted.items() if value != getattr(config, key)}
