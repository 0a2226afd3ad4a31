"""CUDA graphs: operations are recorded once, and replayed on the same memory without Python."""

import contextlib
from dataclasses import dataclass

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map_only

from simulated_cuda.tags import is_on_gpu, storage_of, tensors_in


@dataclass
class RecordedCall:
    operation: torch._ops.OpOverload
    args: tuple
    kwargs: dict
    outputs: list


class Graph:
    """Replaces `torch.cuda.CUDAGraph`.

    A real capture runs no kernel. This one must, to get its outputs, and then undoes the effects.
    """

    def __init__(self, gpu):
        self.gpu = gpu
        self.calls = []
        self.saved_storages = {}  # from each storage to a copy from before its first use

    @contextlib.contextmanager
    def capture(self, pool=None, stream=None, capture_error_mode="global"):
        """Record the operations in the block. It replaces `torch.cuda.graph`."""
        self.gpu.forbid_in_capture("another capture")
        self.gpu.capturing_graph = self
        try:
            yield
        finally:
            self.gpu.capturing_graph = None
            with outside_simulation():
                for storage, saved in self.saved_storages.items():
                    storage.copy_(saved)
            self.saved_storages.clear()

    def record(self, operation, args, kwargs):
        """Run an operation, keep it for the replays, and return its result."""
        if operation.is_view:  # no kernel runs for a view
            return operation(*args, **kwargs)

        # All inputs are saved, as batch normalization writes to some without declaring it.
        for tensor in tensors_in([args, *kwargs.values()]):
            storage = storage_of(tensor)
            if is_on_gpu(tensor) and storage not in self.saved_storages:
                self.saved_storages[storage] = storage.clone()
        frozen_args, frozen_kwargs = tree_map_only(torch.Tensor, freeze, (args, kwargs))

        if operation is torch.ops.aten.index_select.default:
            # The indices need not be in range until the first replay.
            args = (*args[:2], torch.zeros_like(args[2]))
        result = self.gpu.run(operation, args, kwargs)
        if torch.Tag.inplace_view not in operation.tags:
            outputs = [alias(output) for output in tensors_in(result)]
            self.calls.append(RecordedCall(operation, frozen_args, frozen_kwargs, outputs))
        return result

    def replay(self):
        with outside_simulation():
            for call in self.calls:
                result = self.gpu.run(call.operation, call.args, call.kwargs)
                for output, values in zip(call.outputs, tensors_in(result), strict=True):
                    if storage_of(output) is not storage_of(values):
                        output.copy_(values)


@contextlib.contextmanager
def outside_simulation():
    """Run operations as plain CPU operations, without checks or tags."""
    with torch._C.DisableTorchFunction(), _disable_current_modes():
        yield


def freeze(tensor):
    """Return what a graph keeps of an input: a GPU tensor's memory, or a CPU scalar's value."""
    if is_on_gpu(tensor):
        return alias(tensor)
    return alias(tensor).clone()


def alias(tensor):
    """Return a tensor on the same memory, which is unknown to autograd."""
    with torch._C.DisableTorchFunction():
        empty = torch.empty(0, dtype=tensor.dtype)
        return empty.set_(
            storage_of(tensor), tensor.storage_offset(), tensor.shape, tensor.stride()
        )
