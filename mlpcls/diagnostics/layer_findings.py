"""Findings on the layers: bounded logits, symmetry, dead units and vanishing gradients."""

import numpy as np

from mlpcls.config.schema import Config
from mlpcls.diagnostics.advice import only_changed, suited_init, usual_lr
from mlpcls.diagnostics.evidence import Evidence
from mlpcls.diagnostics.findings import Changes, Finding
from mlpcls.messages import count

# Fractions of a layer's units.
MAX_COPIED = 0.5
MAX_DEAD = 0.5  # if the network underfits, since a wide layer can often spare that many
NEARLY_ALL_DEAD = 0.8  # which is a finding whatever the score

# A gradient vanishes if the first layer's is this much smaller, and its weights stay as they were.
MIN_GRADIENT_RATIO = 300
MAX_ROTATION = 0.1
DEEP_NETWORK_LR = 0.05  # once gradients arrive, a higher rate makes a deep network overshoot


def bounded(run: Evidence) -> Finding | None:
    """Find an activation after the last layer, by the range that it keeps the logits in."""
    lowest, highest = run.logit_range
    if lowest >= 0:
        cause = "The module's logits are never negative, as after a ReLU, whatever its weights are."
    elif lowest >= -1 and highest <= 1:
        cause = "The module's logits stay within ±1, as after a tanh, whatever its weights are."
    else:
        return None
    text = (
        f"{cause} That limits what it can learn, and more training won't help. "
        "Remove the activation after the last layer."
    )
    return Finding("bounded", text)


def symmetric(run: Evidence) -> Finding | None:
    """Find a layer in which most units are copies of one another."""
    for number, layer in enumerate(run.layers, start=1):
        if layer.copied <= MAX_COPIED:
            continue
        n_copies = round(layer.copied * layer.width)
        text = (
            f"In hidden layer {number}, {n_copies} of {layer.width} units are copies of one "
            "another. Units that start equal get equal gradients, so they never come to differ."
        )
        if not run.can_set("init"):
            return Finding("symmetric", f"{text} Give the module's weights random initial values.")
        if run.config.preset == "tabular":
            return Finding("symmetric", text, {"init": "tabular"})
        return Finding("symmetric", text, {"init": suited_init(run.config.activation)})
    return None


def dead(run: Evidence) -> Finding | None:
    """Find a layer in which most ReLU units output 0 for every row."""
    config = run.config
    may_have_relu = config.activation == "relu" or not run.can_set("activation")
    if not run.layers or not may_have_relu:
        return None
    worst = int(np.argmax([layer.dead for layer in run.layers]))
    layer = run.layers[worst]
    is_harmful = layer.dead >= NEARLY_ALL_DEAD or (layer.dead > MAX_DEAD and run.underfits)
    if not is_harmful:
        return None

    n_dead = round(layer.dead * layer.width)
    text = (
        f"In hidden layer {worst + 1}, {n_dead} of {layer.width} ReLU units output 0 for every "
        "training row, so no gradient reaches them."
    )
    has_negative_biases = config.bias_init is not None and config.bias_init < 0
    if has_negative_biases and run.can_set("bias_init"):
        return Finding("dead", f"{text} Negative biases can cause that.", {"bias_init": 0})
    if config.lr > usual_lr(config) and run.can_set("lr"):
        text += " A high learning rate can cause that."
        return Finding("dead", text, {"lr": usual_lr(config) / 4})
    text += " A leaky ReLU keeps a small slope below 0."
    if not run.can_set("activation"):
        text += " Check the module's initial biases too, and whether the learning rate is too high."
        return Finding("dead", text)
    return Finding("dead", text, only_changed(config, activation="leaky_relu", init="he"))


def vanishing(run: Evidence) -> Finding | None:
    """Find a first layer that hardly learnt, since too little of the gradient reached it.

    The start is what counts: once the last layer has learnt the classes' sizes, its gradient is
    tiny too. A last layer of zeros passes nothing back at first, so those snapshots are skipped.
    """
    snapshots = np.flatnonzero(run.gradient_sizes[:, 0] > 0)
    if len(run.layers) < 2 or len(snapshots) == 0:
        return None
    first, last = run.gradient_sizes[snapshots[0], [0, -1]]
    has_vanished = last >= MIN_GRADIENT_RATIO * first
    is_unchanged = run.layers[0].rotation < MAX_ROTATION
    if not (has_vanished and is_unchanged and run.underfits):
        return None

    ratio = float(f"{last / first:.2g}")
    text = (
        f"At the start, the first layer's gradient was {ratio:,.0f} times smaller than the last "
        f"layer's ({first:.1e} against {last:.1e}). "
        f"Its weights hardly changed in {count(len(run.history), 'epoch')}."
    )
    if not run.can_set("activation"):
        text += " Try tanh or ReLU, larger initial weights, or batch norm."
        return Finding("vanishing", text)
    return Finding("vanishing", text, _against_vanishing(run.config))


def _against_vanishing(config: Config) -> Changes:
    """Suggest an activation and initial weights that keep the gradient, or else half the depth."""
    activation = config.activation
    if activation in ("sigmoid", "identity", "softplus"):
        activation = "tanh"
    changes = only_changed(config, activation=activation, init=suited_init(activation))
    if not changes:
        half_the_depth = len(config.hidden_size) // 2
        return {"hidden_size": list(config.hidden_size[:half_the_depth])}
    if config.lr > DEEP_NETWORK_LR:
        changes["lr"] = DEEP_NETWORK_LR
    return changes
