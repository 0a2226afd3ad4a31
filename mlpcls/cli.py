"""The command line's arguments. Each command's module is imported only when it runs, so help comes at once."""

import contextlib
import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from mlpcls import __version__
from mlpcls.commands.failures import reported
from mlpcls.errors import InputError

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


class Split(StrEnum):
    train = "train"
    dev = "dev"
    test = "test"


class FileFormat(StrEnum):
    png = "png"
    svg = "svg"
    pdf = "pdf"


SOURCE_HELP = "A YAML file, a shipped config's name, or a table."
Run = Annotated[Path | None, typer.Argument(help="A run's folder. Default: the newest finished run in ./outputs.")]
Target = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The labels: a name, or a position (0 is first, -1 last).")
]
Sets = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a config key. Repeatable.")]
ReadingSets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="How to read the table, as in dataset.sheet=2024."),
]
Device = Annotated[str | None, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="A new or empty folder. Default: one in ./outputs.")]
NoPlots = Annotated[bool, typer.Option("--no-plots", help="Draw no figures and no report.")]
Quiet = Annotated[bool, typer.Option("--quiet", help="Print only results and warnings.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"mlpcls {__version__}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Train, explain and ship an MLP classifier.

    \b
    Examples:
      mlpcls train moons
      mlpcls train customers.xlsx --target churn
      mlpcls predict --data new.csv --out predictions.csv
    """


@app.command()
def train(
    source: Annotated[str | None, typer.Argument(metavar="CONFIG", help=SOURCE_HELP)] = None,
    target: Target = None,
    sets: Sets = None,
    device: Device = None,
    out: Out = None,
    no_plots: NoPlots = False,
    quiet: Quiet = False,
    resume: Annotated[Path | None, typer.Option(metavar="RUN", help="Go on with an unfinished run.")] = None,
) -> None:
    """Train a model, score its best checkpoint and draw the figures.

    \b
    Examples:
      mlpcls train moons --set hidden_size=[32,32] --set dataset.noise=0.2
      mlpcls train customers.xlsx --target churn
      mlpcls train --resume outputs/customers
    """
    with reported(quiet, source):
        from mlpcls.commands import train as command
        from mlpcls.config.loading import Request

        if resume is not None and (source or target or sets or out):
            raise InputError("--resume goes on with the run's own settings, so it takes no config, --set or --out.")
        if resume is not None:
            command.resume(resume, device, plots=not no_plots)
        elif source is not None:
            command.train(Request(source, target, sets or [], device), out, plots=not no_plots)
        else:
            raise InputError(
                "Name a config or a table, as in `mlpcls train moons` or `mlpcls train data.csv --target label`."
            )


@app.command()
def evaluate(
    run: Run = None,
    split: Annotated[Split | None, typer.Option(help="Which of the run's rows. Default: test.")] = None,
    data: Annotated[Path | None, typer.Option(metavar="TABLE", help="Score this labelled table instead.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the score as JSON.")] = False,
    sets: ReadingSets = None,
) -> None:
    """Score a saved model on a split of its run, or on a labelled table.

    \b
    Examples:
      mlpcls evaluate outputs/moons --split dev
      mlpcls evaluate --data next_month.csv --json
    """
    with reported():
        from mlpcls.commands import evaluate as command

        command.evaluate(run, split, data, sets or [], as_json)


@app.command()
def plot(
    run: Run = None,
    file_format: Annotated[FileFormat, typer.Option("--format", case_sensitive=False)] = FileFormat.png,
    animate: Annotated[bool, typer.Option("--animate", help="Also make a GIF of the boundary as it trains.")] = False,
) -> None:
    """Draw a run's figures and report again, without training.

    \b
    Examples:
      mlpcls plot --format pdf
      mlpcls plot outputs/moons --animate
    """
    with reported():
        from mlpcls.commands import plot as command

        command.plot(run, file_format.value, animate)


@app.command()
def predict(
    data: Annotated[Path, typer.Option(metavar="TABLE", help="The rows to classify.")],
    run: Run = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="A new CSV file. Default: standard output.")] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Copy this column to the output. Repeatable.")
    ] = None,
    sets: ReadingSets = None,
) -> None:
    """Classify each row of a table. RUN may also be a model file.

    \b
    Examples:
      mlpcls predict --data new.csv
      mlpcls predict outputs/customers --data new.xlsx --keep email --out predictions.csv
    """
    with reported():
        from mlpcls.commands import predict as command

        command.predict(run, data, out, keep or [], sets or [])


@app.command()
def sweep(
    source: Annotated[str, typer.Argument(metavar="CONFIG", help=SOURCE_HELP)],
    vary: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B,C", help="Values to try for a key. Repeatable.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Train each variant with seeds 0 to N - 1.")] = 3,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to train on.")] = None,
    target: Target = None,
    sets: Sets = None,
    device: Device = None,
    out: Out = None,
    no_plots: NoPlots = False,
    quiet: Quiet = False,
) -> None:
    """Train a grid of variants, and rank them on their dev score.

    \b
    Examples:
      mlpcls sweep moons-lab --vary hidden_size=5,20,100 --vary lr=0.2,1,5 --seeds 10
      mlpcls sweep data.csv --target y --vary hidden_size=[64],[64,64]
    """
    with reported(quiet, source):
        from mlpcls.commands import sweep as command
        from mlpcls.config.loading import Request

        request = Request(source, target, sets or [], device)
        command.sweep(request, vary or [], n_seeds=seeds, scheduler=scheduler, out=out, plots=not no_plots)


@app.command()
def compare(
    runs: Annotated[list[Path] | None, typer.Argument(metavar="[RUN]...", help="Default: the four newest.")] = None,
    out: Out = None,
) -> None:
    """Put runs side by side: the settings that differ, scores, curves and boundaries.

    \b
    Example:
      mlpcls compare outputs/moons outputs/moons-lab
    """
    with reported():
        from mlpcls.commands import compare as command

        command.compare(runs or [], out)


@app.command()
def export(out: Annotated[Path, typer.Option(metavar="FILE", help="A new .onnx file.")], run: Run = None) -> None:
    """Write the model, with its preprocessing, as one ONNX graph.

    \b
    Example:
      mlpcls export outputs/customers --out model.onnx
    """
    with reported():
        from mlpcls.commands import export as command

        command.export(run, out)


@app.command()
def init(name: Annotated[str | None, typer.Argument(help="Leave it out to list them.")] = None) -> None:
    """Write a shipped config into this folder, to edit.

    \b
    Example:
      mlpcls init moons
    """
    with reported():
        from mlpcls.commands import init as command

        command.init(name)


@app.command()
def schema() -> None:
    """Print the config's JSON Schema, with which editors complete and check the YAML.

    \b
    Example:
      mlpcls schema > mlpcls.schema.json
    """
    with reported():
        from mlpcls.commands import schema as command

        command.schema()


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # Pipes and files get UTF-8 whatever the locale. A terminal keeps its own encoding, and escapes the rest.
        stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="mlpcls")
    except SystemExit as done:
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        sys.stderr.flush()
        os._exit(int(done.code or 0))  # every file is closed, and unloading PyTorch takes a third of a second
