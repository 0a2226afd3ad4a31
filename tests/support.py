"""Small inputs, and ways to call mlpcls as a user does."""

import csv
import dataclasses
import io
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from typer.testing import CliRunner

from mlpcls.cli import app
from mlpcls.config import loading
from mlpcls.data import load
from mlpcls.data.reading.columns import Text
from mlpcls.migrations.model_files import add_quantiles

ROOT = Path(__file__).parents[1]
MLPCLS = [sys.executable, "-m", "mlpcls"]
SMALL = ("epochs=12", "hidden_size=16", "folds=2")


def cli(*args, status=0):
    result = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def spawn(*args, command=MLPCLS, **options):
    return subprocess.Popen(
        [*command, *map(str, args)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        **options,
    )


def sets(*assignments):
    return [f"--set={each}" for each in assignments]


def train(source, *assignments, target=None, out=None, plots=False):
    """The run's folder."""
    out = Path(out or f"run{len(list(Path().glob('run*')))}")
    cli(
        "train",
        source,
        *sets(*assignments),
        "--out",
        out,
        *["--target", target] * bool(target),
        *["--no-plots"] * (not plots),
    )
    return out


def train_table(path, *assignments, **options):
    return train(path, *SMALL, *assignments, **{"target": "y"} | options)


def refusal(*args):
    """The message of a command that must blame its input and leave nothing behind."""
    before = set(Path().rglob("*"))
    message = cli(*args, status=2).stderr
    assert set(Path().rglob("*")) == before
    return message


def summary(run):
    return json.loads((run / "metrics.json").read_text(encoding="utf-8"))


def codes(run):
    return [finding["code"] for finding in summary(run)["findings"]]


def weights(run):
    return np.concatenate(
        [array.ravel() for _, array in sorted(load_file(run / "model.safetensors").items())]
    )


def read_csv(path):
    return list(csv.DictReader(io.StringIO(Path(path).read_text(encoding="utf-8-sig"))))


def as_text_cell(cell):
    """For a spreadsheet: a formula gets an apostrophe, but a signed number or lone sign doesn't."""
    is_number = re.fullmatch(r"[-+]((\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?)?", cell)
    return f"'{cell}" if cell.lstrip("'").startswith(tuple("=+-@\t\r")) and not is_number else cell


def column(rows, name):
    return np.array([float(row[name]) for row in rows])


def predict(run, path, *args):
    return list(csv.DictReader(io.StringIO(cli("predict", run, "--data", path, *args).stdout)))


def write_table(path, columns, encoding="utf-8", **dialect):
    with Path(path).open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return Path(path)


def pets(n=120, labels=("cat", "dog"), seed=0):
    """Two numbers and a colour, which together mostly tell the label."""
    rng = np.random.default_rng(seed)
    a, b, colour = (
        rng.normal(size=n).round(2),
        rng.normal(size=n).round(2),
        rng.choice(["red", "blue"], n),
    )
    is_second = a + b + (colour == "red") - 0.5 + rng.normal(0, 0.3, n) > 0
    return {
        "a": a.tolist(),
        "b": b.tolist(),
        "colour": colour.tolist(),
        "y": [labels[int(each)] for each in is_second],
    }


def make_config(source, *assignments, target=None):
    return loading.Request(str(source), target, assignments).config()


def read(path, *assignments, target="y"):
    """What training would see of a file: each column as a list, with None for a missing number."""
    data = load.load_file(make_config(path, *assignments, target=target).dataset)
    columns = data.columns | {data.target: Text(data.labels, data.classes)}
    return {
        name: [each.values[code] for code in each.codes]
        if isinstance(each, Text)
        else [None if np.isnan(x) else x for x in each.tolist()]
        for name, each in columns.items()
    }


def as_in_format_1(encoder):
    """The encoder as it loads from a model file that has no quantiles and no frequencies."""
    stored = dataclasses.asdict(encoder) | {"shares": {}}
    for number in stored["numbers"]:
        del number["quantiles"], number["gap_share"]
    add_quantiles(stored)
    return encoder.from_dict(stored)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
