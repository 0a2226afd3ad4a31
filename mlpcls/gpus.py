"""Whether there is a GPU that PyTorch can use."""

import logging

from mlpcls.errors import InputError

log = logging.getLogger(__name__)


def count_gpus() -> int:
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def require_gpu(device: str) -> None:
    """Refuse a device such as `cuda:1` that isn't there."""
    n_gpus = count_gpus()
    index = int(device.partition(":")[2] or 0)
    if index >= n_gpus:
        raise InputError(
            f"device: {device} was asked for, and PyTorch sees {n_gpus or 'no'} GPU. "
            "Use --device cpu."
        )


def gpu_works() -> bool:
    """Try an operation, since PyTorch also counts GPUs that its build has no kernels for."""
    import torch

    try:
        ones = torch.ones(2, 2, device="cuda")
        return bool((ones @ ones).sum() == 8)
    except RuntimeError:
        log.warning("This build of PyTorch can't use the GPU, so the CPU does the work.")
        return False
