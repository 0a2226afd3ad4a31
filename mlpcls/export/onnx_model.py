"""A model as one ONNX graph: preprocessing, members and calibration."""

import json
import logging
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mlpcls import __version__
from mlpcls.errors import InputError
from mlpcls.messages import brief
from mlpcls.prediction.classifier import Classifier

try:
    import onnx
    import onnxscript  # noqa: F401  (PyTorch's exporter needs it)
    from onnx import TensorProto, helper

    from mlpcls.export.onnx_encoder import (
        INNER,
        ML_DOMAIN,
        RUNTIME_DOMAIN,
        Graph,
        encoded_rows,
        vector_input,
    )
except ImportError:
    raise InputError("export needs ONNX. In mlpcls's folder, run: pip install '.[onnx]'") from None

OPSET = 18
ROWS = f"{INNER}rows"
OUTPUTS = ("probabilities", "label")

log = logging.getLogger(__name__)


class _Fold(nn.Module):
    """The log-probabilities of one member of each part. The weights are inputs, so one export serves every fold."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.members = classifier.member(0).module
        self.temperatures = torch.tensor(
            [[[part.temperature]] for part in classifier.ensembles], dtype=torch.float32
        )

    def forward(self, weights: dict[str, Tensor], rows: Tensor) -> Tensor:
        logits = (
            torch.func.functional_call(self.members, weights, rows) / self.temperatures
        )  # [parts, rows, outputs]
        if logits.shape[2] == 1:
            logits = torch.cat([torch.zeros_like(logits), logits], dim=2)
        return logits.log_softmax(dim=2)


def to_onnx(classifier: Classifier) -> bytes:
    """PyTorch exports the network. It knows no strings, so what comes before and after is built here."""
    encoder = classifier.encoder
    graph = Graph()
    # A graph's inputs and outputs can't share a name, and here the outputs' names are the fixed ones.
    types: dict[str, tuple[int, list[Any]]] = {
        each.name: (TensorProto.DOUBLE, ["N"]) for each in encoder.numbers
    }
    types |= {each.name: (TensorProto.STRING, ["N"]) for each in encoder.categories + encoder.texts}
    types |= {
        vector_input(each): (TensorProto.FLOAT, ["N", len(each.center)]) for each in encoder.vectors
    }
    input_names = {name: f"{name} (input)" if name in OUTPUTS else name for name in types}
    if encoder.text_encoder:
        names = brief(
            repr(vector_input(each)) for each in encoder.vectors if each.format.kind == "text"
        )
        log.warning(
            f"The file lacks the text encoder. Pass the vectors of {encoder.text_encoder.name} as {names}."
        )
    exported = _export_network(classifier)
    encoded_rows(graph, encoder, input_names, output=ROWS)
    n_folds = len(classifier.ensembles[0].members)
    members = graph(
        "Concat", *(_add_fold(graph, exported, classifier, fold) for fold in range(n_folds)), axis=0
    )
    log_shares = np.log(
        [[[part.share / n_folds]] for part in classifier.ensembles] * n_folds, dtype=np.float32
    )
    log_mixture = graph("ReduceLogSumExp", graph("Add", members, log_shares), [0], keepdims=0)
    graph(
        "Softmax",
        graph("Div", log_mixture, np.float32(classifier.temperature)),
        output="probabilities",
    )
    costs = np.ones(len(classifier.classes)) if classifier.costs is None else classifier.costs
    best = graph(
        "ArgMax",
        graph("Mul", "probabilities", (costs / costs.max()).astype(np.float32)),
        axis=1,
        keepdims=0,
    )
    graph("Gather", np.array(classifier.classes, object), best, output="label")

    inputs = [helper.make_tensor_value_info(input_names[name], *types[name]) for name in types]
    outputs = [
        helper.make_tensor_value_info(
            "probabilities", TensorProto.FLOAT, ["N", len(classifier.classes)]
        ),
        helper.make_tensor_value_info("label", TensorProto.STRING, ["N"]),
    ]
    opsets = {"": OPSET, ML_DOMAIN: 2} | ({RUNTIME_DOMAIN: 1} if encoder.texts else {})
    model = helper.make_model(
        helper.make_graph(graph.nodes, "mlpcls", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(domain, version) for domain, version in opsets.items()],
        ir_version=exported.ir_version,
        producer_name="mlpcls",
        producer_version=__version__,
    )
    helper.set_model_props(model, {"classes": json.dumps(classifier.classes, ensure_ascii=False)})
    return bytes(model.SerializeToString())


def _add_fold(graph: Graph, exported: Any, classifier: Classifier, fold: int) -> str:
    """A copy of the exported network, which gets the encoded rows and the fold's weights."""
    network = onnx.compose.add_prefix_graph(exported.graph, f"{INNER}fold{fold}/")
    for given, value in zip(
        network.input, [*_weights(classifier, fold).values(), ROWS], strict=True
    ):
        graph("Identity", value, output=given.name)
    graph.nodes += network.node
    graph.constants += network.initializer
    return str(network.output[0].name)


def _weights(classifier: Classifier, fold: int) -> dict[str, Tensor]:
    module = classifier.member(fold).module
    tensors = [*module.named_parameters(), *module.named_buffers()]
    return {
        name: tensor.detach().clone(memory_format=torch.contiguous_format)
        for name, tensor in tensors
    }


def _export_network(classifier: Classifier) -> Any:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    example = (_weights(classifier, 0), torch.zeros(3, len(classifier.encoder.sources)))
    axes = (dict.fromkeys(example[0]), {0: "N"})
    try:
        with warnings.catch_warnings(action="ignore"):
            network = _Fold(classifier).eval()
            program = torch.onnx.export(
                network, example, dynamic_shapes=axes, opset_version=OPSET, verbose=False
            )
    except torch.onnx.OnnxExporterError as error:
        if not classifier.needs_users_code:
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
