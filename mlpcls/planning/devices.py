"""Where a job runs, and which engine takes its steps."""

import functools
import logging
import math

from mlpcls.config.schema import Config
from mlpcls.errors import InputError
from mlpcls.model.architecture import Architecture

PATIENT_SECONDS = (
    2.0  # a job that the plain loop does in this time isn't worth loading the compiler for
)
GPU_FLOPS = 2e12  # less is done on the CPU before CUDA has started
USUAL_PLATEAU_EPOCHS = 8

log = logging.getLogger(__name__)


def place(config: Config, shape: Architecture, n_train: int, n_runs: int = 1) -> tuple[str, str]:
    """The device and the engine."""
    epochs = (
        min(config.epochs, USUAL_PLATEAU_EPOCHS) if config.schedule == "plateau" else config.epochs
    )
    n_rows = epochs * n_train * config.folds * n_runs
    flops = n_rows * shape.flops_per_row
    device = _device(config, flops)
    if config.engine != "auto":
        return device, config.engine
    n_batches = math.ceil(n_train / config.batch_size) if isinstance(config.batch_size, int) else 1
    n_steps = epochs * n_batches * config.folds * n_runs
    step_seconds = len(shape.parameters()) * (1e-4 if config.optimizer == "muon" else 5e-5)
    plain_seconds = n_steps * step_seconds + n_rows * shape.values_per_row * 5e-9 + flops / 3e10
    return device, "backprop" if device == "cpu" and plain_seconds > PATIENT_SECONDS else "autograd"


@functools.cache
def compiler_problem() -> str | None:
    """Loads the compiled engine. If Numba fails at that, this says how."""
    try:
        from mlpcls.engines.compiled.engine import ensure_compiled

        ensure_compiled()
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        return f"The backprop engine doesn't work with the Numba that is installed ({type(error).__name__}: {cause})."
    return None


def _device(config: Config, flops: float) -> str:
    if config.device == "cpu":
        return "cpu"
    if config.device == "auto":
        wants_gpu = flops > GPU_FLOPS and config.engine != "backprop"
        return "cuda" if wants_gpu and _count_gpus() and _gpu_works() else "cpu"
    n_gpus = _count_gpus()
    if int(config.device.partition(":")[2] or 0) >= n_gpus:
        raise InputError(
            f"device: {config.device} was asked for, and PyTorch sees {n_gpus or 'no'} GPU. Use --device cpu."
        )
    if config.engine == "backprop":
        raise InputError(
            "engine: backprop runs on the CPU only. Use --set engine=autograd, or --device cpu."
        )
    return config.device


def _count_gpus() -> int:
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def _gpu_works() -> bool:
    """PyTorch also counts GPUs that its build has no kernels for. Only running an operation tells."""
    import torch

    try:
        return bool((torch.ones(2, 2, device="cuda") @ torch.ones(2, 2, device="cuda")).sum() == 8)
    except RuntimeError:
        log.warning("This build of PyTorch can't use the GPU, so training runs on the CPU.")
        return False
