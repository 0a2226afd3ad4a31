"""Draws the images of docs/figures.md again: `python docs/images/figures/draw.py`."""

import csv
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

SCALE = 0.55
COMMANDS = (
    "train moons --out moons",
    "train moons-deep --set activation=sigmoid --out vanishing",
    "train moons --set epochs=300 --set schedule=cosine --set warmup=0.1 --out cosine",
    "train digits --out digits",
    "train iris --out iris",
    "train churn.csv --target churn --set 'costs={yes: 2}' --out churn",
    "train moons --set dataset.n_samples=150 --set dataset.split=[50,50,50] --set dataset.noise=0.3"
    " --set activation=relu --set hidden_size=[64,64] --set optimizer=adamw --set lr=0.02"
    " --no-plots --out overfit",
    "train pumps.csv --target state --out pumps",
    "plot overfit --last",
    "plot churn --all",
    "sweep moons --vary optimizer=sgd,adam,rmsprop --set lr=0.01 --set epochs=300 --seeds 2"
    " --out sweep",
)
# The figures that are taken from each run.
SOURCES = {
    "moons": ("boundary", "data", "loss", "accuracy", "gradients", "units"),
    "vanishing": ("activations",),
    "cosine": ("learning_rate",),
    "digits": ("weights", "mistakes"),
    "churn": (
        "importance",
        "effects",
        "two_columns",
        "confusion",
        "precision_recall",
        "roc",
        "calibration",
    ),
    "pumps": ("periods",),
    "overfit": ("last_epoch",),
    "sweep": ("curves",),
}


def write_churn(path: Path, n: int = 3_000) -> None:
    """Write a made-up table of customers, some of whom leave."""
    rng = np.random.default_rng(0)
    columns = {
        "contract": rng.choice(["monthly", "one year", "two years"], n, p=[0.55, 0.25, 0.2]),
        "tenure": rng.integers(1, 72, n),
        "fee": rng.normal(65, 20, n).round(2),
        "complaints": rng.poisson(1, n),
        "region": rng.choice(["north", "south", "east"], n),
        "age": rng.integers(18, 80, n),
    }
    risk = 2 * (columns["contract"] == "monthly") - 1.5 * (columns["contract"] == "two years")
    risk += 0.03 * columns["fee"] - 0.06 * columns["tenure"] + 0.4 * columns["complaints"]
    columns["churn"] = np.where(risk + rng.logistic(size=n) > 3, "yes", "no")
    write_csv(path, columns)


def write_pumps(path: Path, n: int = 3_000) -> None:
    """Write a made-up log of a pump, whose readings change slowly from one day to the next."""
    rng = np.random.default_rng(0)
    readings = np.zeros((n, 6))
    for day in range(1, n):
        readings[day] = 0.98 * readings[day - 1] + rng.normal(0, 0.2, 6)
    columns = {"day": np.datetime64("2016-01-01") + np.arange(n)}
    columns |= {f"sensor_{j}": readings[:, j].round(3) for j in range(1, 6)}
    columns["state"] = np.where(readings[:, 0] + readings[:, 1] > 0, "fault", "ok")
    write_csv(path, columns)


def write_csv(path: Path, columns: dict[str, np.ndarray]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])


def shrink(source: Path, name: str) -> None:
    """Save a smaller copy of an image beside this file."""
    with Image.open(source) as image:
        size = (round(SCALE * image.width), round(SCALE * image.height))
        small = image.resize(size, Image.Resampling.LANCZOS).convert("RGB")
    small = small.quantize(256, Image.Quantize.MEDIANCUT, kmeans=1)  # under half the bytes
    small.save(Path(__file__).with_name(f"{name}.png"), optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_churn(folder / "churn.csv")
        write_pumps(folder / "pumps.csv")
        for command in COMMANDS:
            subprocess.run(
                [sys.executable, "-m", "mlpcls", *shlex.split(command)], cwd=folder, check=True
            )
        for run, names in SOURCES.items():
            for name in names:
                shrink(folder / run / f"{name}.png", name)
        for run in ("churn", "iris"):
            shrink(folder / run / "boundary.png", f"boundary-{run}")
