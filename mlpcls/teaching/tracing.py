"""The first step of training, taken on a few rows, with every number in it and the formula that gives it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from mlpcls.ensemble.members import make_job
from mlpcls.ensemble.state import initial_state
from mlpcls.model.architecture import LEAK, SELU_ALPHA, SELU_SCALE
from mlpcls.model.custom import users_code
from mlpcls.model.mlp import MLP, mean_loss
from mlpcls.model.torch_state import seeded
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.planning.experiment import Experiment
from mlpcls.planning.presets import DECOUPLED
from mlpcls.training.job import Job
from mlpcls.training.optimizers import EPSILON
from mlpcls.training.runner import Runner

FORMULAS = {  # each activation and its slope
    "sigmoid": ("1 / (1 + exp(−{z}))", "{a} (1 − {a})"),
    "tanh": ("tanh({z})", "1 − {a}²"),
    "relu": ("max({z}, 0)", "1 where {z} > 0, else 0"),
    "leaky_relu": (f"max({{z}}, {LEAK} {{z}})", f"1 where {{z}} > 0, else {LEAK}"),
    "elu": ("{z} where {z} > 0, else exp({z}) − 1", "1 where {z} > 0, else exp({z})"),
    "selu": (
        f"{SELU_SCALE:.5f} {{z}} where {{z}} > 0, else {SELU_SCALE * SELU_ALPHA:.5f} (exp({{z}}) − 1)",
        f"{SELU_SCALE:.5f} where {{z}} > 0, else {SELU_SCALE * SELU_ALPHA:.5f} exp({{z}})",
    ),
    "gelu": (
        "{z} Φ({z}), with the standard normal distribution Φ",
        "Φ({z}) + {z} exp(−{z}² / 2) / √(2π)",
    ),
    "silu": ("{z} s, where s = 1 / (1 + exp(−{z}))", "s + {z} s (1 − s)"),
    "softplus": ("log(1 + exp({z}))", "1 / (1 + exp(−{z}))"),
    "identity": ("{z}", "1"),
}
INPUTS = "the rows, as the first layer gets them"


@dataclass(frozen=True)
class Quantity:
    name: str
    formula: str  # or what it is, where it is given
    values: np.ndarray


@dataclass(frozen=True)
class Trace:
    rows: np.ndarray  # their indices in the dataset
    lr: float  # of this step, which a warm-up makes smaller
    start: list[Quantity]
    forward: list[Quantity]
    backward: list[Quantity]
    update: list[Quantity]


Passes = tuple[
    Quantity, list[Quantity], list[Quantity]
]  # the inputs, on to the logits, and back from their δ


def trace(experiment: Experiment, encoded: EncodedDataset, n_rows: int) -> Trace:
    """The first member starts as it does in training, and the Runner takes the step."""
    rows = _some_of_each_class(encoded, n_rows)
    job = make_job([experiment], encoded)
    member, state = job.members[0], initial_state(job).members[0]
    runner = Runner(job, member, state)
    lr = float(f"{job.learning_rates(member, 0)[0]:.6g}")
    old = job.architecture.unpack(state.weights.numpy().copy())
    with torch.enable_grad(), seeded(job.dropout_seed(member, 0)):
        inputs, forward, (delta, *backward) = (_step_own if job.architecture.name else _step_ours)(
            runner, torch.tensor(rows), lr
        )
    new = job.architecture.unpack(state.weights.numpy())
    names = {name: _short_name(job, name) for name in job.architecture.trained()}
    labels = Quantity("y", "each row's class, counted from 0", encoded.labels[rows, None])
    loss, delta_formula = _loss(job, forward[-1], rows)
    return Trace(
        rows=rows,
        lr=lr,
        start=[
            inputs,
            labels,
            *(Quantity(names[name], "initial values", old[name]) for name in names),
        ],
        forward=[*forward, *loss],
        backward=[Quantity(delta.name, delta_formula, delta.values), *backward],
        update=[
            Quantity(f"new_{names[name]}", _update_formula(job, name, lr), new[name])
            for name in names
        ],
    )


def _some_of_each_class(encoded: EncodedDataset, n_rows: int) -> np.ndarray:
    """The first training row of each class, then the second of each, and so on."""
    rows = encoded.member_rows(0)[0]
    turns = np.empty(len(rows), int)
    for label in range(len(encoded.classes)):
        own = encoded.labels[rows] == label
        turns[own] = np.arange(own.sum())
    return rows[np.argsort(turns, kind="stable")[:n_rows]]


def _step_ours(runner: Runner, batch: Tensor, lr: float) -> Passes:
    """Hooks record each layer's values during the step."""
    shape, model = runner.job.architecture, runner.model
    assert isinstance(model, MLP)
    given: list[Tensor] = []
    zs: list[Tensor] = []
    with torch.random.fork_rng([]):  # so the step then draws the same masks
        masks = [model.dropout(torch.ones(len(batch), width)) for width in shape.hidden]

    def record(_: nn.Module, inputs: tuple[Tensor], z: Tensor) -> None:
        z.retain_grad()
        given.append(inputs[0])
        zs.append(z)

    for linear in model.linears:
        linear.register_forward_hook(record)
    runner.train_step(batch, lr)

    activation, slope = FORMULAS[shape.activation]
    gradients = {
        name: _array(model.get_parameter(shape.module_path(name)).grad) for name in shape.trained()
    }
    forward: list[Quantity] = []
    backward: list[Quantity] = []
    x = "x"  # the name of what the layer is given
    for i, z in enumerate(zs, start=1):
        forward.append(
            Quantity(f"z{i}", f"{x} @ W{i}" + (f" + b{i}" if shape.bias else ""), _array(z))
        )
        of_layer = [Quantity(f"dW{i}", f"{x}.T @ δ{i}", gradients.pop(f"weight{i - 1}").T)]
        if shape.bias:
            of_layer.append(
                Quantity(f"db{i}", f"δ{i}, summed over the rows", gradients.pop(f"bias{i - 1}"))
            )
        if i < len(zs):
            leaf = z.detach().requires_grad_()
            a = model.activation(leaf)
            (slopes,) = torch.autograd.grad(a.sum(), leaf)
            forward.append(Quantity(x := f"a{i}", activation.format(z=f"z{i}"), _array(a)))
            formula = f"(δ{i + 1} @ W{i + 1}.T) * slope{i}"
            if runner.job.config.dropout:
                mask = "0 for a dropped unit, else 1 / (1 − dropout)"
                forward.append(Quantity(f"mask{i}", mask, _array(masks[i - 1])))
                forward.append(Quantity(x := f"h{i}", f"a{i} * mask{i}", _array(given[i])))
                formula += f" * mask{i}"
            of_slope = Quantity(f"slope{i}", slope.format(z=f"z{i}", a=f"a{i}"), _array(slopes))
            of_layer = [of_slope, Quantity(f"δ{i}", formula, _array(z.grad)), *of_layer]
        backward = of_layer + backward
    backward += [
        Quantity(f"d{name}", f"∂L/∂{name}, back through x", values)
        for name, values in gradients.items()
    ]
    delta = Quantity(f"δ{len(zs)}", "", _array(zs[-1].grad))
    return Quantity("x", INPUTS, _array(given[0])), forward, [delta, *backward]


