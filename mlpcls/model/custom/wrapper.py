"""Builds a user's module, and makes it take encoded rows and return logits as our MLP does."""

import torch
from torch import Tensor, nn

from mlpcls.errors import InputError
from mlpcls.model.by_hand.layer_styles import is_layer
from mlpcls.model.by_hand.module import HandModel
from mlpcls.model.custom.architecture import CustomArchitecture
from mlpcls.model.custom.loading import missing_module, users_code
from mlpcls.model.custom.outputs import to_logits, with_convention
from mlpcls.model.embeddings import multi_hot
from mlpcls.model.torch_state import seeded


class TwoOutputsNeeded(InputError):
    """The user's model or loss wants an output for each of two classes, and was tried with one."""


class CustomModule(nn.Module):
    """Gives the user's `module` the numbers, the categories one-hot, and the texts multi-hot."""

    def __init__(self, architecture: CustomArchitecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.module = build_users_module(architecture)
        # Where a forward hook finds the outputs that the user's own loss takes.
        self.outputs = nn.Identity()

    def forward(self, inputs: Tensor) -> Tensor:
        architecture = self.architecture
        rows = self._expand_codes(inputs)
        is_lone_row = rows.shape[0] == 1 and not architecture.convention.averages_over_rows
        if is_lone_row:  # it goes in twice, since `squeeze()` would drop its axis
            outputs = call_module(self.module, rows.repeat(2, 1), architecture)[:1]
        else:
            outputs = call_module(self.module, rows, architecture)
        outputs = self.outputs(outputs)
        outputs = with_convention(outputs, architecture.last_activation, architecture.convention)
        return to_logits(outputs, architecture.last_activation)

    def _expand_codes(self, inputs: Tensor) -> Tensor:
        """The rows with their codes as indicators. It is a copy, which the module may change."""
        architecture = self.architecture
        blocks = [inputs[:, : architecture.n_numbers]]
        for column, n_levels in enumerate(architecture.levels, start=architecture.n_numbers):
            blocks.append(multi_hot(inputs[:, column, None].long(), n_levels))
        for columns, tokens in architecture.text_slices():
            blocks.append(multi_hot(inputs[:, columns].long(), tokens.stop - tokens.start))
        return torch.cat(blocks, dim=1)


def build_users_module(architecture: CustomArchitecture) -> nn.Module:
    """Call the user's builder. The module is on the CPU, unless it runs only on a GPU."""
    if architecture.builder is None:
        raise missing_module(architecture.name, architecture.is_ready_made)
    with users_code():
        model = architecture.builder(*architecture.positional_arguments, **architecture.keywords)
        module = _as_module(model, architecture.name).cpu()
        if torch.cuda.is_available() and not _runs_on_its_device(module, architecture):
            module.cuda()  # as when `forward` calls x.to("cuda")
        if any(map(nn.parameter.is_lazy, module.parameters())):
            _run_on_zeros(module, architecture)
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
    """The outputs `[rows, outputs]` of the user's `forward`, on the device of the flat rows."""
    inputs = _in_their_layout(rows, architecture).to(device_of(module))
    with users_code():
        output = module(inputs)
    if not isinstance(output, Tensor):
        raise InputError(
            f"{architecture.name}'s forward must return a tensor, not {type(output).__name__}."
        )
    n_rows = rows.shape[0]  # len() would fix the number in an exported graph
    if output.shape == (n_rows,):
        output = output[:, None]
    if output.shape != (n_rows, architecture.n_outputs):
        raise _shape_error(output, n_rows, architecture)
    return output.to(rows.device)


def _shape_error(output: Tensor, n_rows: int, architecture: CustomArchitecture) -> InputError:
    n_outputs = architecture.n_outputs
    message = (
        f"{architecture.name} returned the shape {list(output.shape)} for {n_rows} rows. "
        f"It must be [rows, n_outputs], here [{n_rows}, {n_outputs}]. "
        "Give the last layer n_outputs units."
    )
    if n_outputs == 1 and output.shape == (n_rows, 2):
        return TwoOutputsNeeded(f"{message} For two of them, add --set loss=cross_entropy.")
    return InputError(message)


def _in_their_layout(rows: Tensor, architecture: CustomArchitecture) -> Tensor:
    """Flat rows as the module takes them, which may be as images."""
    layout = architecture.image_layout
    if not layout.shape:
        return rows
    images = rows.unflatten(1, layout.shape)
    if layout.moves_channels_first:
        return images.movedim(-1, 1).contiguous()
    return images


def _as_module(model: object, name: str) -> nn.Module:
    """The model itself if autograd can train it, and otherwise a module that calls its backward."""
    if isinstance(model, nn.Module) and (list(model.parameters()) or not is_layer(model)):
        return model
    if is_layer(model):
        return HandModel(model)
    raise InputError(
        f"{name} must make an nn.Module, or an object with forward and backward. "
        f"It made a {type(model).__name__}."
    )


def _runs_on_its_device(module: nn.Module, architecture: CustomArchitecture) -> bool:
    """Whether a forward pass works with the parameters where they are."""
    try:
        _run_on_zeros(module, architecture)
    except Exception as error:
        return "device" not in str(error)  # any other error is reported when the module is checked
    return True


@torch.no_grad()
def _run_on_zeros(module: nn.Module, architecture: CustomArchitecture) -> None:
    rows = torch.zeros(2, architecture.widths[0], device=device_of(module))
    module.eval()(_in_their_layout(rows, architecture))
