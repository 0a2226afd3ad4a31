"""The network, its loss and its update rule as formulas."""

from mlpcls.config.schema import Config
from mlpcls.playground.settings import has_constant_lr
from mlpcls.teaching.update_formula import direction_formula, step_formula
from mlpcls.training.update_settings import ADAMW_SHARE, DECOUPLED

SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
SEPARATOR = ",  "  # the page breaks a long formula here


def formulas(config: Config) -> dict[str, str]:
    """Return the three formulas by their titles."""
    return {"Network": _network(config), "Loss": _loss(config), "Update": _update(config)}


def _network(config: Config) -> str:
    """The forward pass. Of a deep network, it shows only the first and the last hidden layer."""
    n_layers = len(config.hidden_size)
    layers = [_hidden_layer(config, number) for number in range(1, n_layers + 1)]
    if n_layers > 2:
        layers = [layers[0], "…", layers[-1]]
    output_function = "σ" if config.loss == "bce" else "softmax"
    output = f"p = {output_function}({_affine(config, n_layers + 1)})"
    return SEPARATOR.join([*layers, output])


def _hidden_layer(config: Config, number: int) -> str:
    """A formula such as "h₁ = tanh(W₁x + b₁)"."""
    value = _affine(config, number)
    if config.norm != "none":
        value = f"{config.norm}norm({value})"
    if config.activation == "sigmoid":
        value = f"σ({value})"
    elif config.activation != "identity":
        value = f"{config.activation}({value})"
    if config.dropout:
        value = f"drop({value})"
    name = f"h{number}".translate(SUBSCRIPTS)
    return f"{name} = {value}"


def _affine(config: Config, number: int) -> str:
    """A formula such as "W₂h₁ + b₂"."""
    inputs = "x" if number == 1 else f"h{number - 1}"
    formula = f"W{number}{inputs}"
    if config.bias:
        formula += f" + b{number}"
    return formula.translate(SUBSCRIPTS)


def _loss(config: Config) -> str:
    """The loss L, and the gradient g that the optimizer gets."""
    if config.loss == "bce":
        row_loss = "−y log p − (1 − y) log(1 − p)"
    else:
        row_loss = "−Σₖ yₖ log pₖ"
    mean = "mean" if config.class_weight is None else "weighted mean"
    loss = f"L = {mean}({row_loss})"
    if config.l1:
        loss += f" + {config.l1:g} Σ|W|"
    if config.label_smoothing:
        loss += f"{SEPARATOR}y smoothed by {config.label_smoothing:g}"

    gradient = "∂L/∂θ"
    if config.clip is not None:
        gradient = f"clip({gradient}, {config.clip:g})"
    if config.weight_decay and config.optimizer not in DECOUPLED:
        gradient += f" + {config.weight_decay:g} θ"
    return f"{loss}{SEPARATOR}g = {gradient}"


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
