"""A model as one ONNX graph: preprocessing, members and calibration."""

import json
import logging
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mlpcls import __version__
from mlpcls.data.encoding import Encoder
from mlpcls.errors import InputError
from mlpcls.messages import brief
from mlpcls.prediction.classifier import Classifier

try:
    import onnx
    import onnxscript  # noqa: F401  (PyTorch's exporter needs it)
    from onnx import TensorProto, helper

    from mlpcls.export.onnx_encoder import encoded_rows, vector_input
    from mlpcls.export.onnx_graph import ML_DOMAIN, PREFIX, RUNTIME_DOMAIN, Graph
except ImportError:
    raise InputError("export needs ONNX. In mlpcls's folder, run: pip install '.[onnx]'") from None

OPSET = 18
ML_OPSET = 2
RUNTIME_OPSET = 1
ROWS = f"{PREFIX}rows"
OUTPUTS = ("probabilities", "label")

log = logging.getLogger(__name__)


class _Fold(nn.Module):
    """Gives the log-probabilities of one fold's members, as `[ensembles, rows, classes]`.

    The weights are inputs, so one export serves every fold.
    """

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.members = classifier.member(0).module
        temperatures = [ensemble.temperature for ensemble in classifier.ensembles]
        self.temperatures = torch.tensor(temperatures, dtype=torch.float32).reshape(-1, 1, 1)

    def forward(self, weights: dict[str, Tensor], rows: Tensor) -> Tensor:
        logits = torch.func.functional_call(self.members, weights, rows) / self.temperatures
        if logits.shape[2] == 1:  # the log-odds of the second class
            logits = torch.cat([torch.zeros_like(logits), logits], dim=2)
        return logits.log_softmax(dim=2)


def to_onnx(classifier: Classifier) -> bytes:
    """Return the file's content. PyTorch exports the network, and the rest is built around it."""
    encoder = classifier.encoder
    _warn_of_text_encoder(encoder)
    network = _export_network(classifier)
    inputs = _declare_inputs(encoder)

    graph = Graph()
    input_names = {column: declared.name for column, declared in inputs.items()}
    encoded_rows(graph, encoder, input_names, output=ROWS)
    _add_probabilities(graph, network, classifier)
    _add_label(graph, classifier)

    n_classes = len(classifier.classes)
    outputs = [
        helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["N", n_classes]),
        helper.make_tensor_value_info("label", TensorProto.STRING, ["N"]),
    ]
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(ML_DOMAIN, ML_OPSET)]
    if encoder.texts:
        opsets.append(helper.make_opsetid(RUNTIME_DOMAIN, RUNTIME_OPSET))
    model = helper.make_model(
        helper.make_graph(graph.nodes, "mlpcls", list(inputs.values()), outputs, graph.constants),
        opset_imports=opsets,
        ir_version=network.ir_version,
        producer_name="mlpcls",
        producer_version=__version__,
    )
    helper.set_model_props(model, {"classes": json.dumps(classifier.classes, ensure_ascii=False)})
    return bytes(model.SerializeToString())


def _warn_of_text_encoder(encoder: Encoder) -> None:
    if encoder.text_encoder is None:
        return
    names = [vector_input(vector) for vector in encoder.vectors if vector.format.kind == "text"]
    log.warning(
        "The file lacks the text encoder. "
        f"Pass the vectors of {encoder.text_encoder.name} as {brief(map(repr, names))}."
    )


def _declare_inputs(encoder: Encoder) -> dict[str, Any]:
    """Return the name, type and shape of the graph's input for each column."""
    inputs = {}

    def declare(column: str, element_type: int, shape: list[Any]) -> None:
        name = f"{column} (input)" if column in OUTPUTS else column  # names must be unique
        inputs[column] = helper.make_tensor_value_info(name, element_type, shape)

    for number in encoder.numbers:
        declare(number.name, TensorProto.DOUBLE, ["N"])
    for feature in encoder.categories + encoder.texts:
        declare(feature.name, TensorProto.STRING, ["N"])
    for vector in encoder.vectors:
        declare(vector_input(vector), TensorProto.FLOAT, ["N", len(vector.center)])
    return inputs


def _add_probabilities(graph: Graph, network: Any, classifier: Classifier) -> None:
    """Add every member, and the calibrated mean of their probabilities."""
    n_folds = len(classifier.ensembles[0].members)
    folds = [_add_fold(graph, network, classifier, fold) for fold in range(n_folds)]
    log_probabilities = graph("Concat", *folds, axis=0)  # [members, N, classes]

    shares_in_a_fold = [ensemble.share / n_folds for ensemble in classifier.ensembles]
    log_shares = np.log(shares_in_a_fold * n_folds, dtype=np.float32).reshape(-1, 1, 1)
    weighted = graph("Add", log_probabilities, log_shares)
    log_mixture = graph("ReduceLogSumExp", weighted, [0], keepdims=0)
    calibrated = graph("Div", log_mixture, np.float32(classifier.temperature))
    graph("Softmax", calibrated, output="probabilities")


def _add_label(graph: Graph, classifier: Classifier) -> None:
    """Add the name of the class with the largest cost × probability."""
    costs = np.ones(len(classifier.classes))
    if classifier.costs is not None:
        costs = classifier.costs / classifier.costs.max()  # so that they fit into float32
    weighted = graph("Mul", "probabilities", costs.astype(np.float32))
    best = graph("ArgMax", weighted, axis=1, keepdims=0)
    graph("Gather", np.array(classifier.classes, object), best, output="label")


def _add_fold(graph: Graph, network: Any, classifier: Classifier, fold: int) -> str:
    """Add a copy of the exported network, which gets the fold's weights and the encoded rows."""
    copy = onnx.compose.add_prefix_graph(network.graph, f"{PREFIX}fold{fold}/")
    arguments = [*_weights(classifier, fold).values(), ROWS]
    for declared, argument in zip(copy.input, arguments, strict=True):
        graph("Identity", argument, output=declared.name)
    graph.nodes += copy.node
    graph.constants += copy.initializer
    return str(copy.output[0].name)


def _weights(classifier: Classifier, fold: int) -> dict[str, Tensor]:
    """Return a copy of the parameters and buffers of one fold's members."""
    module = classifier.member(fold).module
    weights = {}
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        weights[name] = tensor.detach().clone(memory_format=torch.contiguous_format)
    return weights


def _export_network(classifier: Classifier) -> Any:
    """Export one fold's members with PyTorch, for any weights and any number of rows."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    weights = _weights(classifier, 0)
    rows = torch.zeros(3, len(classifier.encoder.sources))  # a size of 0 or 1 would be fixed
    dynamic_shapes = (dict.fromkeys(weights), {0: "N"})
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _Fold(classifier).eval(),
                (weights, rows),
                dynamic_shapes=dynamic_shapes,
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        if not classifier.needs_users_code:
            raise
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(
            "PyTorch can't export this module. ONNX holds only PyTorch's operators, so a module "
            "can't compute in NumPy, as layers written by hand do, or branch on its values. "
            f"PyTorch said: {cause}"
        ) from None
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return model