def _step_own(runner: Runner, batch: Tensor, lr: float) -> Passes:
    """Hooks record the step. What `forward` does between the module's layers can't be seen."""
    module = runner.model.get_submodule("module")
    layer_names = {
        layer: name for name, layer in module.named_modules() if name and not any(layer.children())
    }
    forward: list[Quantity] = []
    backward: list[Quantity] = []

    def note_gradient(tensor: Tensor, name: str, of: str) -> None:
        if tensor.requires_grad:
            tensor.register_hook(
                lambda gradient: backward.append(Quantity(name, f"∂L/∂{of}", _array(gradient)))
            )

    def note_output(layer: nn.Module, _: object, output: object) -> None:
        if isinstance(output, Tensor):
            name = f"out{len(forward)}"
            note_gradient(output, f"δ{len(forward)}", of=name)
            forward.append(
                Quantity(
                    name,
                    f"the output of {_own_name(layer_names[layer])}: {layer!r}",
                    _array(output),
                )
            )

    def note_logits(_: nn.Module, __: object, logits: Tensor) -> Tensor:
        forward.append(Quantity("z", "the logits that the module returns", _array(logits)))
        note_gradient(
            logits := logits.clone(), "δ", of="z"
        )  # a copy, so that its gradient comes first
        return logits

    module.register_forward_pre_hook(
        lambda _, given: forward.append(Quantity("x", INPUTS, _array(given[0])))
    )
    runner.model.register_forward_hook(note_logits)
    for layer in layer_names:
        layer.register_forward_hook(note_output)
    for name in runner.job.architecture.trained():
        note_gradient(module.get_parameter(name), f"d_{_own_name(name)}", of=_own_name(name))
    with users_code():
        runner.train_step(batch, lr)
    return forward[0], forward[1:], backward


