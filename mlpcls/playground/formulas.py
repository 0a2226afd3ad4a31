"""The network, its loss and its update rule as formulas."""

from mlpcls.config.schema import Config
from mlpcls.playground.settings import has_constant_lr
from mlpcls.teaching.update_formula import direction_formula, step_formula
from mlpcls.training.update_settings import ADAMW_SHARE, DECOUPLED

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
    if config.norm != "none":
        value = f"{config.norm}norm({value})"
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
    gradient = "∂L/∂θ" if config.clip is None else f"clip(∂L/∂θ, {config.clip:g})"
    return f"{loss}{SEPARATOR}g = {gradient}" + (
        f" + {config.weight_decay:g} θ" if is_coupled else ""
    )


def _update(config: Config) -> str:
    """The update rule, in which θ is all weights and biases."""
    decay = config.weight_decay if config.optimizer in DECOUPLED else 0
    rate = "ηₜ"
    if has_constant_lr(config) and not config.layer_rates:
        rate = f"{config.lr:g}"
    averages, direction = direction_formula(config)
    if config.optimizer != "muon":
        return SEPARATOR.join([*averages, f"θ ← {step_formula('θ', rate, direction, decay)}"])
    orthogonalized = direction_formula(config, is_orthogonalized=True).formula
    hidden = step_formula("W", rate, orthogonalized, decay)
    others = step_formula("θ", f"({rate}/{1 / ADAMW_SHARE:g})", direction, decay)
    return SEPARATOR.join([*averages, f"hidden layers: W ← {hidden}", f"the rest: θ ← {others}"])
