"""The network, its loss and its update rule as formulas."""

from mlpcls.config.schema import Config
from mlpcls.planning.presets import DECOUPLED
from mlpcls.playground.settings import has_constant_lr

SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
SEPARATOR = ",  "


def formulas(config: Config) -> dict[str, str]:
    return {"Network": _network(config), "Loss": _loss(config), "Update": _update(config)}


def _network(config: Config) -> str:
    n_layers = len(config.hidden_size)
    layers = [_layer(config, i) for i in range(1, n_layers + 1)]
    if n_layers > 2:
        layers[1:] = ["…", layers[-1]]
    output = "σ" if config.loss == "bce" else "softmax"
    return SEPARATOR.join([*layers, f"p = {output}({_affine(config, n_layers + 1)})"])


def _layer(config: Config, number: int) -> str:
    value = _affine(config, number)
    if config.activation != "identity":
        value = f"{'σ' if config.activation == 'sigmoid' else config.activation}({value})"
    if config.dropout:
        value = f"drop({value})"
    return f"h{number} = ".translate(SUBSCRIPTS) + value


def _affine(config: Config, number: int) -> str:
    product = f"W{number}x" if number == 1 else f"W{number}h{number - 1}"
    return (f"{product} + b{number}" if config.bias else product).translate(SUBSCRIPTS)


def _loss(config: Config) -> str:
    of_a_row = "−y log p − (1 − y) log(1 − p)" if config.loss == "bce" else "−Σₖ yₖ log pₖ"
    mean = "mean" if config.class_weight is None else "weighted mean"
    loss = f"L = {mean}({of_a_row})"
    if config.l1:
        loss += f" + {config.l1:g} Σ|W|"
    if config.label_smoothing:
        loss += f"{SEPARATOR}y smoothed by {config.label_smoothing:g}"
    is_coupled = config.weight_decay and config.optimizer not in DECOUPLED
    return f"{loss}{SEPARATOR}g = ∂L/∂θ" + (f" + {config.weight_decay:g} θ" if is_coupled else "")


def _update(config: Config) -> str:
    """θ is all weights and biases, and a hat marks Adam's bias correction."""
    decay = config.weight_decay if config.optimizer in DECOUPLED else 0
    rate = f"{config.lr:g}" if has_constant_lr(config) and not config.layer_rates else "ηₜ"
    mean = f"{config.momentum:g} m + {1 - config.momentum:.3g} g"
    squares = f"v ← {config.beta2:g} v + {1 - config.beta2:.3g} g²"

    def step(name: str, rate: str, direction: str) -> str:
        return f"{name} ← {name} − {rate} " + (
            f"({direction} + {decay:g} {name})" if decay else direction
        )

    if config.optimizer == "muon":
        hidden = step("W", rate, f"orth({mean})")
        others = step("θ", f"({rate}/4)", "m̂/√v̂")
        return SEPARATOR.join(
            [f"m ← {mean}", squares, f"hidden layers: {hidden}", f"the rest: {others}"]
        )
    if "adam" in config.optimizer:
        return SEPARATOR.join([f"m ← {mean}", squares, step("θ", rate, "m̂/√v̂")])
    parts = []
    direction = "g"
    if config.optimizer == "rmsprop":
        parts.append(squares)
        direction = "g/√v"
    if config.momentum:
        parts.append(f"m ← {config.momentum:g} m + {direction}")
        direction = "m"
    return SEPARATOR.join([*parts, step("θ", rate, direction)])
