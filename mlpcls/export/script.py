"""A script that trains a run again in plain PyTorch, and the file of arrays that it reads."""

import io
import logging
import os
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from mlpcls.config.schema import NETWORK_KEYS, Config
from mlpcls.config.support import KEYS_OUTSIDE_THE_STEP, SupportedSettings, unsupported_key
from mlpcls.ensemble.members import make_job
from mlpcls.errors import InputError
from mlpcls.export.rendering import render
from mlpcls.export.sequential import as_sequential, source_code
from mlpcls.export.users_module import flat_inputs, module_code, users_module
from mlpcls.model.architecture import Architecture, Weights
from mlpcls.model.custom.architecture import BackwardConvention, CustomArchitecture
from mlpcls.model.custom.loading import import_builder
from mlpcls.model.modules import restore_module, shapes_of, to_tensor, trained_parameters
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.planning.experiment import build_experiment
from mlpcls.training import schedules
from mlpcls.training.job import Job
from mlpcls.training.member_state import initial_weights

N_PRINTED_EPOCHS = 10

# A run that sets any other key or value is refused, also one that the engines may ignore.
SCRIPT_SETTINGS: SupportedSettings = {
    **dict.fromkeys(KEYS_OUTSIDE_THE_STEP, ()),
    # These don't change what is learnt.
    **dict.fromkeys(["name", "preset", "device", "engine", "threads", "minutes"]),
    # These are in the rows, the layers and the initial weights that the script is given.
    **dict.fromkeys(["dataset", "scaling", "module_keys", *(NETWORK_KEYS - {"layer_rates"})]),
    # The template implements these.
    **dict.fromkeys(["loss", "label_smoothing", "class_weight", "costs", "l1", "clip"]),
    **dict.fromkeys(["lr", "momentum", "nesterov", "beta2", "weight_decay", "warmup"]),
    **dict.fromkeys(["seed", "epochs", "batch_size", "shuffle", "patience"]),
    "optimizer": ("sgd", "adam", "adamw", "rmsprop", "adagrad"),
    "schedule": ("constant", "step", "exponential", "cosine"),
    "monitor": ("accuracy", "balanced_accuracy", "loss", "roc_auc"),
    "recipes": (1,),
    "calibrate": None,  # which comes after training, and is left out with a note
}

log = logging.getLogger(__name__)


