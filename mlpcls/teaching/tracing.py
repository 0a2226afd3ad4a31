"""The first step of training, taken on a few rows, with every number in it and the formula that gives it."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from mlpcls.config.schema import Config
from mlpcls.model.architecture import LEAK, SELU_ALPHA, SELU_SCALE
from mlpcls.model.custom import CustomArchitecture
from mlpcls.model.mlp import ACTIVATIONS, build, row_losses
from mlpcls.training.encoded_dataset import EncodedDataset
from mlpcls.training.engines import EPSILON, Epoch, Job
from mlpcls.training.engines.batched import BatchedEngine
from mlpcls.training.ensemble.members import make_runner
from mlpcls.training.experiment import Experiment
from mlpcls.training.own_engine import OwnEngine
from mlpcls.training.schedule import rates_by_epoch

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
    "gelu": ("{z} Φ({z}), with the standard normal distribution Φ", "Φ({z}) + {z} exp(−{z}² / 2) / √(2π)"),
    "silu": ("{z} s, where s = 1 / (1 + exp(−{z}))", "s + {z} s (1 − s)"),
    "softplus": ("log(1 + exp({z}))", "1 / (1 + exp(−{z}))"),
    "identity": ("{z}", "1"),
}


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


@dataclass(frozen=True)
class _Passes:
    """Through the layers. The loss comes between the two lists."""

    inputs: Quantity
    forward: list[Quantity]
    logits: Quantity
    delta: Quantity  # of the logits
    backward: list[Quantity]


def trace(experiment: Experiment, encoded: EncodedDataset, n_rows: int) -> Trace:
    """The first member starts as it does in training, and an engine takes the step."""
    rows = _some_of_each_class(encoded, n_rows)
    job, epoch = _one_step(experiment, encoded, rows)
    before = job.weights.clone()
    with torch.enable_grad():
        passes = _step_own(job, epoch) if isinstance(job.shape, CustomArchitecture) else _step_ours(job, epoch)

    lr = float(f"{epoch.rates[0, 0]:.6g}")
    old = job.shape.unpack(before.numpy())
    new = job.shape.unpack(job.weights.numpy())
    names = {name: _short_name(job, name) for name in job.shape.trained()}
    labels = Quantity("y", "each row's class, counted from 0", encoded.labels[rows, None])
    loss, delta_formula = _loss(job, passes.logits, encoded.labels[rows])
    return Trace(
        rows=rows,
        lr=lr,
        start=[passes.inputs, labels, *(Quantity(names[name], "initial values", old[name][0]) for name in names)],
        forward=[*passes.forward, *loss],
        backward=[dataclasses.replace(passes.delta, formula=delta_formula), *passes.backward],
        update=[
            Quantity(f"new_{names[name]}", _update_formula(job, name, names[name], lr), new[name][0]) for name in names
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


def _one_step(experiment: Experiment, encoded: EncodedDataset, rows: np.ndarray) -> tuple[Job, Epoch]:
    """Training's own job and first epoch, cut down to one member and one batch."""
    runner = make_runner([experiment], encoded)
    job = dataclasses.replace(
        runner.job,
        weights=runner.job.weights[:1],
        moments=runner.job.moments[:, :1],
        batch_size=len(rows),
        n_train=np.array([len(rows)]),
        dev_rows=runner.job.dev_rows[:1, :0],
    )
    first = np.zeros(1, np.int64)
    rates = next(rates_by_epoch(runner.config, runner.lr, runner.n_steps))
    epoch = Epoch(
        running=first,
        rows=rows[None].astype(np.int32),
        rates=rates[:1, :1],
        first_step=first,
        dropout_keys=runner.dropout_keys[:1],
    )
    return job, epoch


