"""The command line. Each command imports its code only when it runs, so help comes at once."""

import gc
import json
import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from mlpcls import __version__
from mlpcls.commands.arguments import (
    AsJson,
    Device,
    FileFormat,
    Keep,
    Module,
    NoPlots,
    OutFile,
    OutFolder,
    PositiveClass,
    Precision,
    Quiet,
    ReadingSets,
    Recall,
    Run,
    Scheduler,
    Sets,
    Source,
    Split,
    Target,
    Threshold,
)
from mlpcls.commands.exit_status import reported
from mlpcls.commands.streams import open_streams
from mlpcls.errors import InputError
from mlpcls.messages import printable

DEFAULT_SEEDS = 3

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


class _ReportingCommand(TyperCommand):
    """A command that prints its notes, and ends with a message and an exit status if it fails."""

    def invoke(self, ctx: Any) -> None:
        """Run the command, with its errors reported."""
        with reported(ctx.params.get("quiet", False), ctx.params.get("source")):
            super().invoke(ctx)


command = app.command(cls=_ReportingCommand)


def _show_version(asked: bool) -> None:
    """Print the version and exit, if --version was given."""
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
    timeout: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Fail after this long, and say where your code was."),
    ] = None,
    module: Module = None,
    device: Device = None,
    scheduler: Scheduler = None,
    out: OutFolder = None,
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
    from mlpcls.commands.train import resume_run, train
    from mlpcls.commands.training_setup import Options
    from mlpcls.config.loading import Request

    options = Options(plots=not no_plots, module=module, scheduler=scheduler)
    if resume is not None:
        _refuse_with_resume(source, target, sets, minutes, out)
        resume_run(resume, device, options, timeout)
    else:
        request = Request(_require_source(source, "train"), target, sets or [], device, minutes)
        train(request, out, options, timeout)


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
        list[str] | None,
        typer.Option(
            metavar="COLUMN", help="Also score each value of this column. Repeat to cross."
        ),
    ] = None,
    threshold: Threshold = None,
    precision: Precision = None,
    recall: Recall = None,
    positive: PositiveClass = None,
    as_json: AsJson = False,
    sets: ReadingSets = None,
    module: Module = None,
) -> None:
    """Score a saved model on a split of its run, or on a labelled table.

    \b
    Examples:
      mlpcls evaluate outputs/moons --split dev
      mlpcls evaluate --by contract --set "costs={yes: 5}"
      mlpcls evaluate --data next_month.csv --json
    """
    from mlpcls.commands.evaluate import ModelRequest, evaluate

    request = ModelRequest(run, module, sets or [], threshold, precision, recall, positive)
    evaluate(request, split, data, by or [], as_json)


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
    """Draw a run's figures and report again, without training.

    \b
    Examples:
      mlpcls plot --format pdf
      mlpcls plot outputs/moons --animate
    """
    from mlpcls.background import SameProcess
    from mlpcls.model.custom.loading import import_builder
    from mlpcls.report.render import draw_run
    from mlpcls.runs import folders

    folder = folders.find(run)
    folders.read_metrics(folder)  # an unfinished run is refused before anything heavy starts
    paths = draw_run(
        folder,
        SameProcess(),
        builder=import_builder(module),
        file_format=file_format.value,
        animate=animate,
        last=last,
        everything=everything,
    )
    for path in paths:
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
    flagged: Annotated[
        bool, typer.Option("--flagged", help="Only the rows predicted as positive, in order.")
    ] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail and write nothing if the rows have drifted.")
    ] = False,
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
    positive: PositiveClass = None,
    sets: ReadingSets = None,
    module: Module = None,
) -> None:
    """Classify each row of a table. RUN may also be a model file.

    \b
    Examples:
      mlpcls predict --data new.csv
      mlpcls predict --data new.csv --precision 0.6 --flagged --strict
      mlpcls predict outputs/customers --data new.xlsx --keep email --reasons 3 --out calls.csv
    """
    from mlpcls.commands.predict import ModelRequest, Output, predict

    request = ModelRequest(run, module, sets or [], threshold, precision, recall, positive)
    output = Output(keep or [], reasons, top, submission, probabilities, flagged, strict)
    predict(request, data, out, output)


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
    sets: ReadingSets = None,
    module: Module = None,
) -> None:
    """List the run's rows whose labels are most likely wrong, or a table's least certain rows.

    \b
    Examples:
      mlpcls review outputs/customers --top 20 --keep tenure
      mlpcls review --data unlabelled.csv --keep email --out to_label.csv
    """
    from mlpcls.commands.review import ModelRequest, review

    review(ModelRequest(run, module, sets or []), data, out, top, keep or [])