def to_script(
    config: Config, encoded: EncodedDataset, module: str | None = None, folder: Path = Path()
) -> tuple[str, bytes]:
    """Return the script, and the .npz file of rows and initial weights that it reads.

    `module` is what `--model` names, if anything. The script imports it from where it lies,
    relative to the `folder` that the script goes into.
    """
    _require_supported(config, encoded)
    on_the_cpu = config.model_copy(update={"device": "cpu", "engine": "autograd"})
    experiment = build_experiment(on_the_cpu, encoded, builder=import_builder(module))
    job = make_job([experiment], encoded)
    config = job.config
    architecture = job.architecture
    (member,) = job.members
    weights = initial_weights(job, member)

    network: nn.Module
    own_module = None
    layers = []
    if module is None:
        network = as_sequential(architecture, weights)
        layers = [source_code(layer) for layer in network]
    else:
        network = users_module(architecture, weights)
        own_module = module_code(architecture, module)
        if own_module.logits is None or not _follows_autograd(architecture):
            raise InputError(
                "A plain call of this module doesn't give the run's logits and gradients, so the "
                "script can't repeat the run. --out model.pt has its weights."
            )
    if isinstance(architecture, CustomArchitecture) and architecture.is_ready_made:
        log.info(
            "The script starts from the weights that your file gives the model. Unless the file "
            "sets a seed, they differ from the run's, and so will the curves."
        )
    if config.calibrate:
        log.info("The script leaves out calibration, which the run did after training.")

    splits = [split for split in ("train", "dev", "test") if len(encoded.rows[split])]
    arrays = {f"initial/{name}": tensor for name, tensor in network.state_dict().items()}
    for split in splits:
        arrays |= _rows_of(job, weights, split, encoded.rows[split])
    script = render(
        "train.py.jinja",
        config=config,
        schedules=schedules,
        layers=layers,
        own_module=own_module,
        module_folder=_module_folder(module, folder),
        penalised=_penalised_weights(job, network),
        optimizer=_optimizer(config),
        splits=splits,
        is_binary=architecture.n_outputs == 1,
        is_weighted=_is_weighted(job),
        n_inputs=architecture.widths[0],
        n_classes=len(encoded.classes),
        n_batches=job.n_batches(member),
        normalises_a_lone_row=_normalises_a_lone_row(job, network),
        costs=None if experiment.costs is None else experiment.costs.tolist(),
        print_every=max(1, config.epochs // N_PRINTED_EPOCHS),
    )
    return script, _saved_arrays(arrays)


def _require_supported(config: Config, encoded: EncodedDataset) -> None:
    """Refuse a run that the script would train in another way."""
    key = unsupported_key(config, SCRIPT_SETTINGS)
    if key is not None:
        lacking = f"{key}={getattr(config, key)}"
    elif np.ptp(encoded.weights) > 0:
        lacking = "row weights"
    else:
        return
    raise InputError(
        f"The script has no {lacking}, so it can't repeat this run. --out model.pt has its weights."
    )


def _follows_autograd(architecture: Architecture) -> bool:
    """Whether the module's backward pass expects the gradient that PyTorch's losses give."""
    if isinstance(architecture, CustomArchitecture):
        return architecture.convention == BackwardConvention()
    return True


def _rows_of(job: Job, weights: Weights, split: str, rows: np.ndarray) -> dict[str, Tensor]:
    """Return a split's inputs, labels and any loss weights, under the script's names for them."""
    architecture = job.architecture
    if architecture.name:
        inputs = flat_inputs(architecture, weights, job.inputs[rows])
    else:  # the embedding has no weights here, and only makes the categories one-hot
        embedding = restore_module(architecture, weights).get_submodule("embedding")
        inputs = embedding(to_tensor(job.inputs[rows]))

    labels = to_tensor(job.labels[rows]).long()
    loss_weights = to_tensor(job.loss_weights[rows])
    if architecture.n_outputs == 1:  # BCEWithLogitsLoss takes columns of floats
        labels = labels[:, None].float()
        loss_weights = loss_weights[:, None]

    arrays = {f"X_{split}": inputs, f"y_{split}": labels}
    if _is_weighted(job):
        arrays[f"weights_{split}"] = loss_weights
    return arrays


def _is_weighted(job: Job) -> bool:
    return bool((job.loss_weights != 1).any())


def _saved_arrays(tensors: dict[str, Tensor]) -> bytes:
    arrays = {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **arrays)
    return content.getvalue()


def _module_folder(module: str | None, script_folder: Path) -> str | None:
    """Return the path from the script's folder to that of the user's file, if they differ."""
    if module is None:
        return None
    module_folder = Path(module.rpartition(":")[0]).expanduser().resolve().parent
    if module_folder == script_folder.resolve():
        return None
    try:
        return Path(os.path.relpath(module_folder, script_folder.resolve())).as_posix()
    except ValueError:  # on Windows, they are on different drives
        return module_folder.as_posix()


def _penalised_weights(job: Job, network: nn.Module) -> list[str]:
    """Name the script's parameters that `l1` applies to."""
    names = job.architecture.weight_matrices(shapes_of(trained_parameters(network)))
    if job.architecture.name:
        return names
    return [f"layers.{name}" for name in names]


def _normalises_a_lone_row(job: Job, network: nn.Module) -> bool:
    """Whether batch norm meets a batch of one row, which has no variance to normalise by."""
    n_rows = len(job.members[0].train_rows)
    has_lone_row = job.batch_size == 1 or n_rows % job.batch_size == 1
    return has_lone_row and any(isinstance(layer, nn.BatchNorm1d) for layer in network.modules())


def _optimizer(config: Config) -> str:
    """Return the call that makes the optimizer, with only the arguments that it needs."""
    arguments = ["model.parameters()", f"lr={config.lr}"]
    match config.optimizer:
        case "sgd":
            name = "SGD"
        case "adagrad":
            name = "Adagrad"
        case "rmsprop":
            name = "RMSprop"
            arguments.append(f"alpha={config.beta2}")
        case "adam" | "adamw":
            name = "Adam" if config.optimizer == "adam" else "AdamW"
            arguments.append(f"betas=({config.momentum}, {config.beta2})")
        case _:
            raise AssertionError(f"SCRIPT_SETTINGS lets {config.optimizer} through")
    if config.momentum and config.optimizer in ("sgd", "rmsprop"):
        arguments.append(f"momentum={config.momentum}")
    if config.nesterov:
        arguments.append("nesterov=True")
    if config.weight_decay or config.optimizer == "adamw":  # whose default is not 0
        arguments.append(f"weight_decay={config.weight_decay}")
    return f"{name}({', '.join(arguments)})"
