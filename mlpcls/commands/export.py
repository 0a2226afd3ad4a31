"""`mlpcls export`. PyTorch and its exporter take seconds to load, so refusals come first."""

import logging
from pathlib import Path

from mlpcls import files
from mlpcls.background import importing
from mlpcls.commands.load_model import ModelRequest, load_model
from mlpcls.errors import InputError
from mlpcls.messages import printable
from mlpcls.model.custom.loading import missing_module
from mlpcls.prediction.classifier import Classifier
from mlpcls.runs import folders, stored_splits

ALTERNATIVES = (
    "Export it with --out model.onnx, or train one plain network with --set preset=textbook."
)

log = logging.getLogger(__name__)


def export(request: ModelRequest, out: Path) -> None:
    """Write a run's model to a new file, in the format that its suffix names."""
    files.require_new_file(out)
    suffix = out.suffix.lower()
    if suffix not in (".onnx", ".pt", ".py"):
        raise InputError(
            f"{out}: the suffix must be .onnx (a graph), .pt (a state_dict) "
            "or .py (a training script)."
        )
    classifier = load_model(request)
    if suffix == ".onnx":
        _export_onnx(classifier, out)
    elif suffix == ".pt":
        _export_state_dict(classifier, out)
    else:
        _export_script(classifier, request, out)


def _export_onnx(classifier: Classifier, out: Path) -> None:
    """Write the model and its preprocessing as an ONNX graph."""
    with importing():  # the exporter imports most of itself as it runs
        from mlpcls.export.onnx_model import to_onnx

        graph = to_onnx(classifier)
    files.write_bytes(out, graph)
    print(printable(str(out)))


def _export_state_dict(classifier: Classifier, out: Path) -> None:
    """Write the weights for PyTorch, and print the code that loads them."""
    _require_one_plain_network(classifier)
    from mlpcls.export.state_dict import to_state_dict

    content, loading_code = to_state_dict(classifier, out)
    files.write_bytes(out, content)
    print(printable(loading_code))


def _export_script(classifier: Classifier, request: ModelRequest, out: Path) -> None:
    """Write a script that trains the run again, and beside it the data that it reads."""
    _require_one_plain_network(classifier)
    folder = request.run
    if folders.read_record(folder).get("own_functions"):
        raise InputError(
            "This run used a loss, an optimizer or a scheduler of your own, which a run doesn't "
            "store, so the script can't repeat it. --out model.pt has its weights."
        )
    if classifier.needs_users_code and request.module is None:
        raise missing_module(classifier.architecture.name)
    data_file = out.with_suffix(".npz")
    files.require_new_file(data_file)
    from mlpcls.export.script import to_script

    _, encoded = stored_splits.restore(folder, classifier)
    script, arrays = to_script(folders.read_config(folder), encoded, request.module, out.parent)
    files.write_bytes(data_file, arrays)
    log.info(f"Keep {data_file} beside the script. It holds the run's rows and initial weights.")
    files.write_bytes(out, script.encode())
    print(printable(str(out)))


def _require_one_plain_network(classifier: Classifier) -> None:
    """Raise an InputError unless the model is a single network that nn.Sequential can hold."""
    n_members = sum(len(ensemble.members) for ensemble in classifier.ensembles)
    if n_members > 1:
        raise InputError(
            f"This run is an ensemble of {n_members} networks, and not one nn.Module. "
            f"{ALTERNATIVES}"
        )
    if classifier.architecture.embedding_shapes():
        raise InputError(
            "This network learns an embedding of its inputs, which nn.Sequential can't hold. "
            f"{ALTERNATIVES}"
        )
