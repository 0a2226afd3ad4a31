"""What to try for each finding. No setting is suggested that is already in use, or that a user's module ignores."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mlpcls.config.schema import Config

if TYPE_CHECKING:
    from mlpcls.diagnostics.evidence import Evidence

STRAIGHT = 0.9  # a unit is nearly straight if a line in its input explains this share of its output's variance
LARGE_INPUT = 20.0
STRONG_L1 = 0.002
STRONG_DROPOUT = 0.6
RECTIFIERS = ("relu", "leaky_relu", "gelu", "silu", "elu", "softplus")  # each passes on about half of its inputs


class Remedy(NamedTuple):
    cause: str
    changes: dict[str, Any]


def for_divergence(e: "Evidence") -> Remedy:
    config = e.config
    if scaling := _for_large_inputs(e):
        return scaling
    is_amplified = not e.is_own and config.init == "normal" and len(config.hidden_size) > 1
    if is_amplified and config.init_std**2 * max(config.hidden_size) > 4:
        return Remedy(
            "Initial weights this large multiply the signal in every layer, forwards and backwards.",
            {"init": _suited_init(config.activation)},
        )
    cause = "Each step overshoots, and so makes the next one larger."
    if e.is_own:
        cause += " If a smaller lr doesn't help, look at the module's initial weights and at any hand-written backward."
    return Remedy(cause, {"lr": min(config.lr / 10, _usual_lr(config) / 2)})


def for_copies(e: "Evidence") -> Remedy:
    if e.is_own:
        return Remedy("Give the module's weights random initial values.", {})
    return Remedy("", {"init": "tabular" if e.config.preset == "tabular" else _suited_init(e.config.activation)})


def for_dead_units(e: "Evidence") -> Remedy:
    config = e.config
    if not e.is_own and (config.bias_init or 0) < 0:
        return Remedy("Negative biases can put units there.", {"bias_init": 0})
    if config.lr > _usual_lr(config):
        return Remedy("Large steps can push units there.", {"lr": _usual_lr(config) / 4})
    leak = "A leaky ReLU keeps a small slope below 0."
    if e.is_own:
        return Remedy(f"Look at the module's initial biases. {leak}", {})
    return Remedy(leak, _new(config, activation="leaky_relu", init="he"))


def for_vanishing(e: "Evidence") -> Remedy:
    config = e.config
    if e.is_own:
        return Remedy("Use tanh or ReLU rather than sigmoids, larger initial weights, or batch norm.", {})
    activation = "tanh" if config.activation in ("sigmoid", "identity", "softplus") else config.activation
    if changes := _new(config, activation=activation, init=_suited_init(activation)):
        return Remedy("", changes | _new(config, lr=min(config.lr, 0.05)))
    return Remedy("", {"hidden_size": list(config.hidden_size[: len(config.hidden_size) // 2])})


def for_a_stuck_network(e: "Evidence") -> Remedy:
    """Why a network does no better than a line, or than a guess."""
    in_the_config = _for_the_design(e) or _for_penalties(e.config) or _for_large_inputs(e)
    return in_the_config or _for_wild_steps(e) or _for_flat_units(e) or _for_units(e)


def for_a_blank_table(e: "Evidence") -> str:
    return (
        "A linear model and nearest neighbours do no better, so the columns probably say little about the label. "
        "Check that the target is the right column, that the labels weren't sorted or joined apart from their rows, "
        "and that no telling column was dropped. A faint pattern may also need more rows."
        if e.config.dataset.path
        else "A linear model and nearest neighbours do no better, so the noise probably hides the pattern."
    )


def more_training(e: "Evidence") -> dict[str, Any]:
    is_slow = e.config.lr < _usual_lr(e.config) / 4
    return _faster(e) if is_slow else {"epochs": max(10 * e.config.epochs, 100)}


def more_decay(config: Config) -> dict[str, Any]:
    usual = 0.5 if config.optimizer == "adamw" else 0.003  # the others add their decay to the gradient
    return {"weight_decay": max(usual, 3 * config.weight_decay)}


def _for_the_design(e: "Evidence") -> Remedy | None:
    one_map = "With no activation between them, layers multiply into one linear map."
    narrow = "A layer this narrow can hardly bend the boundary."
    if e.is_own:
        if e.gradient_sizes.shape[1] == 1:
            return Remedy("Only one of the module's layers has weights that train. Add a hidden layer.", {})
        if e.layers and all(layer.straightness.min() > 1 - 1e-9 and not layer.silent for layer in e.layers):
            return Remedy(f"{one_map} Put one, such as tanh or ReLU, after each hidden layer.", {})
        return Remedy(f"{narrow} Give it more units.", {}) if any(layer.width < 3 for layer in e.layers) else None
    if not e.config.hidden_size:
        return Remedy("With no hidden layer, the boundary is straight.", {"hidden_size": 16})
    if e.config.activation == "identity":
        return Remedy(one_map, {"activation": "tanh"})
    if min(e.config.hidden_size) < 3:
        return Remedy(narrow, {"hidden_size": [max(width, 16) for width in e.config.hidden_size]})
    if e.config.dropout >= STRONG_DROPOUT:
        return Remedy("Dropout this strong leaves too few units in a step to bend the boundary.", {"dropout": 0.1})
    if not e.config.bias:
        return Remedy("Without biases, every unit's bend passes through the origin.", {"bias": True})
    return None


def _for_penalties(config: Config) -> Remedy | None:
    if config.weight_decay >= (0.5 if config.optimizer == "adamw" else 0.005):
        return Remedy("Weight decay this strong keeps the weights too small to bend the boundary.", {"weight_decay": 0})
    if config.l1 >= STRONG_L1:
        return Remedy("An L1 penalty this strong keeps the weights too small to bend the boundary.", {"l1": 0})
    return None


def _for_large_inputs(e: "Evidence") -> Remedy | None:
    if e.config.scaling != "none" or e.input_size < LARGE_INPUT:
        return None
    return Remedy(f"The inputs are not scaled, and one is about {e.input_size:,.0f} in size.", {"scaling": "standard"})


def _for_wild_steps(e: "Evidence") -> Remedy | None:
    """Steps of a fitting size lower the loss, and never leave it above that of a guess."""
    late_loss = np.median(e.history.train_loss[len(e.history) // 2 :])
    is_thrown_about = late_loss > 1.05 * e.guessing_loss or late_loss > 1.25 * e.history.train_loss.min()
    is_far_too_large = e.config.lr > 50 * _usual_lr(e.config)
    if not (is_far_too_large or (is_thrown_about and e.config.lr > _usual_lr(e.config))):
        return None
    return Remedy(
        f"The steps look too large: the train loss stayed near {late_loss:.3g}.", {"lr": _usual_lr(e.config) / 2}
    )


def _for_flat_units(e: "Evidence") -> Remedy | None:
    number = next((number for number, layer in enumerate(e.layers, start=1) if layer.flat >= 0.8), None)
    if number is None:
        return None
    told = f"Most units of hidden layer {number} give nearly the same output for every row, so little gets through it."
    if e.is_own:
        return Remedy(f"{told} Look at the module's initial weights and biases.", {})
    changes = {"bias_init": 0} if e.config.bias_init else _new(e.config, init=_suited_init(e.config.activation))
    return Remedy(told, changes) if changes else None


def _for_units(e: "Evidence") -> Remedy:
    if not e.layers:
        return Remedy("", _faster(e))
    straightness = np.concatenate([layer.straightness for layer in e.layers])
    n_bent = int((straightness < STRAIGHT).sum())
    weights = f"The first layer's weights are about {e.layers[0].weight_size:.2g} in size."
    if not n_bent:
        return Remedy(
            f"Over the training rows every unit is nearly straight: a line explains at least "
            f"{min(99, int(100 * straightness.min()))}% of how its output varies. {weights} "
            "Units bend as their weights grow, which takes larger steps or more of them.",
            _faster(e),
        )
    told = f"Units that clearly bend over the training rows: {n_bent:,} of {len(straightness):,}. {weights}"
    narrowest = min(layer.width for layer in e.layers)
    if narrowest >= 16 or e.is_own:
        return Remedy(f"{told} Further training may put those bends to use.", _faster(e))
    wider = [max(layer.width, 100) for layer in e.layers]
    return Remedy(f"{told} More units give training more bends to choose from.", {"hidden_size": wider})


def _faster(e: "Evidence") -> dict[str, Any]:
    """Steps that are at least twice as large, or else more of them."""
    config = e.config
    lr = _usual_lr(config)
    if config.optimizer == "sgd" and config.activation == "sigmoid" and not e.is_own:
        lr *= 10  # its slope is a quarter of tanh's
    changes: dict[str, Any] = {"lr": lr} if lr >= 2 * config.lr else {}
    if config.optimizer == "sgd" and config.momentum <= 0.8:
        changes["momentum"] = 0.9
    return changes or {"epochs": 10 * config.epochs}


def _usual_lr(config: Config) -> float:
    if config.optimizer != "sgd":
        return 0.01
    return 0.2 if config.preset == "textbook" else 0.03


def _suited_init(activation: str) -> str:
    return "he" if activation in RECTIFIERS else "xavier"


def _new(config: Config, **wanted: Any) -> dict[str, Any]:
    return {key: value for key, value in wanted.items() if value != getattr(config, key)}
