"""Whole commands beside yardsticks: a plain PyTorch script, `import torch` and GridSearchCV."""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

import common
import polars as pl

WIDTHS = [5, 16, 50, 100]
RATES = [0.02, 0.05, 0.1, 0.2, 0.5, 1]
FEW_ROUNDS = 3  # for the slower commands
GRID_SEARCH = f"""
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.neural_network import MLPClassifier

x, y = make_moons(1000, noise=0.1, random_state=0)
model = MLPClassifier(
    activation="tanh", solver="sgd", alpha=0, batch_size=640, nesterovs_momentum=False,
    max_iter=1000, n_iter_no_change=1000, shuffle=False,
)
grid = dict(hidden_layer_sizes={WIDTHS}, learning_rate_init={RATES}, random_state=range(10))
split = PredefinedSplit([-1] * 640 + [0] * 160)
search = GridSearchCV(model, grid, cv=split, n_jobs=-1).fit(x[:800], y[:800])
with open("grid.txt", "w") as file:
    print(search.cv_results_["mean_test_score"].mean(), search.best_score_, file=file)
"""


class Job(NamedTuple):
    command: list
    n_rounds: int
    yardstick: str | None = None  # the name of the job that it is compared with
    status: int = 0


def make_jobs(n_rounds):
    """Return the jobs by name, in the order in which they must run."""
    python = sys.executable
    mlpcls = common.MLPCLS
    plain_script = Path(__file__).with_name("plain_moons.py").resolve()
    grid = [
        f"--vary=hidden_size={','.join(map(str, WIDTHS))}",
        f"--vary=lr={','.join(map(str, RATES))}",
        "--seeds=10",
    ]
    return {
        "plain script": Job([python, plain_script, "."], n_rounds),
        "import torch": Job([python, "-c", "import torch"], n_rounds),
        "GridSearchCV": Job([python, "-c", GRID_SEARCH], n_rounds=1),
        "train moons": Job([*mlpcls, "train", "moons"], n_rounds, "plain script"),
        "--help": Job([*mlpcls, "--help"], n_rounds, "import torch"),
        "init": Job([*mlpcls, "init"], n_rounds, "import torch"),
        "config error": Job(
            [*mlpcls, "train", "moons", "--set=lr=fast"], n_rounds, "import torch", status=2
        ),
        "sweep of 240": Job([*mlpcls, "sweep", "moons", *grid], FEW_ROUNDS, "plain script"),
        "evaluate": Job([*mlpcls, "evaluate", "moons"], FEW_ROUNDS, "import torch"),
        "plot": Job([*mlpcls, "plot", "moons"], FEW_ROUNDS, "import torch"),
        "plot --animate": Job([*mlpcls, "plot", "moons", "--animate"], FEW_ROUNDS, "import torch"),
    }


def print_accuracies(folder):
    """Show that the sweep and the grid search reach like accuracies."""
    their_mean, their_best = map(float, Path(folder, "grid.txt").read_text().split())
    ours = pl.read_csv(Path(folder, "outputs/moons-sweep/trials.csv"))["dev_accuracy"]
    print(
        f"Mean and best dev accuracy: GridSearchCV {their_mean:.3f} and {their_best:.3f}, "
        f"the sweep {ours.mean():.3f} and {ours.max():.3f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    jobs = make_jobs(args.rounds)

    times = {name: [] for name in jobs}
    with tempfile.TemporaryDirectory() as folder:
        common.compile_engine(folder)
        for round_index in range(args.rounds):
            for name, job in jobs.items():
                if round_index < job.n_rounds:
                    times[name].append(common.measure(job.command, folder, job.status).seconds)
        print_accuracies(folder)

    for name, job in jobs.items():
        seconds = median(times[name])
        line = f"{name:16}{seconds:7.2f} s"
        if job.yardstick:
            line += f" {seconds / median(times[job.yardstick]):6.2f} of {job.yardstick}"
        print(line)


if __name__ == "__main__":
    main()
