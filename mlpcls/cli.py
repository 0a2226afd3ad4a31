"""The command line's arguments. Each command's module is imported only when it runs, so help comes at once."""

import gc
import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from mlpcls import __version__
from mlpcls.commands.exit_status import open_streams, reported
from mlpcls.errors import InputError
from mlpcls.messages import printable

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

Split = StrEnum("Split", ["train", "dev", "test"])
FileFormat = StrEnum("FileFormat", ["png", "svg", "pdf"])
Source = Annotated[
    str | None,
    typer.Argument(metavar="CONFIG", help="A YAML file, a shipped config's name, or a table."),
]
Run = Annotated[
    Path | None,
    typer.Argument(help="A run's folder. Default: the newest finished run in ./outputs."),
]
Target = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="The labels: a name, or a position (0 is first, -1 last)."),
]
Sets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a config key. Repeatable."),
]
UsingSets = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Other costs, or how to read the table, as in dataset.sheet=2024.",
    ),
]
Device = Annotated[str | None, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="A new or empty folder. Default: one in ./outputs."),
]
Module = Annotated[
    str | None,
    typer.Option(
        "--model", metavar="FILE.py:NAME", help="Your own nn.Module, as NAME(n_inputs, n_outputs)."
    ),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to train on.")
]
Threshold = Annotated[
    float | None, typer.Option(metavar="P", help="Flag the rows whose probability is above P.")
]
Precision = Annotated[
    float | None, typer.Option(metavar="P", help="Choose the threshold for this precision.")
]
Recall = Annotated[
    float | None, typer.Option(metavar="R", help="Choose the threshold for this recall.")
]
Positive = Annotated[
    str | None,
    typer.Option("--class", metavar="NAME", help="The class to flag. Default: the rarer."),
]
Keep = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="Copy this column to the output. Repeatable."),
]
OutFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A new CSV file. Default: standard output.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
NoPlots = Annotated[bool, typer.Option("--no-plots", help="Draw no figures and no report.")]
Quiet = Annotated[bool, typer.Option("--quiet", help="Print only results and warnings.")]


class _Command(TyperCommand):
    def invoke(self, ctx: Any) -> None:
        with reported(ctx.params.get("quiet", False), ctx.params.get("source")):
            super().invoke(ctx)


command = app.command(cls=_Command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"mlpcls {__version__}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Train, explain and ship an MLP classifier.

    \b
    Examples:
      mlpcls train moons
      mlpcls train customers.xlsx --target churn
      mlpcls predict --data new.csv --out predictions.csv
    """


@command
def train(
    source: Source = None,
    target: Target = None,
    sets: Sets = None,
    minutes: Annotated[
        float | None, typer.Option(metavar="M", help="Try further recipes for this long.")
    ] = None,
    module: Module = None,
    device: Device = None,
    scheduler: Scheduler = None,
    out: Out = None,
    no_plots: NoPlots = False,
    quiet: Quiet = False,
    resume: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Continue an unfinished run.")
    ] = None,
) -> None:
    """Train a model, score its best checkpoint and draw the figures.

    \b
    Examples:
      mlpcls train moons --set hidden_size=[32,32] --set dataset.noise=0.2
      mlpcls train customers.xlsx --target churn
      mlpcls train moons --model net.py:Net
      mlpcls train --resume outputs/customers
    """
    from mlpcls.commands.train import Options, Request, resume_run, train

    options = Options(plots=not no_plots, module=module, scheduler=scheduler)
    if resume is not None:
        _refuse_with_resume(source, target, sets, minutes, out)
        resume_run(resume, device, options)
    else:
        train(
            Request(_required(source, "train"), target, sets or [], device, minutes), out, options
        )


@command
def evaluate(
    run: Run = None,
    split: Annotated[
        Split | None, typer.Option(help="Which of the run's rows. Default: test.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Score this labelled table instead.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Also score each value of this column.")
    ] = None,
    threshold: Threshold = None,
    precision: Precision = None,
    recall: Recall = None,
    positive: Positive = None,
    as_json: AsJson = False,
    sets: UsingSets = None,
    module: Module = None,
) -> None:
    """Score a saved model on a split of its run, or on a labelled table."""
    from mlpcls.commands.evaluate import ModelRequest, evaluate

    evaluate(
        ModelRequest(run, module, sets or [], threshold, precision, recall, positive),
        split,
        data,
        by,
        as_json,
    )


@command
def plot(
    run: Run = None,
    file_format: Annotated[
        FileFormat, typer.Option("--format", case_sensitive=False)
    ] = FileFormat.png,
    animate: Annotated[
        bool, typer.Option("--animate", help="Also make a GIF of the boundary as it trains.")
    ] = False,
    last: Annotated[
        bool, typer.Option("--last", help="Also draw the last epoch's boundary beside the best.")
    ] = False,
    everything: Annotated[
        bool, typer.Option("--all", help="Also draw the figures that the report omits.")
    ] = False,
    module: Module = None,
) -> None:
    """Draw a run's figures and report again, without training."""
    from mlpcls.background import SameProcess
    from mlpcls.model.custom.loading import import_builder
    from mlpcls.report.render import draw_run
    from mlpcls.runs import folders

    folder = folders.find(run)
    folders.read_metrics(folder)  # an unfinished run is refused before anything heavy starts
    choices = {
        "file_format": file_format.value,
        "animate": animate,
        "last": last,
        "everything": everything,
    }
    for path in draw_run(folder, SameProcess(), builder=import_builder(module), **choices):
        print(printable(str(path)))


@command
def predict(
    data: Annotated[Path, typer.Option(metavar="TABLE", help="The rows to classify.")],
    run: Run = None,
    out: OutFile = None,
    keep: Keep = None,
    top: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Only the N likeliest rows, in order.")
    ] = None,
    reasons: Annotated[
        int, typer.Option(metavar="N", min=0, help="Add each row's N largest Shapley values.")
    ] = 0,
    submission: Annotated[
        bool, typer.Option("--submission", help="Write only an identifier and the label.")
    ] = False,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Submit these in place of the label.")
    ] = False,
    threshold: Threshold = None,
    precision: Precision = None,
    recall: Recall = None,
    positive: Positive = None,
    sets: UsingSets = None,
    module: Module = None,
) -> None:
    """Classify each row of a table. RUN may also be a model file."""
    from mlpcls.commands.predict import ModelRequest, Output, predict

    request = ModelRequest(run, module, sets or [], threshold, precision, recall, positive)
    predict(request, data, out, Output(keep or [], reasons, top, submission, probabilities))


