"""Why a network underfits, and which settings to try.

No setting is suggested that is already in use, or that the user's own code ignores.
"""

from typing import Any, NamedTuple

import numpy as np

from mlpcls.config.schema import Config
from mlpcls.diagnostics.evidence import Evidence
from mlpcls.diagnostics.findings import Changes, Finding
from mlpcls.diagnostics.layer_statistics import Layer
from mlpcls.messages import count
from mlpcls.training.update_settings import DECOUPLED

RECTIFIERS = ("relu", "leaky_relu", "gelu", "silu", "elu", "softplus")

# Widths of hidden layers.
MIN_WIDTH = 3  # it takes three lines to enclose a region of the plane
NARROW_WIDTH = 4  # up to here, more epochs alone may not be enough
USUAL_WIDTH = 16  # the default
WIDE_SINGLE_LAYER = 100
WIDE_STACKED_LAYER = 32

DEEP = 4  # hidden layers

# The R² of a line from a unit's input to its output.
NEARLY_LINEAR = 0.9
EXACTLY_LINEAR = 1 - 1e-9  # which allows for rounding

# From these values on, a setting is blamed if the network underfits.
STRONG_DROPOUT = 0.6
STRONG_WEIGHT_DECAY = 0.005
STRONG_DECOUPLED_WEIGHT_DECAY = 0.5
STRONG_L1 = 0.002
NEGATIVE_BIAS = -1  # about as large as the standard deviation of a unit's input
LARGE_INPUT = 20
MOSTLY_CONSTANT = 0.8  # of a layer's units
MIN_TRAIN_MODE_GAP = 0.1  # in accuracy. Usual dropout costs a few points.
MAX_VARIANCE_GAIN = 4  # of a layer's initial weights. He's initialisation has 2.

ADAM_LR = 0.01
ADAPTIVE_LR = {"muon": 0.04, "adagrad": 0.1}  # the optimizers that want more than Adam
USUAL_MOMENTUM = 0.9
LOW_MOMENTUM = 0.8  # from here, the usual momentum makes steps at least twice as large
SPENT_LR_FRACTION = 1e-3  # of the highest rate: a thousand such epochs do as much as one before
MIN_SUGGESTED_EPOCHS = 100
MAX_SUGGESTED_EPOCHS = 100_000


class Advice(NamedTuple):
    cause: str
    changes: Changes


def with_other_repairs(run: Evidence, finding: Finding) -> Finding:
    """Extend a suggestion, so that it also repairs the config's other extreme settings.

    Advice on one fault does no good while another remains, and a higher learning rate can even
    make that one worse.
    """
    is_textbook_network = run.config.preset == "textbook" and run.can_set("hidden_size")
    if not is_textbook_network or not finding.changes or finding.code == "imbalance":
        return finding

    changes = dict(finding.changes)
    if run.underfits and finding.code not in ("diverged", "overfit"):
        fault = _fault_in_config(run.with_changes(changes))
        while fault:
            changes |= fault.changes
            fault = _fault_in_config(run.with_changes(changes))

    widths = run.with_changes(changes).config.hidden_size
    if finding.code == "undertrained" and widths and min(widths) <= NARROW_WIDTH:
        changes["hidden_size"] = [max(width, USUAL_WIDTH) for width in widths]

    usual = usual_lr(run.with_changes(changes).config)
    max_lr = usual if finding.code == "diverged" else 10 * usual
    is_extreme = not usual / 10 <= run.config.lr <= max_lr
    if is_extreme and "lr" not in changes and run.can_set("lr"):
        changes["lr"] = usual

    text = finding.evidence
    other_keys = [key for key in changes if key not in finding.changes]
    if other_keys:
        text += f" The suggestion also changes {' and '.join(other_keys)}."
    return Finding(finding.code, text, changes)


