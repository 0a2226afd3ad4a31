"""Builds a user's module, and makes it take encoded rows and return logits as our MLP does."""

import torch
from torch import Tensor, nn

from mlpcls.errors import InputError
from mlpcls.model.custom.architecture import CustomArchitecture
from mlpcls.model.custom.loading import missing_module, users_code
from mlpcls.model.embeddings import multi_hot
from mlpcls.model.torch_state import seeded


class CustomModule(nn.Module):
    """Gives the user's `module` the numbers, the categories one-hot, and the texts multi-hot."""

    def __init__(self, architecture: CustomArchitecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.module = build_users_module(architecture)

    def forward(self, inputs: Tensor) -> Tensor:
        architecture = self.architecture
        blocks = [inputs[:, : architecture.n_numbers]]
        for column, n_levels in enumerate(architecture.levels, start=architecture.n_numbers):
            blocks.append(multi_hot(inputs[:, column, None].long(), n_levels))
        for columns, tokens in architecture.text_slices():
            blocks.append(multi_hot(inputs[:, columns].long(), tokens.stop - tokens.start))
        rows = torch.cat(blocks, dim=1)  # a copy, which the module may change in place
        if rows.shape[0] == 1:
            # A lone row goes in twice, since `squeeze()` would drop its axis.
            return call_module(self.module, rows.repeat(2, 1), architecture)[:1]
        return call_module(self.module, rows, architecture)


def build_users_module(architecture: CustomArchitecture) -> nn.Module:
    """Call the user's builder. The module is on the CPU, unless it runs only on a GPU."""
    if architecture.builder is None:
        raise missing_module(architecture.name)
    n_inputs = architecture.widths[0]
    with users_code():
        if architecture.arguments is None:
            module = architecture.builder(n_inputs, architecture.n_outputs)
        else:
            module = architecture.builder(n_inputs, **architecture.keywords)
        _require_module(module, architecture.name)
        module.cpu()
        if torch.cuda.is_available() and not _runs(module, n_inputs):
            module.cuda()  # as when `forward` calls x.to("cuda")
        if any(map(nn.parameter.is_lazy, module.parameters())):
            module.eval()(torch.zeros(2, n_inputs, device=device_of(module)))
    return module.float()


def needs_gpu(architecture: CustomArchitecture) -> bool:
    """Whether the module's own code moves tensors to the GPU, so that it runs only there."""
    if not torch.cuda.is_available():
        return False
    with seeded(0), torch.device("cpu"):
        return device_of(build_users_module(architecture)).type == "cuda"


def device_of(module: nn.Module) -> torch.device:
    for parameter in module.parameters():
        return parameter.device
    return torch.device("cpu")


def call_module(module: nn.Module, rows: Tensor, architecture: CustomArchitecture) -> Tensor:
    """The logits `[rows, outputs]` from the user's `forward`, on the device of the rows."""
    with users_code():
        output = module(rows.to(device_of(module)))
    if not isinstance(output, Tensor):
        raise InputError(
            f"{architecture.name}'s forward must return a tensor of logits, "
            f"not {type(output).__name__}."
        )
    n_rows = rows.shape[0]  # len() would fix the number in an exported graph
    n_outputs = architecture.n_outputs
    if n_outputs == 1 and output.shape == (n_rows,):
        output = output[:, None]
    if output.shape != (n_rows, n_outputs):
        message = (
            f"{architecture.name} returned the shape {list(output.shape)} for {n_rows} rows. "
            f"It must be [rows, n_outputs], here [{n_rows}, {n_outputs}]. "
            "Give the last layer n_outputs units."
        )
        if n_outputs == 1 and output.shape == (n_rows, 2):
            message += (
                " Two classes need one logit; for one logit each, add --set loss=cross_entropy."
            )
        raise InputError(message)
    return output.to(rows.device)


def _require_module(module: object, name: str) -> None:
    if isinstance(module, nn.Module):
        return
    message = f"{name} must make an nn.Module, and it made a {type(module).__name__}."
    if hasattr(module, "backward"):
        message += " Wrap layers written by hand in mlpcls.ByHand(...)."
    raise InputError(message)


@torch.no_grad()
def _runs(module: nn.Module, n_inputs: int) -> bool:
    """Whether a forward pass works with the parameters where they are."""
    try:
        module.eval()(torch.zeros(2, n_inputs, device=device_of(module)))
    except RuntimeError as error:
        return "device" not in str(error)  # any other error is reported when the module is checked
    return True
