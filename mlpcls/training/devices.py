"""Where a job runs, and which engine takes its steps."""

import math

from mlpcls.config.schema import Config
from mlpcls.errors import InputError
from mlpcls.model.architecture import Architecture

PATIENT_SECONDS = 1.5  # a job that autograd does in this time isn't worth loading the compiler for
GPU_FLOPS = 2e12  # less is done on the CPU before CUDA has started


def place(config: Config, shape: Architecture, n_train: int, n_runs: int = 1) -> tuple[str, str]:
    """The device and the engine."""
    n_rows = config.epochs * n_train * config.folds * n_runs
    flops = n_rows * shape.flops_per_row
    device = _device(config, flops)
    if config.engine != "auto":
        return device, config.engine
    n_batches = math.ceil(n_train / config.batch_size) if isinstance(config.batch_size, int) else 1
    overhead_seconds = config.epochs * n_batches * len(shape.parameters()) * 1e-4
    autograd_seconds = overhead_seconds + n_rows * shape.values_per_row * 1e-8 + flops / 3e10
    return device, "backprop" if device == "cpu" and autograd_seconds > PATIENT_SECONDS else "autograd"


def _device(config: Config, flops: float) -> str:
    if config.device == "cpu":
        return "cpu"
    if config.device == "auto":
        wants_gpu = flops > GPU_FLOPS and config.engine != "backprop"
        return "cuda" if wants_gpu and _count_gpus() else "cpu"
    n_gpus = _count_gpus()
    if int(config.device.partition(":")[2] or 0) >= n_gpus:
        raise InputError(
            f"device: {config.device} was asked for, and PyTorch sees {n_gpus or 'no'} GPU. Use --device cpu."
        )
    if config.engine == "backprop":
        raise InputError("engine: backprop runs on the CPU only. Use --set engine=autograd, or --device cpu.")
    return config.device


def _count_gpus() -> int:
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0
