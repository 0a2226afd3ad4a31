"""Turns the simulation on, and replaces the parts of `torch.cuda` that need a driver."""

import contextlib
import functools
from unittest import mock

import torch
import torch._dynamo  # optimizers import it, and it must not find the replacements
from torch.autograd.function import BackwardCFunction

from simulated_cuda.functions import FunctionMode
from simulated_cuda.gpu import SimulatedGpu
from simulated_cuda.graphs import Graph
from simulated_cuda.operations import OperationMode
from simulated_cuda.tags import GPU, device_of


@contextlib.contextmanager
def simulate_cuda():
    """Make a CUDA device available to this thread, and yield it as a `torch.device`."""
    gpu = SimulatedGpu()
    with (
        mock.patch.multiple(torch.cuda, **cuda_replacements(gpu)),
        patch_custom_backward(gpu),
        patch_tensor_grouping(),
        FunctionMode(gpu),
        OperationMode(gpu),
    ):
        yield GPU


class Stream:
    """Replaces `torch.cuda.Stream`. Operations run in order, so there is nothing to wait for."""

    def __init__(self, device=None):
        self.device = GPU

    def wait_stream(self, stream):
        pass


def cuda_replacements(gpu):
    """Return the replacements for the contents of `torch.cuda`, by name."""
    return {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: GPU.index,
        "device": contextlib.nullcontext,
        "Stream": Stream,
        "current_stream": Stream,
        "stream": contextlib.nullcontext,
        "synchronize": lambda device=None: gpu.forbid_in_capture("synchronize"),
        "CUDAGraph": functools.partial(Graph, gpu),
        "graph": Graph.capture,
        "is_current_stream_capturing": gpu.is_capturing,
        "default_generators": (gpu.generator,),
        "manual_seed": gpu.generator.manual_seed,
        "manual_seed_all": gpu.generator.manual_seed,
        "get_rng_state": lambda device=None: gpu.generator.get_state(),
        "set_rng_state": lambda state, device=None: gpu.generator.set_state(state),
    }


def patch_custom_backward(gpu):
    """Show the device to `autograd.Function.backward`, which PyTorch runs without the mode."""
    original = BackwardCFunction.apply

    def apply(*args):
        with FunctionMode(gpu):
            return original(*args)

    return mock.patch.object(BackwardCFunction, "apply", apply)


def patch_tensor_grouping():
    """Show the device to optimizers and gradient clipping, which ask C++ for it."""
    original = torch._C._group_tensors_by_device_and_dtype

    def group_tensors(*args):
        groups = {}
        for (_, dtype), (tensor_lists, indices) in original(*args).items():
            device = device_of(tensor_lists[0][0])
            groups[device, dtype] = (tensor_lists, indices)
        return groups

    return mock.patch.object(torch._C, "_group_tensors_by_device_and_dtype", group_tensors)
