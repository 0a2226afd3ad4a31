"""`preset=textbook` on 60,000 images of 784 pixels, beside a plain PyTorch script with the same settings.

Pass an .npz file with x_train, y_train, x_test and y_test, such as Keras's mnist.npz. Without one, images are made up.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import common
import numpy as np

PLAIN = """
import sys, numpy as np, torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
data, epochs, width = np.load(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
x, x_test = (torch.tensor(data[key]).flatten(1).float() for key in ("x_train", "x_test"))
y, y_test = (torch.tensor(data[key]).long() for key in ("y_train", "y_test"))
x, x_test = (x - x.mean()) / x.std(), (x_test - x.mean()) / x.std()
n = len(x) * 4 // 5
model = nn.Sequential(nn.Linear(x.shape[1], width), nn.ReLU(), nn.Linear(width, int(y.max()) + 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
loader = DataLoader(TensorDataset(x[:n], y[:n]), batch_size=128, shuffle=True)
best = -1
for epoch in range(epochs):
    for inputs, labels in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
    with torch.no_grad():
        accuracy = (model(x[n:]).argmax(1) == y[n:]).float().mean()
    if accuracy > best:
        best = accuracy
        torch.save(model.state_dict(), "best.pt")
model.load_state_dict(torch.load("best.pt"))
print((model(x_test).argmax(1) == y_test).float().mean().item(), file=open("plain.txt", "w"))
"""


def make_images(path):
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=70_000)
    patterns = rng.integers(20, size=(10, 28, 28), dtype="u1")
    images = patterns[labels] + rng.integers(236, size=(70_000, 28, 28), dtype="u1")
    np.savez(
        path,
        x_train=images[:60_000],
        y_train=labels[:60_000],
        x_test=images[60_000:],
        y_test=labels[60_000:],
    )


def measure(command, folder):
    """Seconds, CPU seconds and peak gigabytes."""
    before = os.times()
    seconds, gigabytes = common.measure(command, folder)
    after = os.times()
    return (
        seconds,
        after.children_user + after.children_system - before.children_user - before.children_system,
        gigabytes,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="?", type=Path)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--threads", type=int, help="by default, all cores")
    arguments = parser.parse_args()
    if arguments.threads:
        os.environ["OMP_NUM_THREADS"] = str(arguments.threads)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path = (arguments.images or folder / "images.npz").absolute()
        if not arguments.images:
            make_images(path)
        settings = [
            "preset=textbook",
            f"hidden_size={arguments.width}",
            "activation=relu",
            "lr=0.01",
            "batch_size=128",
        ]
        settings += [f"threads={arguments.threads}"] if arguments.threads else []
        train = [
            *common.MLPCLS,
            "train",
            path,
            "--no-plots",
            *(f"--set={each}" for each in settings),
        ]
        ours = measure([*train, f"--set=epochs={arguments.epochs}", "--out", "run"], folder)
        plain = measure(
            [sys.executable, "-c", PLAIN, path, arguments.epochs, arguments.width], folder
        )
        accuracy = json.loads((folder / "run/metrics.json").read_text())["test"]["accuracy"]
        for title, (seconds, cpu_seconds, gigabytes), score in (
            ("mlpcls", ours, accuracy),
            ("plain PyTorch", plain, float((folder / "plain.txt").read_text())),
        ):
            print(
                f"{title:14}{seconds:6.1f} s{cpu_seconds:6.1f} CPU s{gigabytes:6.2f} GB   test accuracy {score:.4f}"
            )


if __name__ == "__main__":
    main()
