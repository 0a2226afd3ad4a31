"""`mlpcls export`. PyTorch and its exporter take seconds to load, so refusals come first."""

import logging
from pathlib import Path

from mlpcls import files
from mlpcls.background import importing
from mlpcls.commands.load_model import ModelRequest, load_model
from mlpcls.errors import InputError
from mlpcls.messages import printable
from mlpcls.prediction.classifier import Classifier
from mlpcls.runs import folders, stored_splits

INSTEAD = "Export it with --out model.onnx, or train one plain network with --set preset=textbook."

log = logging.getLogger(__name__)


def export(request: ModelRequest, out: Path) -> None:
    files.require_new_file(out)
    if (suffix := out.suffix.lower()) not in (".onnx", ".pt", ".py"):
        raise InputError(
            f"{out}: the suffix must be .onnx (a graph), .pt (a state_dict) or .py (a training script)."
        )
    classifier = load_model(request)
    if suffix == ".onnx":
        with importing():  # the exporter imports most of itself as it runs
            from mlpcls.export.onnx_model import to_onnx

            content, told = to_onnx(classifier), str(out)
    elif suffix == ".pt":
        _require_one_plain_network(classifier)
        from mlpcls.export.pytorch import to_state_dict

        content, told = to_state_dict(classifier, out)
    else:
        content, told = _script(classifier, request.run, out.with_suffix(".npz")), str(out)
    files.write_bytes(out, content)
    print(printable(told))


def _script(classifier: Classifier, folder: Path, data_file: Path) -> bytes:
    """Also writes the file that the script reads."""
    _require_one_plain_network(classifier)
    if classifier.needs_users_code or folders.read_record(folder).get("own_functions"):
        raise InputError(
            "This run used your own code, which a run doesn't store, so the script can't repeat it. Export the weights "
            "with --out model.pt, or export a run of mlpcls's own network and put your code into that script."
        )
    files.require_new_file(data_file)
    from mlpcls.export.pytorch import to_script

    _, encoded = stored_splits.restore(folder, classifier)
    script, arrays = to_script(folders.read_config(folder), encoded)
    files.write_bytes(data_file, arrays)
    log.info(f"Keep {data_file} beside the script. It holds the run's rows and initial weights.")
    return script.encode()


def _require_one_plain_network(classifier: Classifier) -> None:
    if (n_members := sum(len(part.members) for part in classifier.ensembles)) > 1:
        raise InputError(
            f"This run is an ensemble of {n_members} networks, and not one nn.Module. {INSTEAD}"
        )
    if classifier.architecture.embedding_shapes():
        raise InputError(
            f"This network learns an embedding of its inputs, which nn.Sequential can't hold. {INSTEAD}"
        )
