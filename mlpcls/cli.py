"""The command line: parse, call, print. Heavy imports stay inside the commands, so help and errors come at once."""

import contextlib
import json
import logging
import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mlpcls import __version__
from mlpcls.commands.failures import reported
from mlpcls.errors import InputError, printable, suggest

if TYPE_CHECKING:
    from mlpcls.config.schema import Reading

log = logging.getLogger("mlpcls")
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


class Format(StrEnum):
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
        from mlpcls.config import loading
        from mlpcls.runs import folder as run

        if resume is not None:
            if source or target or sets or out:
                raise InputError("--resume goes on with the run's own settings, so it takes no config, --set or --out.")
            folder = run.find(resume)
            config = run.read_config(folder)
            config = loading.make_config(config.to_dict() | {"device": device or config.device}, "--device")
        elif source is None:
            raise InputError(
                "Name a config or a table, as in `mlpcls train moons` or `mlpcls train data.csv --target label`."
            )
        else:
            config = loading.make_config(_settings(source, target, sets, device), source)
            run.require_unused(out)

        from mlpcls.background import Helper, preload
        from mlpcls.training import presets

        with Helper() as helper:
            helper.submit(preload, "sklearn.datasets" if config.dataset.path is None else "sklearn.linear_model")
            from mlpcls.data.source import start_loading

            config = presets.complete(config)
            get_data = start_loading(config.dataset, helper)
            from mlpcls.commands import terminal
            from mlpcls.report import draw_run
            from mlpcls.runs import producing

            if resume is None:
                folder = producing.train(config, get_data(), out, helper, not no_plots)
            else:
                producing.resume(folder, config, get_data(), helper, not no_plots)
            terminal.show_run(folder, run.read_metrics(folder))
            if not no_plots:
                draw_run(folder, "png", helper)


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
        from mlpcls.runs import folder as runs

        found = runs.find(run)
        model = runs.model_path(found)
        if data is not None and split is not None:
            raise InputError("--data scores a whole table, so it takes no --split.")
        if data is None:
            from mlpcls.commands.evaluate import score_split

            score, what = score_split(found, split or "test"), f"{split or 'test'} rows"
        else:
            from mlpcls.model import classifier, predicting

            reading = _reading(found, data, sets)
            score, what = predicting.score_table(classifier.Classifier.load(model), data, reading), f"rows of {data}"
        from mlpcls.commands import terminal

        print(json.dumps(score, ensure_ascii=False)) if as_json else terminal.show_score(score, what)


@app.command()
def plot(
    run: Run = None,
    file_format: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.png,
    animate: Annotated[bool, typer.Option("--animate", help="Also make a GIF of the boundary as it trains.")] = False,
) -> None:
    """Draw a run's figures and report again, without training.

    \b
    Examples:
      mlpcls plot --format pdf
      mlpcls plot outputs/moons --animate
    """
    with reported():
        from mlpcls.background import Helper, preload
        from mlpcls.runs import folder as runs

        folder = runs.find(run)
        runs.read_metrics(folder)
        with Helper() as helper:
            helper.submit(preload, "mlpcls.report.page")
            from mlpcls.report import draw_run

            for path in draw_run(folder, file_format.value, helper, animate):
                print(printable(str(path)))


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
        from mlpcls import files
        from mlpcls.runs import folder as runs

        found = runs.find(run)
        model, reading = runs.model_path(found), _reading(found, data, sets)
        if out is not None:
            files.require_new_file(out)
            if out.suffix.lower() in (".xlsx", ".xls", ".parquet", ".gz"):
                raise InputError(
                    f"--out {out}: predictions are written as CSV, which Excel opens. Name it {out.stem}.csv."
                )
        from mlpcls.model import classifier, predicting

        lines = predicting.predict_lines(classifier.Classifier.load(model), data, reading, keep or [])
        if out is None:
            sys.stdout.writelines(map(printable, lines) if sys.stdout.isatty() else lines)
        else:
            files.write_csv(out, lines)
            log.info(f"Wrote {out}")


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
        from mlpcls.background import Helper, preload
        from mlpcls.runs import folder as run
        from mlpcls.training.sweep.grid import make_grid

        grid = make_grid(_settings(source, target, sets, device), vary or [], seeds, source)
        run.require_unused(out)
        with Helper() as helper:
            helper.submit(preload, "sklearn.datasets")
            from mlpcls.commands.sweep import run_sweep

            run_sweep(grid, out, scheduler, helper, not no_plots)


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
        from mlpcls.background import Helper, preload
        from mlpcls.runs import folder as run

        folders = [run.find(each) for each in runs] if runs else run.finished_runs()[3::-1]
        if len(folders) < 2:
            raise InputError(f"compare needs two runs or more, and {'got' if runs else 'found'} {len(folders)}.")
        run.require_unused(out)
        with Helper() as helper:
            helper.submit(preload, "mlpcls.report.comparison")
            from mlpcls.commands.compare import compare_runs

            compare_runs(folders, out, helper)