def without_ignored_keys(run: Evidence, finding: Finding) -> Finding:
    """Drop the keys that would have no effect, and say in words what to do in their place."""
    changes = {key: value for key, value in finding.changes.items() if run.can_set(key)}
    dropped = finding.changes.keys() - changes.keys()
    sentences = [finding.evidence]
    if "lr" in dropped:
        verb = "Lower" if finding.changes["lr"] < run.config.lr else "Raise"
        sentences.append(f"{verb} your optimizer's learning rate{_own_rates(run)}.")
    if "weight_decay" in dropped:
        sentences.append("Try more weight decay in your optimizer.")
    return Finding(finding.code, " ".join(sentences), changes)


def _own_rates(run: Evidence) -> str:
    """Return a clause on the learning rates that the user's optimizer showed, if it showed any."""
    if not run.history.has("lr"):
        return ""
    rates = run.history.lr
    start = f", which was {rates[0]:.4g}"
    if rates[-1] == rates[0]:
        return start
    last_useful_epoch = np.flatnonzero(rates > SPENT_LR_FRACTION * rates.max()).max(initial=0) + 1
    if last_useful_epoch < len(rates):
        return f"{start} at first, and next to nothing after epoch {last_useful_epoch:,}"
    return f"{start} at first, and {rates[-1]:.4g} at the end"


def why_it_underfits(run: Evidence) -> Advice:
    """Name the first cause that applies: an extreme setting, or else what the units do."""
    return (
        _fault_in_config(run)
        or _unknown_settings(run)
        or _constant_units(run)
        or _linear_units(run)
    )


def why_it_levelled_off(run: Evidence) -> Advice | None:
    """Name what keeps a trained network from fitting better, if anything can be named."""
    return _fault_in_config(run) or _unknown_settings(run) or _narrow_layers(run)


def unscaled_inputs(run: Evidence) -> Advice | None:
    """Blame inputs that are large and not scaled."""
    if run.config.scaling != "none" or run.input_size < LARGE_INPUT:
        return None
    cause = f"The inputs are not scaled, and one is about {run.input_size:,.0f} in size."
    return Advice(cause, {"scaling": "standard"})


def large_init(run: Evidence) -> Advice | None:
    """Blame initial weights under which the signal grows from layer to layer."""
    config = run.config
    if not run.can_set("init") or config.init != "normal" or len(config.hidden_size) < 2:
        return None
    variance_gain = config.init_std**2 * max(config.hidden_size)
    if variance_gain <= MAX_VARIANCE_GAIN:
        return None
    cause = "Initial weights this large multiply the signal in every layer, forwards and backwards."
    return Advice(cause, {"init": suited_init(config.activation)})


def faster(run: Evidence) -> Changes:
    """Suggest larger steps, or else more of them."""
    return _larger_steps(run) or more_epochs(run.config)


def more_epochs(config: Config) -> Changes:
    """Suggest ten times the epochs, unless there were so many that they can't be the fault."""
    n_epochs = max(10 * config.epochs, MIN_SUGGESTED_EPOCHS)
    if n_epochs > MAX_SUGGESTED_EPOCHS:
        return {}
    return {"epochs": n_epochs}


def _larger_steps(run: Evidence) -> Changes:
    """Suggest the usual learning rate and momentum, where they at least double the steps."""
    config = run.config
    is_sgd = config.optimizer == "sgd"
    lr = usual_lr(config)
    if is_sgd and config.activation == "sigmoid" and run.can_set("activation"):
        lr *= 10  # its slope is a quarter of tanh's

    changes: Changes = {}
    if lr >= 2 * config.lr:
        changes["lr"] = lr
    if is_sgd and config.momentum <= LOW_MOMENTUM:
        changes["momentum"] = USUAL_MOMENTUM
    return {key: value for key, value in changes.items() if run.can_set(key)}


