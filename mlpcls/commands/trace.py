"""`mlpcls trace`."""

import json

import numpy as np

from mlpcls.background import SameProcess
from mlpcls.config.loading import Request
from mlpcls.data.load import submit_loading
from mlpcls.errors import InputError
from mlpcls.messages import brief, count
from mlpcls.model.custom.loading import import_builder
from mlpcls.planning.encoded_dataset import encode_dataset
from mlpcls.planning.experiment import Experiment, build_experiment
from mlpcls.report.terminal import say
from mlpcls.teaching import tracing

MAX_PRINTED_UNITS = 16
MAX_PRINTED_PARAMETERS = 600
MAX_JSON_PARAMETERS = 100_000


def trace(request: Request, n_rows: int, as_json: bool, module: str | None) -> None:
    config = request.config().model_copy(update={"device": "cpu"})
    data = submit_loading(config.dataset, SameProcess()).result()
    encoded = encode_dataset(config, data)
    experiment = build_experiment(config, encoded, builder=import_builder(module))
    _require_small(experiment, as_json)
    step = tracing.trace(experiment, encoded, n_rows)
    rows = data.row_numbers[step.rows].tolist()
    optimizer = experiment.config.optimizer
    if as_json:
        quantities = [*step.start, *step.forward, *step.backward, *step.update]
        about = {"rows": rows, "classes": encoded.classes, "optimizer": optimizer, "lr": step.lr}
        named = {each.name.replace("δ", "delta"): each for each in quantities}
        # JSON has no infinity or NaN, so those become null.
        values = {name: np.ma.masked_invalid(each.values).tolist() for name, each in named.items()}
        formulas = {name: each.formula.replace("δ", "delta") for name, each in named.items()}
        print(json.dumps(about | {"values": values, "formulas": formulas}, ensure_ascii=False))
        return
    say(f"The first step of training, on {count(len(rows), 'row')} of the data: {brief(rows, 16)}.")
    say(
        "Arrays are [rows, units]. @ multiplies matrices, * multiplies entry by entry, and .T transposes."
    )
    _show("Start", step.start)
    _show("Forward", step.forward)
    of = "a pre-activation z" if step.has_layer_formulas else "a layer's output"
    _show(
        f"Backward. A δ is the gradient of L for {of}, and a name with d that for a parameter.",
        step.backward,
    )
    _show(f"Update, by {optimizer} at lr {step.lr:g}.", step.update)


def _require_small(experiment: Experiment, as_json: bool) -> None:
    shape = experiment.architecture
    widest = max(n for size in shape.parameter_shapes().values() for n in size)
    fits_json = shape.n_parameters <= MAX_JSON_PARAMETERS
    fits_text = shape.n_parameters <= MAX_PRINTED_PARAMETERS and widest <= MAX_PRINTED_UNITS
    if fits_json if as_json else fits_text:
        return
    advice = (
        "Give the module smaller layers"
        if "hidden_size" in experiment.ignored_keys
        else "Add --set preset=textbook --set hidden_size=2"
    )
    raise InputError(
        f"This network is too large to print: it has {shape.n_parameters:,} parameters, and up to {widest:,} units in "
        f"a layer. trace prints {MAX_PRINTED_PARAMETERS} parameters in layers of {MAX_PRINTED_UNITS} units, or "
        f"{MAX_JSON_PARAMETERS:,} with --json. {advice}, and take data with few columns and classes."
    )


def _show(title: str, quantities: list[tracing.Quantity]) -> None:
    say(f"\n== {title}")
    for quantity in quantities:
        say(f"\n{quantity.name} = {quantity.formula}")
        print(
            np.array2string(
                quantity.values, max_line_width=100, precision=5, floatmode="fixed", sign=" "
            )
        )
