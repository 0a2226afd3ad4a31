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
from mlpcls.engines.trainer import Engine, EngineTrainer
from mlpcls.model.architecture import Architecture
from mlpcls.model.modules import shapes_of
from mlpcls.model.probe import Probe, probe_module
from mlpcls.training.job import Job, Member
from mlpcls.training.member_runner import RunnerTrainer
from mlpcls.training.member_state import Checkpoint, MemberLog

# One step of plain SGD shows the forward pass, the loss and the gradients, and is quick to set up.
TRIAL_STEP = {"optimizer": "sgd", "lr": 1.0, "weight_decay": 0.0, "l1": 0.0, "layer_rates": False}
TRIAL_RUN = {"epochs": 1, "batch_size": "full", "schedule": "constant", "warmup": 0.0}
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
    config = config.model_copy(update=TRIAL_STEP | TRIAL_RUN | {"device": "cpu", "dropout": 0.0})
    n_classes = max(2, architecture.n_outputs)
    rows = np.arange(len(probe.inputs))
    job = Job(
        config=config,
        architecture=dataclasses.replace(architecture, dropout=0.0),  # whose masks would differ
        members=[Member(train_rows=rows, dev_rows=rows[:0], seed=(0,), lr=config.lr)],
        inputs=probe.inputs,
        labels=(rows % n_classes).astype(np.int32),
        row_weights=np.ones(len(rows)),
        class_weights=np.ones(n_classes),
    )
    moves = []
    for make_trainer in (functools.partial(EngineTrainer, engine), RunnerTrainer):
        start = Checkpoint(probe.weights, probe.weights)
        trainer = make_trainer(job, [MemberLog(last_epoch=1)], [start])
        trainer.train(after_epoch=lambda dev_logits: None)
        end = trainer.weights(0)
        changes = [(end[name] - values).ravel() for name, values in probe.weights.items()]
        moves.append(np.concatenate(changes))
    return _are_close(moves[0], moves[1], STEP_TOLERANCE)


def _are_close(values: np.ndarray, expected: np.ndarray, tolerance: float) -> bool:
    return bool(np.linalg.norm(values - expected) <= tolerance * np.linalg.norm(expected))
