"""Checks, runs and records each ATen operation that involves the simulated device."""

from torch.utils._python_dispatch import TorchDispatchMode

from simulated_cuda import checks
from simulated_cuda.tags import any_on_gpu, set_tag, storage_of, tensors_in


class OperationMode(TorchDispatchMode):
    """Sees the operations of the backward pass too, which no Python function calls."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        inputs = tensors_in([args, *kwargs.values()])
        if not self.runs_on_gpu(inputs):
            return operation(*args, **kwargs)

        checks.check_devices(operation, args, kwargs)
        checks.check_generator(kwargs)
        input_storages = {storage_of(tensor) for tensor in inputs}
        if self.gpu.is_capturing():
            if checks.needs_host(operation, args):
                self.gpu.forbid_in_capture(operation)
            result = self.gpu.capturing_graph.record(operation, args, kwargs)
        else:
            result = self.gpu.run(operation, args, kwargs)

        for output in tensors_in(result):
            if storage_of(output) not in input_storages:
                set_tag(output, on_gpu=True)
        return result

    def runs_on_gpu(self, inputs):
        if inputs:
            return any_on_gpu(inputs)
        return self.gpu.is_default_for_new_tensors
