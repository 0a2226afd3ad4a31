"""Fills in the keys left unsaid, and settles every `auto`, from the config and the data's size alone."""

import math
from collections.abc import Mapping
from typing import Any, TypeVar

from mlpcls.config.schema import GENERATED, Config, Dataset, Settings
from mlpcls.errors import InputError
from mlpcls.model.shape import Shape

Filled = TypeVar("Filled", bound=Settings)

MOST_FULL_BATCH = 5_000
SMALL_TABLE = 2_000  # rows
PATIENT_SECONDS = 1.5  # a job that autograd does in this time isn't worth loading the compiler for
GPU_FLOPS = 2e12  # less is done on the CPU before CUDA has started


def complete(config: Config) -> Config:
    """What can be settled before the data is read."""
    dataset = complete_dataset(config.dataset)
    preset = config.preset or ("textbook" if dataset.path is None else "tabular")
    return config.model_copy(
        update={"dataset": dataset, "preset": preset, "name": config.name or dataset.name or "run"}
    )


def complete_dataset(spec: Dataset) -> Dataset:
    usual: dict[str, Any] = {"split": (0.64, 0.16, 0.2) if spec.test_path is None else (0.8, 0.2, 0.0)}
    if spec.name in GENERATED:
        usual["n_samples"] = int(sum(spec.split)) if spec.split and sum(spec.split) > 1.5 else 1000
        usual["noise"] = {"blobs": 1.0, "spirals": 0.03}.get(str(spec.name), 0.1)
        usual["centers"] = 3 if spec.name == "blobs" else None
    return Dataset.model_validate(spec.model_dump() | {key: usual[key] for key in usual if getattr(spec, key) is None})


def for_rows(config: Config, n_rows: int, n_units: int) -> Config:
    """What the encoding and the folds need. `n_units` counts what can be dealt among the train and dev rows."""
    if config.preset == "textbook":
        return _fill(config, {"scaling": "none" if config.dataset.name in GENERATED else "standard"})
    folds = 10 if n_rows <= 10_000 else 8 if n_rows <= 50_000 else 4
    return _fill(config, {"folds": min(folds, n_units), "scaling": "robust" if n_rows < SMALL_TABLE else "ranked"})


def resolve(config: Config, n_train: int, n_numbers: int, n_classes: int) -> Config:
    """`n_train` is the most rows that one member trains on."""
    if config.preset == "tabular":
        config = _fill(config, {"optimizer": "adamw"})
        config = _fill(config, _tabular(config.optimizer, n_train, n_numbers))
        wanted_batch = min(max(n_train // 5, 16), 128 if n_train <= 20_000 else 256)
    else:
        large = n_train > MOST_FULL_BATCH
        config = _fill(config, {"lr": 0.2 if config.optimizer == "sgd" else 0.01})
        wanted_batch = 256 if large else n_train
    if config.loss == "bce" and n_classes > 2:
        raise InputError(f"loss: bce is for two classes, and the data has {n_classes}. Use cross_entropy or auto.")
    # Batches of nearly equal size: a last one of a few rows would end each epoch on a wild step.
    even_batch = math.ceil(n_train / max(1, round(n_train / wanted_batch)))
    loss, batch_size = config.loss, config.batch_size
    if loss == "auto":
        loss = "bce" if n_classes == 2 else "cross_entropy"
    if batch_size == "auto":
        batch_size = "full" if even_batch == n_train else even_batch
    return config.model_copy(update={"loss": loss, "batch_size": batch_size})


def _tabular(optimizer: str, n_train: int, n_numbers: int) -> dict[str, Any]:
    """docs/recipe.md gives the reasons and the measurements."""
    recipe = {
        "hidden_size": (128, 128, 128),
        "activation": "selu",
        "init": "tabular",
        "embedding": 16 if n_numbers <= 200 else 0,
        "input_scale": True,
        "schedule": "cosine",
        "warmup": 0.1,
        "epochs": max(4, min(64, round(64 * (50_000 / n_train) ** 0.5))),
        "label_smoothing": 0.1,
        "calibrate": True,
    }
    if optimizer == "sgd":
        return recipe | {"lr": 0.03, "weight_decay": 1e-4}
    return recipe | {"lr": 0.009, "weight_decay": 0.1, "beta2": 0.95, "layer_rates": True}


def place(config: Config, shape: Shape, n_train: int, n_runs: int = 1) -> Config:
    """Settle the device and the engine. A sweep passes the number of runs that it will make."""
    n_rows = config.epochs * n_train * config.folds * n_runs
    n_steps = config.epochs * (math.ceil(n_train / config.batch_size) if isinstance(config.batch_size, int) else 1)
    flops = n_rows * shape.flops_per_row
    device = config.device
    if device != "cpu" and (device != "auto" or (flops > GPU_FLOPS and config.engine != "backprop")):
        device = _gpu(config)
    autograd_seconds = n_steps * len(shape.parameters()) * 1e-4 + n_rows * shape.values_per_row * 1e-8 + flops / 3e10
    engine = "backprop" if not device.startswith("cuda") and autograd_seconds > PATIENT_SECONDS else "autograd"
    return config.model_copy(
        update={"device": device.replace("auto", "cpu"), "engine": engine if config.engine == "auto" else config.engine}
    )


def _gpu(config: Config) -> str:
    import torch

    n_gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if config.device == "auto":
        return "cuda" if n_gpus else "cpu"
    if int(config.device.partition(":")[2] or 0) >= n_gpus:
        raise InputError(
            f"device: {config.device} was asked for, and PyTorch sees {n_gpus or 'no'} GPU. Use --device cpu."
        )
    if config.engine == "backprop":
        raise InputError("engine: backprop runs on the CPU only. Use --set engine=autograd, or --device cpu.")
    return config.device


def _fill(settings: Filled, values: Mapping[str, Any]) -> Filled:
    return settings.model_copy(update={key: values[key] for key in values.keys() - settings.model_fields_set})