def _step_ours(job: Job, epoch: Epoch) -> _Passes:
    """The engine keeps no layer's values, so the passes are gone through again, with its dropout masks."""
    network = build(job.shape, job.weights.clone())
    masks = _step_and_note_masks(job, epoch)
    rows = epoch.rows[0]
    x = network.embed(torch.tensor(job.inputs[rows]))[0]
    is_plain = not (job.shape.n_waves or job.shape.n_steps or job.shape.input_scale)
    inputs = Quantity("x", "the rows, scaled and encoded" if is_plain else "the rows, embedded", _array(x))
    n_layers = len(job.shape.hidden) + 1
    activation, slope = FORMULAS[job.shape.activation]

    forward: list[Quantity] = []
    given = [inputs.name]  # what each layer is given
    zs: list[Tensor] = []
    slopes: list[Quantity] = []
    for i in range(1, n_layers + 1):
        z = x @ network.get_parameter(f"weight{i - 1}")[0]
        z = z + network.get_parameter(f"bias{i - 1}") if job.shape.bias else z
        zs.append(z)
        forward.append(Quantity(f"z{i}", f"{given[-1]} @ W{i}" + (f" + b{i}" if job.shape.bias else ""), _array(z)))
        if i == n_layers:
            break
        x = ACTIVATIONS[job.shape.activation](z)
        forward.append(Quantity(f"a{i}", activation.format(z=f"z{i}"), _array(x)))
        (slope_values,) = torch.autograd.grad(x.sum(), z, retain_graph=True)
        slopes.append(Quantity(f"slope{i}", slope.format(z=f"z{i}", a=f"a{i}"), _array(slope_values)))
        given.append(f"h{i}" if masks else f"a{i}")
        if masks:
            x = x * masks[i - 1]
            forward.append(Quantity(f"mask{i}", "0 for a dropped unit, else 1 / (1 − dropout)", _array(masks[i - 1])))
            forward.append(Quantity(f"h{i}", f"a{i} * mask{i}", _array(x)))

    parameters = {name: network.get_parameter(name) for name in job.shape.trained()}
    found = torch.autograd.grad(_mean_loss(job, zs[-1], job.labels[rows]), [*zs, *parameters.values()])
    deltas = [_array(each) for each in found[:n_layers]]
    gradients = {name: _array(each[0]) for name, each in zip(parameters, found[n_layers:], strict=True)}
    backward: list[Quantity] = []
    for i in range(n_layers, 0, -1):
        if i < n_layers:
            formula = f"(δ{i + 1} @ W{i + 1}.T) * slope{i}" + (f" * mask{i}" if masks else "")
            backward += [slopes[i - 1], Quantity(f"δ{i}", formula, deltas[i - 1])]
        backward.append(Quantity(f"dW{i}", f"{given[i - 1]}.T @ δ{i}", gradients.pop(f"weight{i - 1}")))
        if job.shape.bias:
            backward.append(Quantity(f"db{i}", f"δ{i}, summed over the rows", gradients.pop(f"bias{i - 1}")))
    backward += [Quantity(f"d{name}", f"∂L/∂{name}, back through x", values) for name, values in gradients.items()]
    return _Passes(inputs, forward, forward[-1], Quantity(f"δ{n_layers}", "", deltas[-1]), backward)


def _step_and_note_masks(job: Job, epoch: Epoch) -> list[Tensor]:
    engine = BatchedEngine(job)
    masks: list[Tensor] = []

    def note(_: nn.Module, given: tuple) -> None:
        if len(given) > 1 and (dropout := given[1]):
            ones = (torch.ones(1, job.batch_size, width) for width in job.shape.hidden)
            masks.extend(dropout(each, layer)[0] for layer, each in enumerate(ones))

    engine.module.register_forward_pre_hook(note)
    with engine.running():
        engine.epoch(epoch)
    return masks