@app.command()
def export(out: Annotated[Path, typer.Option(metavar="FILE", help="A new .onnx file.")], run: Run = None) -> None:
    """Write the model, with its preprocessing, as one ONNX graph.

    \b
    Example:
      mlpcls export outputs/customers --out model.onnx
    """
    with reported():
        from mlpcls import files
        from mlpcls.runs import folder as runs

        model = runs.model_path(runs.find(run))
        files.require_new_file(out)
        from mlpcls.model.classifier import Classifier
        from mlpcls.model.onnx_graph import to_onnx

        files.write_bytes(out, to_onnx(Classifier.load(model)))
        print(printable(str(out)))


@app.command()
def init(name: Annotated[str | None, typer.Argument(help="Leave it out to list them.")] = None) -> None:
    """Write a shipped config into this folder, to edit.

    \b
    Example:
      mlpcls init moons
    """
    with reported():
        from mlpcls import files
        from mlpcls.config.loading import shipped_configs

        shipped = shipped_configs()
        if name is None:
            for each, path in shipped.items():
                print(f"{each:15}{path.read_text(encoding='utf-8').splitlines()[0].removeprefix('# ')}")
            return
        if (chosen := shipped.get(name.lower().removesuffix(".yaml"))) is None:
            raise InputError(f"No shipped config {name!r}.{suggest(name, shipped)} They are {', '.join(shipped)}.")
        files.require_new_file(Path(chosen.name))
        files.write_bytes(Path(chosen.name), chosen.read_bytes())
        print(f"Wrote {chosen.name}. Train it with: mlpcls train {chosen.name}")


@app.command()
def schema() -> None:
    """Print the config's JSON Schema, with which editors complete and check the YAML.

    \b
    Example:
      mlpcls schema > mlpcls.schema.json
    """
    from mlpcls.config.schema import json_schema

    print(json.dumps(json_schema(), indent=1))


def _settings(source: str, target: str | None, sets: list[str] | None, device: str | None) -> dict[str, Any]:
    from mlpcls.config import loading

    changes = loading.parse_overrides(sets or []) | ({"device": device} if device else {})
    return loading.override(loading.read_source(source, target), changes)


def _reading(run: Path, table: Path, sets: list[str] | None) -> "Reading":
    """Training's overrides describe its own file. Another file inherits only what a gap among the labels means."""
    from mlpcls.config import loading
    from mlpcls.config.schema import Reading
    from mlpcls.runs import folder as runs

    inherited = {}
    if (run / runs.RECORD).exists():
        dataset = runs.read_config(run).dataset
        is_same = dataset.path is not None and Path(dataset.path).resolve() == table.resolve()
        inherited = dataset.model_dump(include=set(Reading.model_fields) if is_same else {"gap_labels"})
    given = {key.removeprefix("dataset."): value for key, value in loading.parse_overrides(sets or []).items()}
    return loading.validate(Reading, inherited | given, "--set")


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
