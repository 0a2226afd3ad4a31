"""A user's module, loss and optimizer, behind the interfaces of ours."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from mlpcls.errors import InputError
from mlpcls.model.custom import CustomArchitecture, missing_module, users_code
from mlpcls.model.embeddings import multi_hot


class CustomModule(nn.Module):
    """Maps encoded rows to logits, as our MLP does. The user's `module` gets categories one-hot and texts multi-hot."""

    def __init__(self, shape: CustomArchitecture) -> None:
        super().__init__()
        self.shape = shape
        self.module = construct_own(shape)

    def forward(self, inputs: Tensor) -> Tensor:
        shape = self.shape
        parts = [inputs[:, : shape.n_numbers]]
        parts += [multi_hot(inputs[:, j, None].long(), n) for j, n in enumerate(shape.levels, start=shape.n_numbers)]
        parts += [multi_hot(inputs[:, run].long(), tokens.stop - tokens.start) for run, tokens in shape.text_places()]
        rows = torch.cat(parts, dim=1)  # a copy, which the module may change in place
        return self._one_row(rows) if rows.shape[0] == 1 else call(self.module, rows, shape)

    def _one_row(self, row: Tensor) -> Tensor:
        """It goes in twice, since `squeeze()` would drop a lone row's axis. Batch norm uses its running statistics."""
        norms = [layer for layer in self.modules() if isinstance(layer, nn.BatchNorm1d) and layer.training]
        for norm in norms:
            norm.eval()
        logits = call(self.module, row.repeat(2, 1), self.shape)[:1]
        for norm in norms:
            norm.train()
        return logits


def construct_own(shape: CustomArchitecture) -> nn.Module:
    if shape.builder is None:
        raise missing_module(shape.name)
    with users_code():
        # A builder of *args, and a model stored before `arguments` were, get both numbers by position.
        sizes = [shape.widths[0], shape.n_outputs] if shape.arguments is None else [shape.widths[0]]
        module = shape.builder(*sizes, **shape.keywords)
        if not isinstance(module, nn.Module):
            hint = " Wrap layers written by hand in mlpcls.ByHand(...)." if hasattr(module, "backward") else ""
            raise InputError(f"{shape.name} must make an nn.Module, and it made a {type(module).__name__}.{hint}")
        if any(map(nn.parameter.is_lazy, module.parameters())):
            module.eval()(torch.zeros(2, shape.widths[0]))
    return module.float()


def call(module: nn.Module, rows: Tensor, shape: CustomArchitecture) -> Tensor:
    """Logits `[rows, outputs]` from the user's own forward."""
    with users_code():
        output = module(rows)
    if not isinstance(output, Tensor):
        raise InputError(f"{shape.name}'s forward must return a tensor of logits, not {type(output).__name__}.")
    n_rows = rows.shape[0]  # len() would fix the number in an exported graph
    if shape.n_outputs == 1 and output.shape == (n_rows,):
        return output[:, None]
    if output.shape != (n_rows, shape.n_outputs):
        wants_two = shape.n_outputs == 1 and output.shape == (n_rows, 2)
        hint = " Two classes need one logit; for one logit each, add --set loss=cross_entropy." if wants_two else ""
        raise InputError(
            f"{shape.name} returned the shape {list(output.shape)} for {n_rows} rows. It must be [rows, n_outputs], "
            f"here [{n_rows}, {shape.n_outputs}]. Give the last layer n_outputs units.{hint}"
        )
    return output


def own_loss(loss_fn: Callable[..., Any], n_outputs: int, device: str) -> Callable[[Tensor, Tensor], Tensor]:
    """With one logit, losses are written for labels `[rows, 1]` or `[rows]`, and the wrong form may broadcast silently.

    So the loss gets the first form under which it matters which label goes with which row.
    """
    forms: list[Callable[[Tensor, Tensor], Tensor]] = [
        lambda logits, labels: loss_fn(logits, labels[:, None].to(logits.dtype)),
        lambda logits, labels: loss_fn(logits, labels.to(logits.dtype)),
    ]
    logits = torch.linspace(-1, 2, 7 * n_outputs, device=device, requires_grad=True).reshape(7, -1).square() - 1
    labels = torch.tensor([0, 0, 0, 1, 0, 1, 1], device=device)
    errors = []
    for form in forms if n_outputs == 1 else [loss_fn]:
        try:
            with users_code():
                loss = form(logits, labels)
                if loss.requires_grad and abs(loss - form(logits, labels.flip(0))).item() > 1e-6:  # and so not NaN
                    return form
        except InputError as error:
            errors.append(f"\n{error}")
    hint = ' For one logit per class, pass loss="cross_entropy".' if n_outputs == 1 else ""
    raise InputError(
        f"loss_fn(logits, labels) gets logits [rows, {n_outputs}], which are not probabilities. It must return a "
        f"tensor of one finite number that depends on which row has which label.{hint}{''.join(errors[:1])}"
    )


class OwnOptimizer:
    """The user's optimizer, which sets its own learning rate."""

    def __init__(self, make: Callable[..., Any], model: nn.Module) -> None:
        self.parameters = [(parameter, parameter.data) for parameter in model.parameters() if parameter.requires_grad]
        self.zero_grad = model.zero_grad
        with users_code():
            self.optimizer = make([parameter for parameter, _ in self.parameters])

    def step(self, lr: float) -> None:
        with users_code():
            self.optimizer.step()
        for parameter, view in self.parameters:  # `p.data = ...` would leave the vector that checkpoints are made of
            parameter.data = view.copy_(parameter.data)
