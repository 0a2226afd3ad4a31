"""Formats 1 to 3 kept a member's weights as one flat vector, in every file but the model's."""

import math
from typing import TYPE_CHECKING

import numpy as np

from mlpcls import storage
from mlpcls.model.architecture import FROZEN, Architecture, Weights
from mlpcls.model.custom.architecture import CustomArchitecture

if TYPE_CHECKING:
    from mlpcls.training.job import Job

Arrays = dict[str, np.ndarray]


def migrate_snapshots(arrays: Arrays, architecture: Architecture) -> Arrays:
    """The arrays of `view.safetensors`."""
    return _with_named_weights(arrays, "snapshots", architecture)


def migrate_recipe(arrays: Arrays, architecture: Architecture) -> Arrays:
    """The arrays of a finished recipe of an unfinished run."""
    arrays = _with_named_weights(arrays, "snapshots", architecture)
    return _with_named_weights(arrays, "weights", architecture)


def recipe_of_state(arrays: Arrays) -> int:
    """The index of the recipe that `state.safetensors` holds. Format 1 had only one."""
    return arrays["recipe"].item() if "recipe" in arrays else 0


def migrate_state(arrays: Arrays, job: "Job") -> Arrays:
    """The arrays of `state.safetensors`."""
    from mlpcls.engines.trainer import MOMENT_NAMES
    from mlpcls.ensemble.state import checkpoint_arrays
    from mlpcls.training.member_state import Checkpoint

    architecture = job.architecture
    migrated = _with_named_weights(arrays, "snapshots", architecture)
    migrated["recipe"] = np.array(recipe_of_state(arrays))
    migrated.setdefault("n_epochs", _n_epochs(arrays, job.config.patience))
    # Format 1 kept no held-out logits, and later formats marked such a state by infinite scores.
    if np.isposinf(arrays.get("held_out_scores", np.inf)).any() or not job.has_dev_folds:
        migrated.pop("held_out_logits", None)

    moment_names = MOMENT_NAMES[job.config.optimizer]
    for index, member in enumerate(job.members):
        n_steps = np.array(migrated["n_epochs"][index] * job.n_batches(member), np.float32)
        optimizer_state = {name: {"step": n_steps} for name in _trained_names(architecture)}
        for moment_name, flat in zip(moment_names, arrays["moments"][:, index], strict=False):
            moment = unflatten(flat, architecture)
            for name, state in optimizer_state.items():
                state[moment_name] = moment[name]
        weights = unflatten(arrays["weights"][index], architecture)
        best_weights = unflatten(arrays["best_weights"][index], architecture)
        migrated |= checkpoint_arrays(Checkpoint(weights, best_weights, optimizer_state), index)
    return migrated


def unflatten(flat: np.ndarray, architecture: Architecture) -> Weights:
    """One member's weights. Frozen ones came last, and our layers' were `[inputs, outputs]`."""
    shapes = architecture.parameter_shapes()
    trained = _trained_names(architecture)
    weights = {}
    start = 0
    for name in [*trained, *(name for name in shapes if name not in trained)]:
        values = flat[start : start + math.prod(shapes[name])]
        start += len(values)
        if name.endswith(".weight") and not isinstance(architecture, CustomArchitecture):
            weights[name] = values.reshape(shapes[name][::-1]).T.copy()
        else:
            weights[name] = values.reshape(shapes[name])
    return weights


def _trained_names(architecture: Architecture) -> list[str]:
    if isinstance(architecture, CustomArchitecture):
        return [name for name, _ in architecture.learnt]
    return [name for name in architecture.parameter_shapes() if name not in FROZEN]


def _with_named_weights(arrays: Arrays, key: str, architecture: Architecture) -> Arrays:
    """The arrays, with the stacked vectors under `key` replaced by an array for each parameter."""
    networks = [unflatten(flat, architecture) for flat in arrays[key]]
    others = {name: array for name, array in arrays.items() if name != key}
    return others | storage.stack_weights(networks, f"{key}/")


def _n_epochs(arrays: Arrays, patience: int | None) -> np.ndarray:
    """Each member's epochs, where they weren't stored. Only patience stops a member by itself."""
    n_epochs = len(arrays["history"])
    stalled_at = np.minimum(arrays["best_epochs"] + (patience or n_epochs), n_epochs)
    return np.where(arrays["running"], n_epochs, stalled_at)
