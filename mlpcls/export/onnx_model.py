"""A model as one ONNX graph: preprocessing, members and calibration."""

import json
import logging
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mlpcls import __version__
from mlpcls.errors import InputError, brief
from mlpcls.model.classifier import Classifier

try:
    import onnx
    import onnxscript  # noqa: F401  (PyTorch's exporter needs it)
    from onnx import TensorProto, helper

    from mlpcls.export.onnx_encoder import INNER, ML_DOMAIN, RUNTIME_DOMAIN, Graph, encoded_rows, vector_input
except ImportError:
    raise InputError("export needs ONNX. In mlpcls's folder, run: pip install '.[onnx]'") from None

OPSET = 18
OUTPUTS = ("probabilities", "label")

log = logging.getLogger(__name__)


class _Probabilities(nn.Module):
    """`Classifier.log_probabilities` in PyTorch, without the log."""

    temperatures: Tensor
    log_shares: Tensor

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.temperature = classifier.temperature
        self.members = classifier.module
        for tensor in self.members.parameters():  # the exporter wants each in storage of its own
            tensor.data = tensor.data.clone(memory_format=torch.contiguous_format)
        part_of_member = [part for part in classifier.parts for _ in part.weights]
        temperatures = [part.temperature for part in part_of_member]
        shares = [part.share / len(part.weights) for part in part_of_member]
        self.register_buffer("temperatures", torch.tensor(temperatures, dtype=torch.float32)[:, None, None])
        self.register_buffer("log_shares", torch.tensor(shares, dtype=torch.float32).log()[:, None, None])

    def forward(self, rows: Tensor) -> Tensor:
        logits = self.members(rows) / self.temperatures  # [members, rows, outputs]
        if logits.shape[2] == 1:
            logits = torch.cat([torch.zeros_like(logits), logits], dim=2)
        log_mixture = (logits.log_softmax(dim=2) + self.log_shares).logsumexp(dim=0)
        return (log_mixture / self.temperature).softmax(dim=1)


def to_onnx(classifier: Classifier) -> bytes:
    """PyTorch exports the network. It knows no strings, so what comes before and after is built here."""
    encoder = classifier.encoder
    graph = Graph()
    # A graph's inputs and outputs can't share a name, and here the outputs' names are the fixed ones.
    types: dict[str, tuple[int, list[Any]]] = {each.name: (TensorProto.DOUBLE, ["N"]) for each in encoder.numbers}
    types |= {each.name: (TensorProto.STRING, ["N"]) for each in encoder.categories + encoder.texts}
    types |= {vector_input(each): (TensorProto.FLOAT, ["N", len(each.center)]) for each in encoder.vectors}
    input_names = {name: f"{name} (input)" if name in OUTPUTS else name for name in types}
    if encoder.text_encoder:
        names = brief(repr(vector_input(each)) for each in encoder.vectors if each.format.kind == "text")
        log.warning(f"The file lacks the text encoder. Pass the vectors of {encoder.text_encoder.name} as {names}.")
    exported = _export_network(classifier)
    network = onnx.compose.add_prefix_graph(exported.graph, f"{INNER}network/")
    encoded_rows(graph, encoder, input_names, output=network.input[0].name)
    graph.nodes += network.node
    graph("Identity", network.output[0].name, output="probabilities")
    costs = np.ones(len(classifier.classes)) if classifier.costs is None else classifier.costs
    best = graph("ArgMax", graph("Mul", "probabilities", (costs / costs.max()).astype(np.float32)), axis=1, keepdims=0)
    graph("Gather", np.array(classifier.classes, object), best, output="label")

    inputs = [helper.make_tensor_value_info(input_names[name], *types[name]) for name in types]
    outputs = [
        helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["N", len(classifier.classes)]),
        helper.make_tensor_value_info("label", TensorProto.STRING, ["N"]),
    ]
    opsets = {"": OPSET, ML_DOMAIN: 2} | ({RUNTIME_DOMAIN: 1} if encoder.texts else {})
    model = helper.make_model(
        helper.make_graph(graph.nodes, "mlpcls", inputs, outputs, [*graph.constants, *network.initializer]),
        opset_imports=[helper.make_opsetid(domain, version) for domain, version in opsets.items()],
        ir_version=exported.ir_version,
        producer_name="mlpcls",
        producer_version=__version__,
    )
    helper.set_model_props(model, {"classes": json.dumps(classifier.classes, ensure_ascii=False)})
    return bytes(model.SerializeToString())


def _export_network(classifier: Classifier) -> Any:
    network = _Probabilities(classifier).eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    example = torch.zeros(3, len(classifier.encoder.sources))
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                network, (example,), dynamic_shapes=({0: "N"},), opset_version=OPSET, verbose=False
            )
    except torch.onnx.OnnxExporterError as error:
        if not classifier.is_own:
            raise
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(
            "PyTorch can't export this module. ONNX holds only PyTorch's operators, so a module can't compute in "
            f"NumPy, as layers written by hand do, or branch on its values. PyTorch said: {cause}"
        ) from None
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return model