def usual_lr(config: Config) -> float:
    """Return a learning rate that usually works for this optimizer and network."""
    if config.optimizer != "sgd":
        return ADAPTIVE_LR.get(config.optimizer, ADAM_LR)
    if config.preset != "textbook":  # whose batches are small
        return 0.03
    # Depth amplifies a step, and so does momentum, by 1 / (1 − momentum).
    lr = 0.2 if len(config.hidden_size) < DEEP else 0.05
    lr *= min(1, 10 * (1 - config.momentum))
    return float(f"{lr:.2g}")


def suited_init(activation: str) -> str:
    """Return the initialisation that keeps the signal's size through this activation."""
    return "he" if activation in RECTIFIERS else "xavier"


def only_changed(config: Config, **wanted: Any) -> Changes:
    """Return those of the wanted settings that the config doesn't have yet."""
    return {key: value for key, value in wanted.items() if value != getattr(config, key)}


def _fault_in_config(run: Evidence) -> Advice | None:
    """Blame the first setting that is enough to keep a network from fitting."""
    if run.can_set("hidden_size"):
        in_the_network = _weak_network(run.config)
    else:
        in_the_network = _weak_module(run)
    return in_the_network or _strong_regularisation(run) or unscaled_inputs(run) or large_init(run)


def _weak_network(config: Config) -> Advice | None:
    """Blame the layers of our own network, as the config describes them."""
    if not config.hidden_size:
        cause = "With no hidden layer, the boundary is linear."
        return Advice(cause, {"hidden_size": [USUAL_WIDTH]})
    if config.activation == "identity":
        cause = "Without activations, layers multiply into one linear map."
        return Advice(cause, {"activation": "tanh"})
    if min(config.hidden_size) < MIN_WIDTH:
        wider = [max(width, USUAL_WIDTH) for width in config.hidden_size]
        return Advice("A layer this narrow can hardly bend the boundary.", {"hidden_size": wider})
    if not config.bias:
        cause = "Without biases, every unit's hyperplane passes through the origin."
        return Advice(cause, {"bias": True})
    if config.activation == "sigmoid" and len(config.hidden_size) >= DEEP:
        return Advice("Each layer of sigmoids shrinks the gradient.", {"activation": "tanh"})
    has_negative_biases = config.bias_init is not None and config.bias_init <= NEGATIVE_BIAS
    if has_negative_biases and config.activation in RECTIFIERS:
        return Advice("Biases this negative leave the units inactive.", {"bias_init": 0})
    if config.init == "zeros":
        cause = "Units that start equal stay equal."
        return Advice(cause, {"init": suited_init(config.activation)})
    return None


def _weak_module(run: Evidence) -> Advice | None:
    """Blame the layers of a user's module, as they were measured. No setting changes those."""
    if not run.has_hidden_layers:
        cause = "Only one of the module's layers has weights that train. Add a hidden layer."
        return Advice(cause, {})
    if run.layers and all(map(_lacks_activation, run.layers)):
        cause = (
            "Without activations, layers multiply into one linear map. "
            "Put one after each hidden layer."
        )
        return Advice(cause, {})
    if any(layer.width < MIN_WIDTH for layer in run.layers):
        return Advice("A layer this narrow can hardly bend the boundary. Give it more units.", {})
    if _is_worse_in_train_mode(run):
        cause = "It scores far worse in train mode than in eval mode, as with too much dropout."
        return Advice(cause, {})
    return None


def _lacks_activation(layer: Layer) -> bool:
    """Whether each unit's output is a line in its input, and not just because it hardly varies."""
    is_linear = layer.r_squared.min() > EXACTLY_LINEAR
    return bool(is_linear and not layer.dead and layer.constant < MOSTLY_CONSTANT)


def _is_worse_in_train_mode(run: Evidence) -> bool:
    """Whether the train accuracy, which is measured during the steps, stays far below dev's."""
    if run.dev is None:
        return False
    train, dev = run.history.curves("accuracy")
    middle = len(train) // 2
    gap = np.median(dev[middle:] - train[middle:])
    largest_standard_error = 0.5 / np.sqrt(len(run.dev.labels))
    return bool(gap > max(MIN_TRAIN_MODE_GAP, 3 * largest_standard_error))


