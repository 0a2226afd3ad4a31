"""The operations that CUDA refuses, at any time or during a capture."""

import torch

from simulated_cuda.tags import is_on_gpu, tensors_in

# Operations on `tensor[indices]`. Their second argument is the list of indices.
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
# Most kernels take a CPU tensor without dimensions as a plain number. These need its address.
NO_HOST_SCALARS = {"stack", "_fused_adam_", "_fused_adamw_"}
# These wait for the GPU, because their result, or its shape, depends on values there.
SYNCHRONIZING = {
    "_local_scalar_dense",  # item(), float() and bool()
    "_unique2",
    "allclose",
    "bincount",
    "equal",
    "masked_select",
    "nonzero",
    "unique_consecutive",
    "unique_dim",
}


def name_of(operation):
    """Return an operation's name without its overload: `add` for `aten.add.Tensor`."""
    return operation.overloadpacket.__name__


def check_devices(operation, args, kwargs):
    """Raise if an operation on the GPU is given a CPU tensor that CUDA wouldn't take."""
    name = name_of(operation)
    if name == "copy_":
        return
    if name in INDEXING:
        args = (args[0], *args[2:])  # the indices of a GPU tensor may be on the CPU

    inputs = tensors_in([args, *kwargs.values()])
    must_be_on_gpu = [tensor for tensor in inputs if tensor.dim() > 0]
    if name in NO_HOST_SCALARS:
        must_be_on_gpu += tensors_in(args)
    if name.endswith("_"):  # it writes to its first argument
        must_be_on_gpu += tensors_in(args[0])
    if not all(is_on_gpu(tensor) for tensor in must_be_on_gpu):
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, "
            f"cuda:0 and cpu! ({operation})"
        )


def check_generator(kwargs):
    """Raise if an operation on the GPU is given a generator, as all of them are the CPU's."""
    if kwargs.get("generator") is not None:
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")


def needs_host(operation, args):
    """Return whether an operation waits for the GPU, or copies between it and the host."""
    name = name_of(operation)
    if name == "copy_":
        return is_on_gpu(args[0]) != is_on_gpu(args[1])
    if name in INDEXING:
        indices = tensors_in(args[1])
        return any(index.dtype == torch.bool or not is_on_gpu(index) for index in indices)
    return name in SYNCHRONIZING
