"""The arguments and options that several commands share, as types for typer to read."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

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
ReadingSets = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Other costs, or how to read the table, as in dataset.sheet=2024.",
    ),
]
Device = Annotated[str | None, typer.Option(help="auto, cpu, cuda or cuda:N.")]
OutFolder = Annotated[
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
PositiveClass = Annotated[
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
