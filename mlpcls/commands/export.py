"""`mlpcls export`. PyTorch and its exporter take seconds to load, so refusals come first."""

import logging
from pathlib import Path

from mlpcls import files
from mlpcls.commands.load_model import load_model
from mlpcls.errors import InputError, printable
from mlpcls.model.classifier import Classifier
from mlpcls.runs import folders

INSTEAD = "Export it with --out model.onnx, or train one plain network with --set preset=textbook."

log = logging.getLogger(__name__)


def export(run: Path | None, out: Path, module: str | None) -> None:
    files.require_new_file(out)
    writers = {".onnx": _write_onnx, ".pt": _write_state_dict, ".py": _write_script}
    if out.suffix.lower() not in writers:
        raise InputError(f"{out}: the suffix must be .onnx (a graph), .pt (a state_dict) or .py (a training script).")
    folder = folders.find(run)
    print(printable(writers[out.suffix.lower()](load_model(folder, module), folder, out)))


def _write_onnx(classifier: Classifier, folder: Path, out: Path) -> str:
    from mlpcls.export.onnx_model import to_onnx

    files.write_bytes(out, to_onnx(classifier))
    return str(out)


def _write_state_dict(classifier: Classifier, folder: Path, out: Path) -> str:
    _require_one_plain_network(classifier)
    from mlpcls.export.pytorch import to_state_dict

    content, code = to_state_dict(classifier, out)
    files.write_bytes(out, content)
    return code


def _write_script(classifier: Classifier, folder: Path, out: Path) -> str:
    _require_one_plain_network(classifier)
    if not (folder / folders.RECORD).exists():
        raise InputError(f"{folder}: a script needs the run's config and rows, so name the run's folder.")
    if classifier.is_own or folders.read_record(folder).get("own_functions"):
        raise InputError(
            "This run used your own code, which a run doesn't store, so the script can't repeat it. Export the weights "
            "with --out model.pt, or export a run of mlpcls's own network and put your code into that script."
        )
    files.require_new_file(out.with_suffix(".npz"))
    from mlpcls.export.pytorch import to_script
    from mlpcls.runs import stored_splits

    _, encoded = stored_splits.restore(folder, classifier)
    script, arrays = to_script(folders.read_config(folder), encoded)
    files.write_bytes(out.with_suffix(".npz"), arrays)
    files.write_bytes(out, script.encode())
    log.info(f"Keep {out.with_suffix('.npz')} beside the script. It holds the run's rows and initial weights.")
    return str(out)


def _require_one_plain_network(classifier: Classifier) -> None:
    if (n_members := sum(len(part.weights) for part in classifier.parts)) > 1:
        raise InputError(f"This run is an ensemble of {n_members} networks, and not one nn.Module. {INSTEAD}")
    shape = classifier.parts[0].shape
    if any(shape.module_path(name).startswith("embedding.") for name in shape.parameters()):
        raise InputError(f"This network learns an embedding of its inputs, which nn.Sequential can't hold. {INSTEAD}")
