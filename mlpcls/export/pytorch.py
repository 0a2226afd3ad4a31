"""A run in plain PyTorch: its weights as a `state_dict`, or a script that trains it again."""

import io
import itertools
from pathlib import Path

import jinja2
import numpy as np
import torch
from torch import Tensor, nn

from mlpcls.config.schema import Config
from mlpcls.ensemble.members import make_job
from mlpcls.ensemble.state import initial_state
from mlpcls.errors import InputError
from mlpcls.model.architecture import Architecture
from mlpcls.model.mlp import ACTIVATIONS
from mlpcls.model.modules import build
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.planning.experiment import build_experiment
from mlpcls.prediction.classifier import Classifier

TEMPLATE = Path(__file__).with_name("train.py.jinja")


def to_state_dict(classifier: Classifier, path: Path) -> tuple[bytes, str]:
    """The file's content, and the code that loads it."""
    (part,) = classifier.ensembles
    (module,) = part.modules()
    if classifier.is_own:
        state = module.get_submodule("module").state_dict()
        lines = [f"model = {part.architecture.describe().rpartition('.py:')[2]}"]
    else:
        state = _sequential_state(module, _layers(part.architecture))
        lines = [
            "model = nn.Sequential(",
            *(f"    {layer}," for layer in _layers(part.architecture)),
            ")",
        ]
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
    lacking = {
        "row weights": np.ptp(encoded.weights),
        "schedule=plateau": config.schedule == "plateau",
        "fold_size": config.fold_size,
        "layer_rates": config.layer_rates,
        "optimizer=muon": config.optimizer == "muon",
    }
    if setting := next(filter(lacking.get, lacking), None):
        raise InputError(
            f"The script has no {setting}, so it can't repeat this run. --out model.pt has its weights."
        )
    experiment = build_experiment(
        config.model_copy(update={"device": "cpu", "engine": "autograd"}), encoded
    )
    job = make_job([experiment], encoded)
    shape, config = job.architecture, job.config
    module = build(shape, initial_state(job).weights[0])
    layers = _layers(shape, config.dropout)
    arrays = _sequential_state(module, layers)
    inputs, labels, weights = job.tensors
    is_binary = shape.n_outputs == 1
    if is_binary:  # as BCEWithLogitsLoss takes them
        labels, weights = labels[:, None].float(), weights[:, None]
    is_weighted = bool((weights != 1).any())
    splits = [split for split in ("train", "dev", "test") if len(encoded.rows[split])]
    for split in splits:
        rows = encoded.rows[split]
        arrays |= {
            f"X_{split}": module.get_submodule("embedding")(inputs[rows]),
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
        layers=layers,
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


def _layers(shape: Architecture, dropout: float = 0.0) -> list[str]:
    """As source code."""
    between = [f"nn.{type(ACTIVATIONS[shape.activation]()).__name__}()"]
    if dropout:
        between.append(f"nn.Dropout({dropout})")
    layers = []
    for d_in, d_out in itertools.pairwise(shape.widths):
        layers += [*between, f"nn.Linear({d_in}, {d_out}{'' if shape.bias else ', bias=False'})"]
    return layers[len(between) :]


def _sequential_state(module: nn.Module, layers: list[str]) -> dict[str, Tensor]:
    """Our MLP's weights under the names that `nn.Sequential(*layers)` has for them."""
    indices = [i for i, layer in enumerate(layers) if layer.startswith("nn.Linear")]
    linears = zip(indices, module.get_submodule("linears").children(), strict=True)
    return {
        f"{i}.{name}": tensor
        for i, linear in linears
        for name, tensor in linear.state_dict().items()
    }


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
