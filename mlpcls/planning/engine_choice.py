"""Where a job runs, and what takes its steps: the Runner, or a faster engine that agrees with it.

An engine is imported only once it is chosen, since Numba and `vmap` take a while to load.
"""

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mlpcls import gpus
from mlpcls.config.schema import Config, ResolvedConfig
from mlpcls.errors import InputError, TrainingError
from mlpcls.model.architecture import Architecture

if TYPE_CHECKING:
    from mlpcls.model.probe import Probe
    from mlpcls.training.job import Job
    from mlpcls.training.member_state import Checkpoint, MemberLog, Trainer

MAX_RUNNER_SECONDS = 2.0  # a job that the Runner does in this time isn't worth loading Numba for
MIN_GPU_FLOPS = 2e12  # less is done on the CPU before CUDA has started
USUAL_PLATEAU_EPOCHS = 8

# The Runner's time, as measured on one core.
SECONDS_PER_UPDATE = 5e-5  # of one parameter in one step. Muon takes twice as long.
SECONDS_PER_VALUE = 5e-9
FLOPS_PER_SECOND = 3e10
TORCH_OPTIM_SECONDS = 1.0  # which building its first optimizer spends on imports


def choose_device_and_engine(
    config: Config, architecture: Architecture, n_train: int, n_runs: int = 1
) -> tuple[str, str]:
    """What `auto` means for `n_runs` jobs of this size."""
    epochs = config.epochs
    if config.schedule == "plateau":
        epochs = min(epochs, USUAL_PLATEAU_EPOCHS)
    n_passes = epochs * config.folds * n_runs
    device = _choose_device(config, n_passes * n_train * architecture.flops_per_row)
    if config.engine != "auto":
        return device, config.engine
    is_slow = _runner_seconds(config, architecture, n_train, n_passes) > MAX_RUNNER_SECONDS
    if device == "cpu" and is_slow:
        return device, "backprop"
    return device, "autograd"


def make_trainer(
    job: "Job", logs: "Sequence[MemberLog]", starts: "Sequence[Checkpoint]"
) -> "Trainer":
    """The Runner for a lab, and for whatever the engines can't take."""
    if job.config.engine == "backprop":
        from mlpcls.engines.compiled.engine import CompiledEngine
        from mlpcls.engines.trainer import EngineTrainer

        return EngineTrainer(CompiledEngine, job, logs, starts)
    if job.config.device != "cpu" and not job.functions.names:  # engines can't call those
        from mlpcls.engines.batched.engine import BatchedEngine
        from mlpcls.engines.trainer import EngineTrainer
        from mlpcls.engines.verification import obstacle

        if obstacle(BatchedEngine, job.config, job.architecture) is None:
            return EngineTrainer(BatchedEngine, job, logs, starts)
    from mlpcls.training.member_runner import RunnerTrainer

    return RunnerTrainer(job, logs, starts)


def require_backprop(config: ResolvedConfig, architecture: Architecture, probe: "Probe") -> None:
    """Raise an error that says why, unless the compiled engine can train this network."""
    problem = compiler_problem()
    if problem is not None:
        raise TrainingError(problem)
    from mlpcls.engines.compiled.engine import CompiledEngine
    from mlpcls.engines.verification import obstacle

    reason = obstacle(CompiledEngine, config, architecture, probe)
    if reason is not None:
        raise InputError(f"The backprop engine {reason}.")


@functools.cache
def compiler_problem() -> str | None:
    """Load the compiled engine. If Numba fails at that, return a sentence that says how."""
    try:
        from mlpcls.engines.compiled.engine import ensure_compiled

        ensure_compiled()
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        return (
            "The backprop engine doesn't work with the Numba that is installed "
            f"({type(error).__name__}: {cause})."
        )
    return None


def _runner_seconds(
    config: Config, architecture: Architecture, n_train: int, n_passes: int
) -> float:
    """An estimate of the Runner's time on the CPU, for so many passes over the training rows."""
    n_batches = 1
    if isinstance(config.batch_size, int):
        n_batches = math.ceil(n_train / config.batch_size)
    n_updates = n_passes * n_batches * len(architecture.parameter_shapes())
    if config.optimizer == "muon":
        n_updates *= 2
    row_seconds = architecture.values_per_row * SECONDS_PER_VALUE
    row_seconds += architecture.flops_per_row / FLOPS_PER_SECOND
    seconds = n_updates * SECONDS_PER_UPDATE + n_passes * n_train * row_seconds
    if config.optimizer != "sgd":
        seconds += TORCH_OPTIM_SECONDS
    return seconds


def _choose_device(config: Config, flops: float) -> str:
    if config.device == "cpu":
        return "cpu"
    if config.device == "auto":
        wants_gpu = flops > MIN_GPU_FLOPS and config.engine != "backprop"
        if wants_gpu and gpus.count_gpus() and gpus.gpu_works():
            return "cuda"
        return "cpu"
    gpus.require_gpu(config.device)
    if config.engine == "backprop":
        raise InputError(
            "engine: backprop runs on the CPU only. Use --set engine=autograd, or --device cpu."
        )
    return config.device