def _loss(job: Job, logits: Quantity, rows: np.ndarray) -> tuple[list[Quantity], str]:
    """From the logits to the loss, and the formula of its gradient."""
    z, labels, weights = torch.tensor(logits.values), job.labels[rows], job.loss_weights[rows]
    n_classes = len(job.class_weights)
    smoothing = job.config.label_smoothing
    target = "t" if smoothing or z.shape[1] > 1 else "y"
    if z.shape[1] == 1:
        found = [Quantity("p", f"1 / (1 + exp(−{logits.name}))", _array(z.sigmoid()))]
        targets, formula = labels[:, None], "y"
        row_loss = f"−({target} log p + (1 − {target}) log(1 − p))"
    else:
        found = [Quantity("p", f"exp({logits.name}) / its sum over each row", _array(z.softmax(1)))]
        targets, formula = np.eye(n_classes)[labels], "one_hot(y)"
        row_loss = "−sum(t log p)"
    if smoothing:
        targets = targets * (1 - smoothing) + smoothing / n_classes
        formula = f"{1 - smoothing:g} {formula} + {smoothing / n_classes:g}"
    if target == "t":
        found.append(Quantity("t", formula, targets))
    weight = ""
    if (job.loss_weights != 1).any():
        found.append(Quantity("w", "each row's weight in the loss", weights[:, None]))
        weight = "w * "
    loss = mean_loss(z, torch.tensor(labels).long(), torch.tensor(weights), smoothing)
    found.append(Quantity("L", f"the mean over the rows of {weight}{row_loss}", _array(loss)))
    return found, f"{weight}(p − {target}) / {len(labels)}"


def _update_formula(job: Job, name: str, lr: float) -> str:
    """An optimizer's averages start at 0, which makes its first step simpler than the later ones."""
    config, short = job.config, _short_name(job, name)
    rate_factor, decay, l1, is_orthogonalized = job.update_settings(name)
    terms = [f"d_{short}" if job.architecture.name else f"d{short}"]
    if l1:
        terms.append(f"{l1:g} sign({short})")
    kept = short
    if decay and config.optimizer in DECOUPLED:
        kept = f"(1 − {lr:g} * {decay:g}) {short}"
    elif decay:
        terms.append(f"{decay:g} {short}")
    g = "g" if len(terms) > 1 else terms[0]
    size = f"√({1 - config.beta2:g} {g}²)" if config.optimizer == "rmsprop" else f"|{g}|"
    move = g if config.optimizer == "sgd" else f"{g} / ({size} + {EPSILON:g})"
    move = f"orthogonalize({g})" if is_orthogonalized else move
    return f"{kept} − {lr * rate_factor:g} {move}" + (
        f", where g = {' + '.join(terms)}" if len(terms) > 1 else ""
    )


def _short_name(job: Job, name: str) -> str:
    """Our layers are counted from 1, as courses do. A user's parameters keep their names."""
    kind = name.rstrip("0123456789")
    if job.architecture.name or kind not in ("weight", "bias"):
        return _own_name(name)
    return f"{'W' if kind == 'weight' else 'b'}{int(name.removeprefix(kind)) + 1}"


def _own_name(name: str) -> str:
    """An nn.Sequential numbers its layers, and `0.W` would look like a decimal."""
    return f"layer{name}" if name[0].isdigit() else name


def _array(tensor: Tensor | None) -> np.ndarray:
    assert tensor is not None
    return tensor.detach().numpy().copy()