@command
def review(
    run: Run = None,
    data: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="List this table's least certain rows.")
    ] = None,
    top: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="How many rows to list.")
    ] = None,
    out: OutFile = None,
    keep: Keep = None,
    sets: UsingSets = None,
    module: Module = None,
) -> None:
    """List the run's rows whose labels are most likely wrong, or a table's least certain rows."""
    from mlpcls.commands.review import ModelRequest, review

    review(ModelRequest(run, module, sets or []), data, out, top, keep or [])


@command
def explain(
    run: Run = None, as_json: AsJson = False, no_plots: NoPlots = False, module: Module = None
) -> None:
    """Show each column's permutation importance and partial dependence."""
    from mlpcls.commands.explain import ModelRequest, explain

    explain(ModelRequest(run, module), as_json=as_json, plots=not no_plots)


@command
def sweep(
    source: Source = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B,C", help="Values to try for a key. Repeatable."),
    ] = None,
    seeds: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Train each variant with seeds 0 to N - 1. Default: 3."
        ),
    ] = None,
    target: Target = None,
    sets: Sets = None,
    module: Module = None,
    device: Device = None,
    scheduler: Scheduler = None,
    out: Out = None,
    no_plots: NoPlots = False,
    quiet: Quiet = False,
    resume: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Continue an unfinished sweep.")
    ] = None,
) -> None:
    """Train a grid of variants, and rank them on their dev score.

    \b
    Examples:
      mlpcls sweep moons-lab --vary hidden_size=5,20,100 --vary lr=0.2,1,5 --seeds 10
      mlpcls sweep data.csv --target y --vary hidden_size=[64],[64,64]
    """
    from mlpcls.commands.train import Options, Request, resume_sweep, sweep

    options = Options(plots=not no_plots, module=module, scheduler=scheduler)
    if resume is not None:
        _refuse_with_resume(source, target, sets, vary, seeds, out)
        resume_sweep(resume, device, options)
    else:
        sweep(
            Request(_required(source, "sweep"), target, sets or [], device),
            vary or [],
            seeds or 3,
            out,
            options,
        )


@command
def compare(
    runs: Annotated[
        list[Path] | None, typer.Argument(metavar="[RUN]...", help="Default: the four newest.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Score the runs on this table's new rows.")
    ] = None,
    as_json: AsJson = False,
    out: Out = None,
    module: Module = None,
) -> None:
    """Put runs side by side: the settings that differ, scores, curves and boundaries."""
    from mlpcls.commands.compare import compare

    compare(runs or [], out, data, as_json, module)


@command
def trace(
    source: Source = None,
    target: Target = None,
    sets: Sets = None,
    rows: Annotated[
        int, typer.Option(min=1, max=16, metavar="N", help="Rows in the step's batch.")
    ] = 3,
    as_json: AsJson = False,
    module: Module = None,
) -> None:
    """Print one training step on a few rows, with every number and its formula."""
    from mlpcls.commands.trace import Request, trace

    request = Request(_required(source, "trace"), target, sets or [])
    trace(request, n_rows=rows, as_json=as_json, module=module)


@command
def play(
    source: Source = None,
    target: Target = None,
    sets: Sets = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help="The port to try first.")
    ] = None,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the address.")
    ] = False,
) -> None:
    """Open a playground in the browser, and watch a network learn as you change its settings."""
    from mlpcls.commands.play import Request, play

    play(Request(source or "moons", target, sets or []), port=port, opens_browser=not no_browser)


@command
def export(
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new .onnx, .pt or .py file.")],
    run: Run = None,
    module: Module = None,
) -> None:
    """Write a run as an ONNX graph, a PyTorch state_dict, or a PyTorch script that trains it again."""
    from mlpcls.commands.export import ModelRequest, export

    export(ModelRequest(run, module), out)


@command
def init(
    name: Annotated[str | None, typer.Argument(help="Leave it out to list them.")] = None,
) -> None:
    """Write a shipped config, or a Python file to start from, into this folder."""
    from mlpcls.commands.init import init

    init(name)


@command
def schema() -> None:
    """Print the config's JSON Schema, with which editors complete and check the YAML."""
    from mlpcls.config.schema import json_schema

    print(json.dumps(json_schema(), indent=1))


def _required(source: str | None, name: str) -> str:
    if source is None:
        raise InputError(
            f"Name a config or a table, as in `mlpcls {name} moons` or `mlpcls {name} data.csv --target label`."
        )
    return source


def _refuse_with_resume(*given: object) -> None:
    if any(given):
        raise InputError(
            "--resume continues with the stored settings, so it takes no config, no --set and no --out."
        )


def main() -> None:
    open_streams()
    try:
        app(prog_name="mlpcls")
    finally:
        gc.freeze()  # so that Python doesn't search all of PyTorch's objects for garbage as it exits
