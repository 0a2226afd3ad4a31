"""A run in plain PyTorch: its weights as a `state_dict`, or a script that trains it again."""

import dataclasses
import io
from pathlib import Path

import jinja2
import numpy as np
import torch

from mlpcls.config.schema import NETWORK_KEYS, Config
from mlpcls.config.support import SupportedSettings, unsupported_key
from mlpcls.ensemble.members import make_job
from mlpcls.errors import InputError
from mlpcls.export.sequential import as_sequential, source_code
from mlpcls.model.modules import restore_module, to_tensor
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.planning.experiment import build_experiment
from mlpcls.prediction.classifier import Classifier
from mlpcls.training.member_state import initial_weights

TEMPLATE = Path(__file__).with_name("train.py.jinja")
SCRIPT_SETTINGS: SupportedSettings = {
    **dict.fromkeys(NETWORK_KEYS - {"layer_rates"}),  # the script takes the module's own layers
    **dict.fromkeys(("loss", "label_smoothing", "momentum", "beta2", "weight_decay", "l1", "clip")),
    "optimizer": ("sgd", "adam", "adamw", "rmsprop"),
    "schedule": ("constant", "cosine"),
    "fold_size": (),
}


def to_state_dict(classifier: Classifier, path: Path) -> tuple[bytes, str]:
    """The file's content, and the code that loads it."""
    architecture = classifier.architecture
    (weights,) = classifier.ensembles[0].members
    if classifier.needs_users_code:
        state = restore_module(architecture, weights).get_submodule("module").state_dict()
        lines = [f"model = {architecture.describe().rpartition('.py:')[2]}"]
    else:
        layers = as_sequential(dataclasses.replace(architecture, dropout=0.0), weights)
        state = layers.state_dict()
        lines = ["model = nn.Sequential(", *(f"    {source_code(layer)}," for layer in layers), ")"]
    lines += [
        f"model.load_state_dict(torch.load({str(path)!r}))",
        "model.eval()",
        *_notes(classifier),
    ]
    content = io.BytesIO()
    torch.save(
        {
            name: tensor.clone(memory_format=torch.contiguous_format)
            for name, tensor in state.items()
        },
        content,
    )
    return content.getvalue(), "\n".join(lines)


def _notes(classifier: Classifier) -> list[str]:
    """What mlpcls does around the network, as comments. Names are quoted, so that none can end its line."""
    encoder = classifier.encoder
    numbers = encoder.numbers
    notes = [f"# Columns: {list(encoder.formats)!r}", f"# Classes: {classifier.classes!r}"]
    if len(encoder.sources) > len(numbers) or any(number.squeezes for number in numbers):
        notes.append(
            "# The inputs are MLPClassifier.load(run).encode(X), with each category's code made one-hot."
        )
    elif any((number.center, number.spread) != (0, 1) for number in numbers):
        notes.append("# The inputs are (x - mean) / std, with:")
        notes.append(
            f"mean = torch.tensor([{', '.join(f'{number.center:.8g}' for number in numbers)}])"
        )
        notes.append(
            f"std = torch.tensor([{', '.join(f'{number.spread:.8g}' for number in numbers)}])"
        )
    if (temperature := classifier.temperature * classifier.ensembles[0].temperature) != 1:
        notes.append(f"# For calibrated probabilities, divide the logits by {temperature:.6g}.")
    return notes


def to_script(config: Config, encoded: EncodedDataset) -> tuple[str, bytes]:
    """The script, and the .npz file of rows and initial weights that it reads."""
    key = unsupported_key(config, SCRIPT_SETTINGS)
    if key is not None or np.ptp(encoded.weights):
        setting = "row weights" if key is None else f"{key}={getattr(config, key)}"
        raise InputError(
            f"The script has no {setting}, so it can't repeat this run. "
            "--out model.pt has its weights."
        )
    experiment = build_experiment(
        config.model_copy(update={"device": "cpu", "engine": "autograd"}), encoded
    )
    job = make_job([experiment], encoded)
    shape, config = job.architecture, job.config
    start = initial_weights(job, job.members[0])
    layers = as_sequential(shape, start)
    embedding = restore_module(shape, start).get_submodule("embedding")
    arrays = layers.state_dict()
    inputs = to_tensor(job.inputs)
    labels = to_tensor(job.labels).long()
    weights = to_tensor(job.loss_weights)
    is_binary = shape.n_outputs == 1
    if is_binary:  # as BCEWithLogitsLoss takes them
        labels, weights = labels[:, None].float(), weights[:, None]
    is_weighted = bool((weights != 1).any())
    splits = [split for split in ("train", "dev", "test") if len(encoded.rows[split])]
    for split in splits:
        rows = encoded.rows[split]
        arrays |= {
            f"X_{split}": embedding(inputs[rows]),
            f"y_{split}": labels[rows],
        }
        if is_weighted:
            arrays[f"weights_{split}"] = weights[rows]
    content = io.BytesIO()
    np.savez(
        content, allow_pickle=False, **{name: tensor.numpy() for name, tensor in arrays.items()}
    )

    environment = jinja2.Environment(keep_trailing_newline=True, trim_blocks=True)
    script = environment.from_string(TEMPLATE.read_text(encoding="utf-8")).render(
        config=config,
        layers=[source_code(layer) for layer in layers],
        optimizer=_optimizer(config),
        splits=splits,
        has_dev="dev" in splits,
        has_schedule=config.schedule != "constant" or config.warmup,
        is_binary=is_binary,
        is_weighted=is_weighted,
        n_inputs=shape.widths[0],
        n_classes=len(encoded.classes),
        n_batches=job.n_batches(job.members[0]),
        costs=None if experiment.costs is None else experiment.costs.tolist(),
        print_every=max(1, config.epochs // 10),
    )
    return script, content.getvalue()


def _optimizer(config: Config) -> str:
    momentum = f", momentum={config.momentum}" if config.momentum else ""
    betas = f", betas=({config.momentum}, {config.beta2})"
    forms = {
        "sgd": ("SGD", momentum),
        "adam": ("Adam", betas),
        "adamw": ("AdamW", betas),
        "rmsprop": ("RMSprop", f", alpha={config.beta2}{momentum}"),
    }
    name, options = forms[config.optimizer]
    if config.weight_decay or name == "AdamW":  # whose default is not 0
        options += f", weight_decay={config.weight_decay}"
    return f"{name}(model.parameters(), lr={config.lr}{options})"