@command
def explain(
    run: Run = None, as_json: AsJson = False, no_plots: NoPlots = False, module: Module = None
) -> None:
    """Show each column's permutation importance and partial dependence.

    \b
    Example:
      mlpcls explain outputs/customers
    """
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
            min=1,
            metavar="N",
            help=f"Train each variant with seeds 0 to N - 1. Default: {DEFAULT_SEEDS}.",
        ),
    ] = None,
    target: Target = None,
    sets: Sets = None,
    module: Module = None,
    device: Device = None,
    scheduler: Scheduler = None,
    out: OutFolder = None,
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
    from mlpcls.commands.sweep import resume_sweep, sweep
    from mlpcls.commands.training_setup import Options
    from mlpcls.config.loading import Request

    options = Options(plots=not no_plots, module=module, scheduler=scheduler)
    if resume is not None:
        _refuse_with_resume(source, target, sets, vary, seeds, out)
        resume_sweep(resume, device, options)
    else:
        request = Request(_require_source(source, "sweep"), target, sets or [], device)
        sweep(request, vary or [], seeds or DEFAULT_SEEDS, out, options)


@command
def compare(
    runs: Annotated[
        list[Path] | None, typer.Argument(metavar="[RUN]...", help="Default: the four newest.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Score the runs on this table's new rows.")
    ] = None,
    as_json: AsJson = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE|DIR", help="A new CSV file of scores, or a folder for figures."),
    ] = None,
    module: Module = None,
) -> None:
    """Put runs side by side: the settings that differ, scores, curves and boundaries.

    \b
    Examples:
      mlpcls compare outputs/moons outputs/moons-lab
      mlpcls compare runs/ann runs/bob runs/cho --out marks.csv
    """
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
    """Print one training step on a few rows, with every number and its formula.

    \b
    Example:
      mlpcls trace moons --set hidden_size=2
    """
    from mlpcls.commands.trace import Request, trace

    request = Request(_require_source(source, "trace"), target, sets or [])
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
    """Open a playground in the browser, and watch a network learn as you change its settings.

    \b
    Examples:
      mlpcls play spirals
      mlpcls play points.csv --target y
    """
    from mlpcls.commands.play import Request, play

    request = Request(source or "moons", target, sets or [], is_shipped=not source)
    play(request, port=port, opens_browser=not no_browser)


@command
def export(
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new .onnx, .pt or .py file.")],
    run: Run = None,
    module: Module = None,
) -> None:
    """Write a run as an ONNX graph, a PyTorch state_dict, or a script that trains it again.

    \b
    Examples:
      mlpcls export outputs/customers --out model.onnx
      mlpcls export outputs/moons --out train.py
    """
    from mlpcls.commands.export import ModelRequest, export

    export(ModelRequest(run, module), out)


@command
def init(
    name: Annotated[str | None, typer.Argument(help="Leave it out to list them.")] = None,
) -> None:
    """Write a shipped config, or a Python file to start from, into this folder.

    \b
    Examples:
      mlpcls init moons
      mlpcls init net
    """
    from mlpcls.commands.init import init

    init(name)


@command
def schema() -> None:
    """Print the config's JSON Schema, with which editors complete and check the YAML.

    \b
    Example:
      mlpcls schema > mlpcls.schema.json
    """
    from mlpcls.config.schema import json_schema

    print(json.dumps(json_schema(), indent=1))


def _require_source(source: str | None, command_name: str) -> str:
    """Return the config or table that a command was given, or raise an InputError without one."""
    if source is None:
        raise InputError(
            f"Name a config or a table, as in `mlpcls {command_name} moons` "
            f"or `mlpcls {command_name} data.csv --target label`."
        )
    return source


def _refuse_with_resume(*arguments: object) -> None:
    """Raise an InputError if any of these arguments, which --resume would ignore, was given."""
    if any(arguments):
        raise InputError(
            "--resume continues with the stored settings, "
            "so it takes no config, no --set and no --out."
        )


def main() -> None:
    """Run the command that `sys.argv` names."""
    # By default, PyTorch's threads spin while they wait for one another, which makes training ten
    # times slower on a busy machine. OpenMP reads this once, as PyTorch is imported.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    open_streams()
    try:
        app(prog_name="mlpcls")
    finally:
        # Python would otherwise search all of PyTorch's objects for garbage as it exits.
        gc.freeze()
