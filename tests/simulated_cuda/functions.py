"""Makes PyTorch's Python functions accept the simulated device, and report it."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device as default_device

from simulated_cuda.tags import GPU, any_on_gpu, device_of, is_on_gpu, set_tag

GPU_ATTRIBUTES = {"device": GPU, "is_cuda": True, "is_cpu": False}


class FunctionMode(TorchFunctionMode):
    """Runs each call on the CPU, and puts its result on the device that it asked for."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        if name == "_parse_to" and any_on_gpu(args):  # module.to(tensor)
            return func(GPU, args[0].dtype, *args[1:], **kwargs)
        if name in ("device", "_parse_to"):  # these only read a device's name
            return func(*args, **kwargs)
        if name == "__get__":
            return read_attribute(func, args[0])
        if name in ("numpy", "__array__", "tolist") and is_on_gpu(args[0]):
            return self.read_values(func, args, kwargs)
        return self.call_on_device(func, args, kwargs)

    def call_on_device(self, func, args, kwargs):
        """Make a call, and put its result on the device that it asks for, or on its inputs'."""
        device = requested_device(func, args, kwargs)
        if device is None:
            with self.gpu.creating_tensors(on_gpu=any_on_gpu(args, *kwargs.values())):
                return func(*args, **kwargs)

        if device.type != "cuda":
            with self.gpu.creating_tensors(on_gpu=False):
                return self.move(func(*args, **kwargs), on_gpu=False)

        if device.index not in (None, GPU.index):
            raise RuntimeError("CUDA error: invalid device ordinal")
        with self.gpu.creating_tensors(on_gpu=True):
            return self.move(call_on_cpu(func, args, kwargs), on_gpu=True)

    def read_values(self, func, args, kwargs):
        """Convert a GPU tensor to a list or an array, where CUDA would."""
        if func.__name__ != "tolist" and not kwargs.get("force"):
            raise TypeError(
                "can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first."
            )
        return func(self.move(args[0], on_gpu=False), **kwargs)

    def move(self, tensor, on_gpu):
        """Return the tensor if it is on the wanted device already, and else a copy there."""
        if not isinstance(tensor, torch.Tensor) or is_on_gpu(tensor) == on_gpu:
            return tensor
        self.gpu.forbid_in_capture("a copy between host and device")
        copy = tensor.clone()
        set_tag(copy, on_gpu)

        def move_gradients_back(gradients, _):
            return tuple(self.move(gradient, not on_gpu) for gradient in gradients)

        if copy.grad_fn is not None:
            copy.grad_fn.register_hook(move_gradients_back)
        return copy


def read_attribute(getter, tensor):
    """Return an attribute of a tensor, or the GPU's value if it describes the device."""
    name = getattr(getter.__self__, "__name__", "")
    if name in GPU_ATTRIBUTES and is_on_gpu(tensor):
        return GPU_ATTRIBUTES[name]
    return getter(tensor)


def requested_device(func, args, kwargs):
    """Return the device that a call asks for, or None if its result stays with its inputs."""
    if kwargs.get("device") is not None:
        return as_device(kwargs["device"])
    takes_target = func in (torch.Tensor.to, torch.Tensor.type_as, torch.Tensor.cuda)
    if takes_target and len(args) > 1 and args[1] is not None:
        return as_device(args[1])
    if func is torch.Tensor.cuda:
        return GPU
    if func is torch.Tensor.cpu:
        return torch.device("cpu")
    if func is torch.Tensor.new_tensor:
        return device_of(args[0])
    if func in default_device._device_constructors():
        return default_device.CURRENT_DEVICE
    return None


def as_device(target):
    """Return the device that an argument of `Tensor.to` stands for, or None for a dtype."""
    if isinstance(target, torch.Tensor):
        return device_of(target)
    if isinstance(target, int):
        return torch.device("cuda", target)
    if isinstance(target, str | torch.device):
        return torch.device(target)
    return None


def call_on_cpu(func, args, kwargs):
    """Make a call that asks for the GPU, with the CPU in its place."""
    if func is torch.Tensor.cuda:
        return args[0]
    if func is torch.Tensor.to and len(args) > 1 and isinstance(args[1], str | int | torch.device):
        return func(args[0], "cpu", *args[2:], **kwargs)
    if "device" in kwargs or func in default_device._device_constructors():
        kwargs = kwargs | {"device": "cpu"}
    return func(*args, **kwargs)
