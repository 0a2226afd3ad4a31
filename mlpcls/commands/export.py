"""`mlpcls export`."""

from pathlib import Path

from mlpcls import files
from mlpcls.errors import printable
from mlpcls.model.classifier import Classifier
from mlpcls.model.custom import import_builder
from mlpcls.runs import folders


def export(run: Path | None, out: Path, module: str | None) -> None:
    classifier = Classifier.load(folders.model_path(folders.find(run)), import_builder(module))
    files.require_new_file(out)
    from mlpcls.export.onnx_model import to_onnx  # PyTorch and its exporter take seconds, so refusals come first

    files.write_bytes(out, to_onnx(classifier))
    print(printable(str(out)))
