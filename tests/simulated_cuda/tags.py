"""Which device a tensor is on. The tag is kept on the storage, so that all views share it."""

import torch
from torch._C import _functorch

GPU = torch.device("cuda", 0)


def tensors_in(value):
    """Return the tensors in a value, which may be a nest of lists and tuples."""
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []


def storage_of(tensor):
    """Return a tensor's storage, also from inside `vmap`, whose wrappers have none."""
    while _functorch.is_functorch_wrapped_tensor(tensor):
        tensor = _functorch.get_unwrapped(tensor)
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage()


def is_on_gpu(tensor):
    return getattr(storage_of(tensor), "is_on_gpu", False)


def any_on_gpu(*values):
    return any(is_on_gpu(tensor) for tensor in tensors_in(values))


def set_tag(tensor, on_gpu):
    storage_of(tensor).is_on_gpu = on_gpu


def device_of(tensor):
    """Return the device that the code under test should see."""
    if is_on_gpu(tensor):
        return GPU
    with torch._C.DisableTorchFunction():
        return tensor.device