def _step_own(job: Job, epoch: Epoch) -> _Passes:
    """Hooks record the step. What `forward` does between the module's layers can't be seen."""
    assert isinstance(job.shape, CustomArchitecture)
    engine = OwnEngine(job, job.shape)
    module = engine.modules[0]
    layer_names = {layer: name for name, layer in module.named_modules() if name and not any(layer.children())}
    inputs: list[Quantity] = []
    outputs: list[Quantity] = []
    backward: list[Quantity] = []

    def note_gradient(tensor: Tensor, name: str, of: str) -> None:
        tensor.register_hook(lambda gradient: backward.append(Quantity(name, f"∂L/∂{of}", _array(gradient))))

    def note_output(layer: nn.Module, _: object, output: object) -> None:
        if not isinstance(output, Tensor):
            return
        is_whole = layer is module
        name = "z" if is_whole else f"out{len(outputs) + 1}"
        formula = "the logits that the module returns"
        if not is_whole:
            formula = f"the output of {_own_name(layer_names[layer])}: {layer!r}"
        outputs.append(Quantity(name, formula, _array(output.reshape(len(output), -1) if is_whole else output)))
        if output.requires_grad:
            note_gradient(output, "δ" if is_whole else f"δ{len(outputs)}", of=name)

    module.register_forward_pre_hook(
        lambda _, given: inputs.append(Quantity("x", "the rows, scaled and encoded", _array(given[0])))
    )
    for layer in (*layer_names, module):
        layer.register_forward_hook(note_output)
    for name in job.shape.trained():
        note_gradient(module.get_parameter(name), f"d_{_own_name(name)}", of=_own_name(name))
    with engine.running():
        engine.epoch(epoch)
    logits = outputs[-1]
    delta = next(each for each in backward if each.name == "δ")
    delta = dataclasses.replace(delta, values=delta.values.reshape(logits.values.shape))
    return _Passes(inputs[0], outputs, logits, delta, [each for each in backward if each.name != "δ"])


def _mean_loss(job: Job, logits: Tensor, labels: np.ndarray) -> Tensor:
    losses = row_losses(logits[None], torch.tensor(labels[None]).long(), job.config.label_smoothing)[0]
    return (losses * torch.tensor(job.class_weights[labels])).mean()


def _loss(job: Job, logits: Quantity, labels: np.ndarray) -> tuple[list[Quantity], str]:
    """From the logits to the loss, and the formula of its gradient."""
    z = torch.tensor(logits.values)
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
    if job.config.class_weight is not None:
        found.append(Quantity("w", "the weight of each row's class", job.class_weights[labels, None]))
        weight = "w * "
    found.append(Quantity("L", f"the mean over the rows of {weight}{row_loss}", _array(_mean_loss(job, z, labels))))
    return found, f"{weight}(p − {target}) / {len(labels)}"


def _update_formula(job: Job, name: str, short: str, lr: float) -> str:
    """An optimizer's averages start at 0, which makes its first step simpler than the later ones."""
    config = job.config
    rate_factor, decay, l1 = job.rates_and_penalties(name)
    terms = [f"d_{short}" if isinstance(job.shape, CustomArchitecture) else f"d{short}"]
    if l1:
        terms.append(f"{l1:g} sign({short})")
    kept = short
    if decay and config.optimizer == "adamw":
        kept = f"(1 − {lr:g} * {decay:g}) {short}"
    elif decay:
        terms.append(f"{decay:g} {short}")
    g = "g" if len(terms) > 1 else terms[0]
    move = g + _divisor(config, g)
    return f"{kept} − {lr * rate_factor:g} {move}" + (f", where g = {' + '.join(terms)}" if len(terms) > 1 else "")


def _divisor(config: Config, g: str) -> str:
    if config.optimizer == "sgd":
        return ""
    size = f"√({1 - config.beta2:g} {g}²)" if config.optimizer == "rmsprop" else f"|{g}|"
    return f" / ({size} + {EPSILON:g})"


def _short_name(job: Job, name: str) -> str:
    """Our layers are counted from 1, as courses do. A user's parameters keep their names."""
    kind = name.rstrip("0123456789")
    if isinstance(job.shape, CustomArchitecture) or kind not in ("weight", "bias"):
        return _own_name(name)
    return f"{'W' if kind == 'weight' else 'b'}{int(name.removeprefix(kind)) + 1}"


def _own_name(name: str) -> str:
    """An nn.Sequential numbers its layers, and `0.W` would look like a decimal."""
    return f"layer{name}" if name[0].isdigit() else name


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().numpy().copy()
