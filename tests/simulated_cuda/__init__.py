"""A simulated CUDA device, so that code for a GPU can be tested on a CPU build of PyTorch.

Tests get it from the `cuda` fixture. All values are computed on the CPU, and a tag on a tensor's
storage says that it is on the GPU. As on real CUDA, it is an error to mix devices, to call
`.numpy()` on the GPU, to draw there from a CPU generator, and to synchronize or to copy from or to
the host while a graph is being captured. A graph replays its operations without running Python.

    tags        which device a tensor is on
    gpu         the state of the simulated device
    functions   PyTorch's Python functions: `.device`, `.to()`, `device=` and `.numpy()`
    operations  the ATen operations beneath them, which also make up the backward pass
    checks      the operations that CUDA refuses
    graphs      capture and replay
    runtime     the replacements for `torch.cuda`

It can't show:

- The kernels' own behaviour: their rounding, speed, determinism and supported dtypes.
- Streams. Everything runs in order, so a missing `wait_stream` or warm-up goes unnoticed.
- Memory. It never runs out, and a graph keeps alive the tensors that a real one would lose.
- Other threads and processes. PyTorch's modes hold for one thread, so use `real_cuda` there.

It has one GPU, and lacks `torch.Generator("cuda")`, `torch.accelerator`, pinned memory, autocast
and sparse tensors. A saved or pickled tensor can be loaded only on the CPU. Adam without
`capturable=True` is not refused in a capture: its step count is baked into the graph.
"""

from simulated_cuda.runtime import simulate_cuda

__all__ = ["simulate_cuda"]
