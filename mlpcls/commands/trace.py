"""`mlpcls trace`: prints the first step of training, with every number in it."""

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
from mlpcls.teaching.trace_passes import Quantity

MAX_PRINTED_UNITS = 16
MAX_PRINTED_PARAMETERS = 600
MAX_JSON_PARAMETERS = 100_000
MAX_LISTED_ROWS = 16


def trace(request: Request, n_rows: int, as_json: bool, module: str | None) -> None:
    """Take one step on `n_rows` training rows, and print it as text or as JSON."""
    config = request.config().model_copy(update={"device": "cpu"})
    data = submit_loading(config.dataset, SameProcess()).result()
    encoded = encode_dataset(config, data)
    experiment = build_experiment(config, encoded, builder=import_builder(module))
    _require_small(experiment, as_json)
    step = tracing.trace(experiment, encoded, n_rows)
    row_numbers = data.row_numbers[step.rows].tolist()
    optimizer = experiment.config.optimizer
    if as_json:
        _print_json(step, row_numbers, encoded.classes, optimizer)
    else:
        _print_text(step, row_numbers, optimizer)


def _require_small(experiment: Experiment, as_json: bool) -> None:
    """Refuse a network whose arrays are too large to print."""
    n_parameters = experiment.architecture.n_parameters
    shapes = experiment.architecture.parameter_shapes().values()
    widest = max(max(shape, default=1) for shape in shapes)
    if as_json:
        fits = n_parameters <= MAX_JSON_PARAMETERS
    else:
        fits = n_parameters <= MAX_PRINTED_PARAMETERS and widest <= MAX_PRINTED_UNITS
    if fits:
        return
    advice = "Add --set preset=textbook --set hidden_size=2"
    if "hidden_size" in experiment.ignored_keys:
        advice = "Give the module smaller layers"
    raise InputError(
        f"This network is too large to print: it has {n_parameters:,} parameters, and up to "
        f"{widest:,} units in a layer. trace prints {MAX_PRINTED_PARAMETERS} parameters in layers "
        f"of {MAX_PRINTED_UNITS} units, or {MAX_JSON_PARAMETERS:,} with --json. {advice}, and take "
        "data with few columns and classes."
    )


def _print_json(
    step: tracing.Trace, row_numbers: list[int], classes: list[str], optimizer: str
) -> None:
    values = {}
    formulas = {}
    for quantity in (*step.start, *step.forward, *step.backward, *step.update):
        name = quantity.name.replace("δ", "delta")
        # JSON has no infinity or NaN, so those become null.
        values[name] = np.ma.masked_invalid(quantity.values).tolist()
        formulas[name] = quantity.formula.replace("δ", "delta")
    content = {
        "rows": row_numbers,
        "classes": classes,
        "optimizer": optimizer,
        "lr": step.lr,
        "values": values,
        "formulas": formulas,
    }
    print(json.dumps(content, ensure_ascii=False))


def _print_text(step: tracing.Trace, row_numbers: list[int], optimizer: str) -> None:
    say(
        f"The first step of training, on {count(len(row_numbers), 'row')} of the data: "
        f"{brief(row_numbers, MAX_LISTED_ROWS)}."
    )
    say(
        "Arrays are [rows, units]. @ multiplies matrices, * multiplies entry by entry, "
        "and .T transposes."
    )
    _print_section("Start", step.start)
    _print_section("Forward", step.forward)
    subject = "a pre-activation z" if step.has_layer_formulas else "a layer's output"
    legend = f"A δ is the gradient of L for {subject}, and a name with d that for a parameter."
    _print_section(f"Backward. {legend}", step.backward)
    _print_section(f"Update, by {optimizer} at lr {step.lr:g}.", step.update)


def _print_section(title: str, quantities: list[Quantity]) -> None:
    say(f"\n== {title}")
    for quantity in quantities:
        say(f"\n{quantity.name} = {quantity.formula}")
        text = np.array2string(
            quantity.values, max_line_width=100, precision=5, floatmode="fixed", sign=" "
        )
        print(text)
