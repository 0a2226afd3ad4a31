"""A model as one ONNX graph: preprocessing, members and calibration."""

import itertools
import json
import logging
import math
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mlpcls import __version__
from mlpcls.data.categories import UNKNOWN, Category
from mlpcls.data.encoding import HARD_LIMIT, SOFT_LIMIT, Number
from mlpcls.data.reading.spelling import GAP_WORDS
from mlpcls.errors import InputError
from mlpcls.model.classifier import Classifier

try:
    import onnx
    import onnxscript  # noqa: F401  (PyTorch's exporter needs it)
    from onnx import TensorProto, helper, numpy_helper
except ImportError:
    raise InputError("export needs ONNX. In mlpcls's folder, run: pip install '.[onnx]'") from None

OPSET, ML_OPSET = 18, 2
OUTPUTS = ("probabilities", "label")
INNER = "mlpcls/"  # keeps the graph's own names apart from the columns'


class _Ensemble(nn.Module):
    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.members, self.temperature = classifier.module, classifier.temperature

    def forward(self, rows: Tensor) -> Tensor:
        logits = self.members(rows) / self.temperature
        if logits.shape[2] == 1:
            logits = torch.cat([torch.zeros_like(logits), logits], dim=2)
        return logits.softmax(dim=2).mean(dim=0)


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.counter = itertools.count()

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Add a node and return its output's name. Inputs that aren't names become constants."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = output or f"{INNER}{next(self.counter)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"{INNER}{next(self.counter)}"))
        return str(self.constants[-1].name)


def to_onnx(classifier: Classifier) -> bytes:
    """PyTorch exports the network. It knows no strings, so what comes before and after is built here."""
    encoder, graph = classifier.encoder, _Graph()
    # A graph's inputs and outputs can't share a name, and here the outputs' names are the fixed ones.
    input_names = {name: f"{name} (input)" if name in OUTPUTS else name for name in encoder.formats}
    scaled, flags = _numbers(graph, encoder.numbers, input_names)
    codes = [_category(graph, category, input_names[category.name]) for category in encoder.categories]
    network = onnx.compose.add_prefix_graph((exported := _export_network(classifier)).graph, f"{INNER}network/")
    graph("Concat", *scaled, *codes, *flags, axis=1, output=network.input[0].name)
    graph.nodes += network.node
    graph("Identity", network.output[0].name, output="probabilities")
    best = graph("ArgMax", "probabilities", axis=1, keepdims=0)
    graph("Gather", np.array(classifier.classes, object), best, output="label")

    kinds = {
        name: TensorProto.STRING if form.kind == "text" else TensorProto.DOUBLE
        for name, form in encoder.formats.items()
    }
    inputs = [helper.make_tensor_value_info(input_names[name], kind, ["N"]) for name, kind in kinds.items()]
    outputs = [
        helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["N", len(classifier.classes)]),
        helper.make_tensor_value_info("label", TensorProto.STRING, ["N"]),
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "mlpcls", inputs, outputs, [*graph.constants, *network.initializer]),
        opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", ML_OPSET)],
        ir_version=exported.ir_version,
        producer_name="mlpcls",
        producer_version=__version__,
    )
    helper.set_model_props(model, {"classes": json.dumps(classifier.classes, ensure_ascii=False)})
    return bytes(model.SerializeToString())


def _export_network(classifier: Classifier) -> Any:
    ensemble = _Ensemble(classifier)
    for parameter in ensemble.parameters():
        parameter.data = parameter.data.clone()  # the exporter wants each in storage of its own
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    example = torch.zeros(3, len(classifier.encoder.sources))
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            ensemble.eval(), (example,), dynamic_shapes=({0: "N"},), opset_version=OPSET, verbose=False
        )
    assert program is not None
    for node in (model := program.model_proto).graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return model


def _numbers(graph: _Graph, numbers: list[Number], input_names: dict[str, str]) -> tuple[list[str], list[str]]:
    """`Number.scale` in ONNX's operators, on all columns at once: the scaled numbers, and the gap flags."""
    if not numbers:
        return [], []
    raw = graph("Concat", *(graph("Unsqueeze", input_names[number.name], [1]) for number in numbers), axis=1)
    is_known = graph("Less", graph("Abs", raw), math.inf)
    values = graph("Where", is_known, raw, [number.median for number in numbers])
    z = graph("Div", graph("Sub", values, [number.center for number in numbers]), [number.spread for number in numbers])
    z = graph("Min", graph("Max", z, -HARD_LIMIT), HARD_LIMIT)
    if numbers[0].squeezes:
        z = graph("Div", z, graph("Sqrt", graph("Add", graph("Div", graph("Mul", z, z), SOFT_LIMIT**2), 1.0)))
    if numbers[0].knots:
        # The rank is a sum of ramps, one between each pair of knots. Columns with fewer knots get flat ones.
        most = max(2, *(len(number.knots) for number in numbers))
        knots = np.array([np.pad(each.knots, (0, most - len(each.knots)), mode="edge") for each in numbers])
        ranks = np.array([np.pad(each.ranks, (0, most - len(each.ranks)), mode="edge") for each in numbers])
        along = graph(
            "Div",
            graph("Sub", graph("Unsqueeze", values, [2]), knots[:, :-1]),
            np.where(np.diff(knots) > 0, np.diff(knots), 1),
        )
        rises = graph("Mul", graph("Min", graph("Max", along, 0.0), 1.0), np.diff(ranks))
        rank = graph("Add", graph("ReduceSum", rises, [2], keepdims=0), ranks[:, 0])
        z = graph("Div", graph("Add", z, rank), 2.0)
    flagged = [j for j, number in enumerate(numbers) if number.flags_gaps]
    flags = (
        [graph("Gather", graph("Where", is_known, np.float32(UNKNOWN), np.float32(0)), flagged, axis=1)]
        if flagged
        else []
    )
    return [graph("Cast", z, to=TensorProto.FLOAT)], flags


def _category(graph: _Graph, category: Category, input_name: str) -> str:
    """A lookup can't tidy text, so it lists training's spellings and the gap words, in their usual forms."""
    forms = (str, str.lower, str.upper, str.title, "{} ".format, " {}".format)
    texts = sorted({form(text) for text in (*category.codes, *GAP_WORDS, "NaN", "NaT") for form in forms})
    codes = [float(category.code(text)) for text in texts]
    found = graph(
        "LabelEncoder",
        input_name,
        domain="ai.onnx.ml",
        keys_strings=texts,
        values_floats=codes,
        default_float=float(UNKNOWN),
    )
    return graph("Unsqueeze", found, [1])
