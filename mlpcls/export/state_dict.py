"""A run's weights as a `state_dict`, and plain code that predicts with them as `predict` does."""

import dataclasses
import io
import logging
import re
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from mlpcls.data.categories import CategoricalFeature
from mlpcls.data.encoding import Encoder, NumericFeature
from mlpcls.data.encoding.cycles import CYCLES
from mlpcls.data.encoding.numeric import HARD_LIMIT, SOFT_LIMIT
from mlpcls.data.reading import spelling
from mlpcls.data.reading.columns import Format
from mlpcls.export.rendering import render
from mlpcls.export.sequential import as_sequential, source_code
from mlpcls.export.users_module import ModuleCode, module_code, users_module
from mlpcls.messages import brief
from mlpcls.model.custom.architecture import CustomArchitecture
from mlpcls.model.custom.loading import builder_name
from mlpcls.prediction.classifier import Classifier

log = logging.getLogger(__name__)


class CategoryTable(NamedTuple):
    """What the printed code needs to make a category one-hot."""

    codes: dict[str, int]  # by the tidied spelling
    n_codes: int
    ignores_case: bool  # then the spellings are in lower case


def to_state_dict(classifier: Classifier, path: Path) -> tuple[bytes, str]:
    """Return the content of the file at `path`, and the code that loads it and predicts."""
    architecture = classifier.architecture
    (weights,) = classifier.ensembles[0].members
    network: nn.Module
    own_module = None
    layers = []
    if isinstance(architecture, CustomArchitecture):
        network = users_module(architecture, weights)
        assert architecture.builder is not None  # or there would be no module
        own_module = module_code(architecture, builder_name(architecture.builder))
    else:
        network = as_sequential(dataclasses.replace(architecture, dropout=0.0), weights)
        layers = [source_code(layer) for layer in network]

    obstacle = _why_it_cant_predict(classifier.encoder, own_module)
    forms = _required_forms(classifier.encoder)
    if obstacle:
        log.warning(obstacle)
    elif forms:
        log.warning(
            f"The code can't read {brief(map(repr, forms))} as the table has it. "
            "The comments in its `encode` say what to pass."
        )
    code = render(
        "predict.py.jinja",
        path=str(path),
        own_module=own_module,
        layers=layers,
        obstacle=obstacle,
        classes=classifier.classes,
        is_binary=architecture.n_outputs == 1,
        temperature=float(classifier.temperature * classifier.ensembles[0].temperature),
        costs=None if classifier.costs is None else classifier.costs.tolist(),
        forms=forms,
        **_encoding_values(classifier.encoder),
    )
    return _saved_state(network), code.rstrip()


def _saved_state(network: nn.Module) -> bytes:
    state = {}
    for name, tensor in network.state_dict().items():
        state[name] = tensor.clone(memory_format=torch.contiguous_format)
    content = io.BytesIO()
    torch.save(state, content)
    return content.getvalue()


def _why_it_cant_predict(encoder: Encoder, own_module: ModuleCode | None) -> str | None:
    """Say what plain code can't do for this model, if anything."""
    texts = {text.name for text in encoder.texts}
    texts |= {vector.name for vector in encoder.vectors if vector.format.kind == "text"}
    if texts:
        reason = f"plain code can't encode the text in {brief(map(repr, sorted(texts)))}"
    elif own_module is not None and own_module.logits is None:
        reason = "a plain call of the module doesn't give the run's logits"
    else:
        return None
    return (
        f"The code loads the weights but can't predict, since {reason}. "
        "Use `mlpcls predict`, or export with --out model.onnx."
    )


def _encoding_values(encoder: Encoder) -> dict[str, Any]:
    """Return what the template needs to encode a row."""
    missing_codes = {}
    for name, fmt in encoder.formats.items():
        if fmt.missing:
            missing_codes[name] = [re.sub(r"\.0+$", "", code.lower()) for code in fmt.missing]
    return {
        "encoder": encoder,
        "readers": {number.name: _reader(number.format) for number in encoder.numbers},
        "scalings": {number.name: _scaling(number) for number in encoder.numbers},
        "tables": {category.name: _category_table(category) for category in encoder.categories},
        "missing_codes": missing_codes,
        "missing_words": sorted(spelling.MISSING_WORDS),
        "numeric_missing_words": sorted(spelling.NUMERIC_MISSING_WORDS),
        "cycle_lengths": CYCLES,
        "soft_limit": SOFT_LIMIT,
        "hard_limit": HARD_LIMIT,
    }


def _reader(fmt: Format) -> str:
    """Name the template's function that turns a cell of this format into a number."""
    if fmt.clock:
        return "duration"
    if fmt.kind == "date":
        return "date"
    return "number"


def _required_forms(encoder: Encoder) -> dict[str, str]:
    """Say what to pass for each column whose cells only mlpcls's own reader can read."""
    forms = {name: _required_form(fmt) for name, fmt in encoder.formats.items()}
    return {name: form for name, form in forms.items() if form is not None}


def _required_form(fmt: Format) -> str | None:
    """Describe the value to pass, or return None if the table's own text will do."""
    if fmt.kind == "vector":
        return f"a list or an array of numbers, of shape {fmt.shape}"
    if fmt.clock:
        return "a timedelta, which for a time of day counts from midnight"
    if fmt.kind == "date":
        if fmt.date_style:
            return "a datetime, or text such as 2024-05-31 or 2024-05-31 14:30"
        return None
    if fmt.unit == "%":
        return "a fraction, such as 0.12 for 12%"
    if fmt.unit:
        return f"a plain number in {fmt.unit!r}, without the unit"
    if fmt.decimal == "comma":
        return "a plain number, with a decimal point"
    return None


def _scaling(number: NumericFeature) -> dict[str, float]:
    """Return the arguments of the template's `scale` that differ from its defaults."""
    arguments = {"median": number.median}
    if (number.center, number.spread) != (0, 1):
        arguments |= {"center": number.center, "spread": number.spread}
    if number.limit != HARD_LIMIT:
        arguments["limit"] = number.limit
    return arguments


def _category_table(category: CategoricalFeature) -> CategoryTable:
    """Return the spellings that `CategoricalFeature.code` matches, with their codes."""
    matcher = category.match
    n_codes = max(category.codes.values()) + 1
    if matcher.folded:
        return CategoryTable(matcher.folded, n_codes, ignores_case=True)
    return CategoryTable(matcher.tidied, n_codes, ignores_case=False)
