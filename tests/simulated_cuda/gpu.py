"""The state of the simulated device."""

import contextlib

import torch


class SimulatedGpu:
    def __init__(self):
        self.generator = torch.Generator()
        self.capturing_graph = None
        # An operation such as `zeros` has no input to take its device from. It takes that of the
        # Python call that it is a part of.
        self.is_default_for_new_tensors = False

    def is_capturing(self):
        return self.capturing_graph is not None

    def forbid_in_capture(self, action):
        """Raise CUDA's error if a graph is being captured."""
        if self.is_capturing():
            raise RuntimeError(
                f"CUDA error: operation not permitted when stream is capturing ({action})"
            )

    @contextlib.contextmanager
    def creating_tensors(self, on_gpu):
        """Choose the device of the operations that have no input tensors."""
        previous = self.is_default_for_new_tensors
        self.is_default_for_new_tensors = on_gpu
        try:
            yield
        finally:
            self.is_default_for_new_tensors = previous

    def run(self, operation, args, kwargs):
        """Run an ATen operation, with the GPU's generator in place of the CPU's if it is random."""
        if torch.Tag.nondeterministic_seeded not in operation.tags:
            return operation(*args, **kwargs)
        cpu_state = torch.default_generator.get_state()
        torch.default_generator.set_state(self.generator.get_state())
        try:
            return operation(*args, **kwargs)
        finally:
            self.generator.set_state(torch.default_generator.get_state())
            torch.default_generator.set_state(cpu_state)
