"""The forward and backward passes of a traced step, as hooks record them while the Runner steps."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from mlpcls.engines.constants import LEAK, SELU_ALPHA, SELU_SCALE
from mlpcls.model import mlp
from mlpcls.model.architecture import Architecture
from mlpcls.model.custom.wrapper import CustomModule
from mlpcls.model.modules import to_array, trained_parameters

SELU_FLOOR = SELU_SCALE * SELU_ALPHA
FORMULAS = {  # each activation, and its slope
    "sigmoid": ("1 / (1 + exp(−{z}))", "{a} (1 − {a})"),
    "tanh": ("tanh({z})", "1 − {a}²"),
    "relu": ("max({z}, 0)", "1 where {z} > 0, else 0"),
    "leaky_relu": (f"max({{z}}, {LEAK} {{z}})", f"1 where {{z}} > 0, else {LEAK}"),
    "elu": ("{z} where {z} > 0, else exp({z}) − 1", "1 where {z} > 0, else exp({z})"),
    "selu": (
        f"{SELU_SCALE:.5f} {{z}} where {{z}} > 0, else {SELU_FLOOR:.5f} (exp({{z}}) − 1)",
        f"{SELU_SCALE:.5f} where {{z}} > 0, else {SELU_FLOOR:.5f} exp({{z}})",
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
MASK = "0 for a dropped unit, else 1 / (1 − dropout)"


@dataclass(frozen=True)
class Quantity:
    name: str
    formula: str  # or what it is, where it is given
    values: np.ndarray


class TextbookPasses:
    """For a module that is known to be a plain MLP, so that every value has its formula.

    Layers count from 1, and weights are shown as `[inputs, units]`, as courses have them.
    """

    def __init__(self, model: nn.Module, architecture: Architecture) -> None:
        assert isinstance(model, mlp.MLP)
        self.model = model
        self.architecture = architecture
        self.layer_inputs: list[Tensor] = []
        self.sums: list[Tensor] = []
        self.masks: list[Tensor] = []
        self.gradients: dict[str, np.ndarray] = {}
        for linear in model.linears:
            linear.register_forward_hook(self._record_layer)
        model.dropout.register_forward_pre_hook(self._record_mask)
        for name, parameter in trained_parameters(model).items():
            parameter.register_hook(
                lambda gradient, name=name: self._record_gradient(name, gradient)
            )

    def short_name(self, name: str) -> str:
        """W1 for `linears.0.weight`."""
        if not name.startswith("linears."):
            return name.removeprefix("embedding.")
        _, layer, kind = name.split(".")
        return f"{'W' if kind == 'weight' else 'b'}{int(layer) + 1}"

    def gradient_name(self, name: str) -> str:
        return f"d{self.short_name(name)}"

    def as_shown(self, name: str, values: np.ndarray) -> np.ndarray:
        return values.T if name.endswith(".weight") else values

    def inputs(self) -> Quantity:
        return Quantity("x", INPUTS, to_array(self.layer_inputs[0]))

    def forward(self) -> list[Quantity]:
        activation, _ = FORMULAS[self.architecture.activation]
        quantities = []
        for i, z in enumerate(self.sums, start=1):
            formula = f"{self._input_name(i)} @ W{i}"
            if self.architecture.bias:
                formula += f" + b{i}"
            quantities.append(Quantity(f"z{i}", formula, to_array(z)))
            if i == len(self.sums):
                break
            a = self.model.activation(z.detach())
            quantities.append(Quantity(f"a{i}", activation.format(z=f"z{i}"), to_array(a)))
            if self.architecture.dropout:
                kept = to_array(self.layer_inputs[i])
                quantities.append(Quantity(f"mask{i}", MASK, to_array(self.masks[i - 1])))
                quantities.append(Quantity(f"h{i}", f"a{i} * mask{i}", kept))
        return quantities

    def backward(self) -> list[Quantity]:
        """The first is the gradient for the logits, whose formula depends on the loss."""
        n_layers = len(self.sums)
        quantities = [Quantity(f"δ{n_layers}", "", self._delta(n_layers))]
        for i in range(n_layers, 0, -1):
            if i < n_layers:
                quantities += self._hidden_delta(i)
            weight_gradient = self.gradients[f"linears.{i - 1}.weight"].T
            quantities.append(
                Quantity(f"dW{i}", f"{self._input_name(i)}.T @ δ{i}", weight_gradient)
            )
            if self.architecture.bias:
                bias_gradient = self.gradients[f"linears.{i - 1}.bias"]
                quantities.append(Quantity(f"db{i}", f"δ{i}, summed over the rows", bias_gradient))
        for name in self.architecture.embedding_shapes():
            if name in self.gradients:
                formula = f"∂L/∂{self.short_name(name)}, back through x"
                quantities.append(Quantity(self.gradient_name(name), formula, self.gradients[name]))
        return quantities

    def _hidden_delta(self, i: int) -> list[Quantity]:
        """The activation's slope in layer `i`, and the gradient for that layer's sums."""
        _, slope = FORMULAS[self.architecture.activation]
        z = self.sums[i - 1].detach().requires_grad_()
        (slopes,) = torch.autograd.grad(self.model.activation(z).sum(), z)
        formula = f"(δ{i + 1} @ W{i + 1}.T) * slope{i}"
        if self.architecture.dropout:
            formula += f" * mask{i}"
        return [
            Quantity(f"slope{i}", slope.format(z=f"z{i}", a=f"a{i}"), to_array(slopes)),
            Quantity(f"δ{i}", formula, self._delta(i)),
        ]

    def _delta(self, i: int) -> np.ndarray:
        gradient = self.sums[i - 1].grad
        assert gradient is not None
        return to_array(gradient)

    def _input_name(self, i: int) -> str:
        """The name of what layer `i` takes."""
        if i == 1:
            return "x"
        return f"h{i - 1}" if self.architecture.dropout else f"a{i - 1}"

    def _record_layer(self, _: nn.Module, inputs: tuple[Tensor], z: Tensor) -> None:
        z.retain_grad()
        self.layer_inputs.append(inputs[0])
        self.sums.append(z)

    def _record_mask(self, dropout: nn.Module, inputs: tuple[Tensor]) -> None:
        with torch.random.fork_rng([]):  # so that the step then draws the same mask
            self.masks.append(dropout.forward(torch.ones_like(inputs[0])))

    def _record_gradient(self, name: str, gradient: Tensor) -> None:
        self.gradients[name] = to_array(gradient)


class ModulePasses:
    """For any other module: each layer's output, but not what `forward` computes between them."""

    def __init__(self, model: nn.Module) -> None:
        module = model.module if isinstance(model, CustomModule) else model
        self.recorded_forward: list[Quantity] = []
        self.recorded_backward: list[Quantity] = []
        self.layer_names = {}
        for name, layer in module.named_modules():
            if name and not any(layer.children()) and not _does_nothing(layer):
                self.layer_names[layer] = self.short_name(name)
                layer.register_forward_hook(self._record_output)
        module.register_forward_pre_hook(self._record_inputs)
        model.register_forward_hook(self._record_logits)
        for name, parameter in trained_parameters(model).items():
            self._watch_gradient(parameter, self.gradient_name(name), self.short_name(name))

    def short_name(self, name: str) -> str:
        """An nn.Sequential numbers its layers, and `0.W` would look like a decimal."""
        return f"layer{name}" if name[0].isdigit() else name

    def gradient_name(self, name: str) -> str:
        return f"d_{self.short_name(name)}"

    def as_shown(self, name: str, values: np.ndarray) -> np.ndarray:
        return values

    def inputs(self) -> Quantity:
        return self.recorded_forward[0]

    def forward(self) -> list[Quantity]:
        return self.recorded_forward[1:]

    def backward(self) -> list[Quantity]:
        """The first is the gradient for the logits, whose formula depends on the loss."""
        return self.recorded_backward

    def _record_inputs(self, _: nn.Module, inputs: tuple[Tensor]) -> None:
        self.recorded_forward.append(Quantity("x", INPUTS, to_array(inputs[0])))

    def _record_output(self, layer: nn.Module, _: object, output: object) -> None:
        if not isinstance(output, Tensor):
            return
        number = len(self.recorded_forward)
        formula = f"the output of {self.layer_names[layer]}: {layer!r}"
        self.recorded_forward.append(Quantity(f"out{number}", formula, to_array(output)))
        self._watch_gradient(output, f"δ{number}", f"out{number}")

    def _record_logits(self, _: nn.Module, __: object, logits: Tensor) -> Tensor:
        formula = "the logits, before any last sigmoid or softmax"
        self.recorded_forward.append(Quantity("z", formula, to_array(logits)))
        logits = logits.clone()  # so that its gradient is recorded before the last layer's
        self._watch_gradient(logits, "δ", "z")
        return logits

    def _watch_gradient(self, tensor: Tensor, name: str, tensor_name: str) -> None:
        def record(gradient: Tensor) -> None:
            self.recorded_backward.append(Quantity(name, f"∂L/∂{tensor_name}", to_array(gradient)))

        if tensor.requires_grad:
            tensor.register_hook(record)


def _does_nothing(layer: nn.Module) -> bool:
    return isinstance(layer, nn.Identity) or (isinstance(layer, nn.Dropout) and not layer.p)