def _strong_regularisation(run: Evidence) -> Advice | None:
    """Blame dropout or a penalty on the weights."""
    config = run.config
    if config.dropout >= STRONG_DROPOUT and run.can_set("dropout"):
        cause = "Dropout this strong leaves too few units in a step to bend the boundary."
        return Advice(cause, {"dropout": 0})
    strong_decay = STRONG_WEIGHT_DECAY
    if config.optimizer in DECOUPLED:
        strong_decay = STRONG_DECOUPLED_WEIGHT_DECAY
    if config.weight_decay >= strong_decay:
        cause = "Weight decay this strong keeps the weights too small."
        return Advice(cause, {"weight_decay": strong_decay / 10})
    if config.l1 >= STRONG_L1:
        return Advice("An L1 penalty this strong keeps the weights too small.", {"l1": 0})
    return None


def _unknown_settings(run: Evidence) -> Advice | None:
    """Say where to look if the user's optimizer trained, since its settings can't be ruled out."""
    if not run.has_own_optimizer:
        return None
    cause = (
        f"Check your optimizer's learning rate{_own_rates(run)}. Steps that are too small or too "
        "large can cause this, and so can strong weight decay, poor initial weights, too few "
        "units or too few epochs."
    )
    return Advice(cause, {})


def _constant_units(run: Evidence) -> Advice | None:
    """Blame the initial values, if most units of a layer ignore their inputs."""
    indices = np.flatnonzero([layer.constant >= MOSTLY_CONSTANT for layer in run.layers])
    if len(indices) == 0:
        return None
    number = indices[0] + 1
    cause = f"Most units of hidden layer {number} give nearly the same output for every row."
    if not run.can_set("init"):
        return Advice(f"{cause} Check the module's initial weights and biases.", {})
    if run.config.bias_init:
        return Advice(cause, {"bias_init": 0})
    init = suited_init(run.config.activation)
    if init == run.config.init:
        return None
    return Advice(cause, {"init": init})


def _linear_units(run: Evidence) -> Advice:
    """Count the units that are nonlinear, and advise more training or more units."""
    if not run.layers:
        return Advice("It may need more training.", faster(run))

    r_squared = np.concatenate([layer.r_squared for layer in run.layers])
    n_nonlinear = int((r_squared < NEARLY_LINEAR).sum())
    if n_nonlinear == 0:
        percent = min(99, int(100 * r_squared.min()))
        cause = (
            "Over the training rows every unit is nearly linear: a line explains at least "
            f"{percent}% of its output's variance. Units become nonlinear as their weights grow, "
            "which takes a higher learning rate or more epochs."
        )
        return Advice(cause, faster(run))

    cause = (
        "Units that are clearly nonlinear over the training rows: "
        f"{n_nonlinear:,} of {len(r_squared):,}."
    )
    widths = [layer.width for layer in run.layers]
    if not run.can_set("hidden_size") or min(widths) >= USUAL_WIDTH:
        return Advice(f"{cause} More training may put them to use.", faster(run))
    return Advice(f"{cause} A wider network has more of them.", {"hidden_size": _widened(widths)})


def _narrow_layers(run: Evidence) -> Advice | None:
    """Blame the number of units, unless every layer is wide already."""
    widths = [layer.width for layer in run.layers]
    wider = _widened(widths)
    if wider == widths:
        return None
    cause = (
        f"Its narrowest hidden layer has {count(min(widths), 'unit')}, "
        "and more units can bend the boundary in more places."
    )
    if not run.can_set("hidden_size"):
        return Advice(cause, {})
    return Advice(cause, {"hidden_size": wider} | _larger_steps(run))


def _widened(widths: list[int]) -> list[int]:
    """Return widths that are enough for most boundaries. A lone layer needs more than stacked."""
    wide = WIDE_SINGLE_LAYER if len(widths) == 1 else WIDE_STACKED_LAYER
    return [max(width, wide) for width in widths]
