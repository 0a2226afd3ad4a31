"""Whether NumPy or an engine may stand in for the module and the Runner.

The module is the model. Anyone may edit it, so nothing stands in for it until the two have given
the same results on a few rows.
"""

import dataclasses
import functools

import numpy as np

from mlpcls.config.schema import ResolvedConfig
from mlpcls.config.support import unsupported_key
from mlpcls.engines import numpy_forward
from mlpcls.engines.single_step import take_single_step
from mlpcls.engines.trainer import Engine, EngineTrainer
from mlpcls.model.architecture import Architecture
from mlpcls.model.modules import shapes_of
from mlpcls.model.probe import Probe, probe_module
from mlpcls.training.member_runner import RunnerTrainer

# Differences in float32's rounding are far smaller, relative to the norm of what is compared.
LOGITS_TOLERANCE = 1e-4
STEP_TOLERANCE = 1e-3


def verify_forward_pass(architecture: Architecture, probe: Probe) -> Architecture:
    """The architecture, with whether NumPy can predict for it, and otherwise with a fingerprint."""
    if architecture.runs_in_numpy and _numpy_agrees(architecture, probe):
        return architecture
    return dataclasses.replace(architecture, runs_in_numpy=False, fingerprint=probe.fingerprint)


def obstacle(
    engine: type[Engine],
    config: ResolvedConfig,
    architecture: Architecture,
    probe: Probe | None = None,
) -> str | None:
    """Why the engine can't train this network, as the end of a sentence. None if it can."""
    key = unsupported_key(config, engine.SETTINGS)
    if key is not None:
        return f"has no `{key}: {getattr(config, key)}`"
    if not architecture.runs_in_numpy:
        return "computes another function than the module does"
    if not _step_agrees(engine, config, architecture, probe or probe_module(architecture)):
        return "takes other steps than the Runner does"
    return None


def _numpy_agrees(architecture: Architecture, probe: Probe) -> bool:
    if shapes_of(probe.weights) != architecture.parameter_shapes():
        return False
    if architecture.activation not in numpy_forward.ACTIVATIONS:
        return False
    networks = numpy_forward.NumpyNetworks.from_members(architecture, [probe.weights])
    return _are_close(networks.logits(probe.inputs)[0], probe.logits, LOGITS_TOLERANCE)


def _step_agrees(
    engine: type[Engine], config: ResolvedConfig, architecture: Architecture, probe: Probe
) -> bool:
    """Whether one step on the probe's rows moves the weights as the Runner's does."""
    n_rows = len(probe.inputs)
    labels = np.arange(n_rows) % max(2, architecture.n_outputs)
    rows = (probe.inputs, labels, np.ones(n_rows))
    moves = []
    for make_trainer in (functools.partial(EngineTrainer, engine), RunnerTrainer):
        (end,) = take_single_step(make_trainer, config, architecture, [probe.weights], *rows)
        changes = [(end.weights[name] - start).ravel() for name, start in probe.weights.items()]
        moves.append(np.concatenate(changes))
    return _are_close(moves[0], moves[1], STEP_TOLERANCE)


def _are_close(values: np.ndarray, expected: np.ndarray, tolerance: float) -> bool:
    return bool(np.linalg.norm(values - expected) <= tolerance * np.linalg.norm(expected))
