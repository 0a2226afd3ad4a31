"""Whole commands beside their yardsticks: a plain PyTorch script of the moons lab, `import torch`, and GridSearchCV."""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

import common
import polars as pl

WIDTHS, RATES = [5, 16, 50, 100], [0.02, 0.05, 0.1, 0.2, 0.5, 1]
GRID_SEARCH = f"""
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.neural_network import MLPClassifier
x, y = (part[:800] for part in make_moons(1000, noise=0.1, random_state=0))
model = MLPClassifier(activation="tanh", solver="sgd", alpha=0, batch_size=640, nesterovs_momentum=False,
                      max_iter=1000, n_iter_no_change=1000, shuffle=False)
grid = dict(hidden_layer_sizes={WIDTHS}, learning_rate_init={RATES}, random_state=range(10))
search = GridSearchCV(model, grid, cv=PredefinedSplit([-1] * 640 + [0] * 160), n_jobs=-1).fit(x, y)
print(search.cv_results_["mean_test_score"].mean(), search.best_score_, file=open("grid.txt", "w"))
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    varied = [
        f"--vary={key}={','.join(map(str, values))}"
        for key, values in (("hidden_size", WIDTHS), ("lr", RATES))
    ]
    # name: command, yardstick, rounds
    jobs = {
        "plain script": (
            [sys.executable, Path(__file__).with_name("plain_moons.py").resolve(), "."],
            None,
            args.rounds,
        ),
        "import torch": ([sys.executable, "-c", "import torch"], None, args.rounds),
        "GridSearchCV": ([sys.executable, "-c", GRID_SEARCH], None, 1),
        "train moons": ([*common.MLPCLS, "train", "moons"], "plain script", args.rounds),
        "--help": ([*common.MLPCLS, "--help"], "import torch", args.rounds),
        "init": ([*common.MLPCLS, "init"], "import torch", args.rounds),
        "config error": (
            [*common.MLPCLS, "train", "moons", "--set=lr=fast"],
            "import torch",
            args.rounds,
        ),
        "sweep of 240": (
            [*common.MLPCLS, "sweep", "moons", *varied, "--seeds=10"],
            "plain script",
            3,
        ),
        "evaluate": ([*common.MLPCLS, "evaluate", "moons"], "import torch", 3),
        "plot": ([*common.MLPCLS, "plot", "moons"], "import torch", 3),
        "plot --animate": ([*common.MLPCLS, "plot", "moons", "--animate"], "import torch", 3),
    }
    times = {name: [] for name in jobs}
    with tempfile.TemporaryDirectory() as folder:
        common.measure(
            [*common.MLPCLS, "train", "blobs"], folder
        )  # compiles the engine, if this is the first use
        for turn in range(args.rounds):
            for name, (command, _, rounds) in jobs.items():
                if turn < rounds:
                    times[name].append(
                        common.measure(command, folder, 2 * (name == "config error"))[0]
                    )
        theirs = map(float, Path(folder, "grid.txt").read_text().split())
        ours = pl.read_csv(Path(folder, "outputs/moons-sweep/trials.csv"))["dev_accuracy"]
    print("Mean and best dev accuracy: GridSearchCV {:.3f} and {:.3f},".format(*theirs), end=" ")
    print(f"the sweep {ours.mean():.3f} and {ours.max():.3f}")
    for name, (_, yardstick, _) in jobs.items():
        ratio = (
            f"{median(times[name]) / median(times[yardstick]):6.2f} of {yardstick}"
            if yardstick
            else ""
        )
        print(f"{name:16}{median(times[name]):7.2f} s {ratio}")


if __name__ == "__main__":
    main()
