"""`preset=textbook` on 60,000 images of 784 pixels, beside a like script in plain PyTorch.

Pass an .npz file with x_train, y_train, x_test and y_test, such as Keras's mnist.npz. Without one,
images are made up.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import common
import numpy as np

N_TRAIN = 60_000
N_TEST = 10_000
PLAIN = """
import sys, numpy as np, torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

data = np.load(sys.argv[1])
epochs = int(sys.argv[2])
width = int(sys.argv[3])
x, x_test = (torch.tensor(data[key]).flatten(1).float() for key in ("x_train", "x_test"))
y, y_test = (torch.tensor(data[key]).long() for key in ("y_train", "y_test"))
x, x_test = (x - x.mean()) / x.std(), (x_test - x.mean()) / x.std()
n = len(x) * 4 // 5
n_classes = int(y.max()) + 1

model = nn.Sequential(nn.Linear(x.shape[1], width), nn.ReLU(), nn.Linear(width, n_classes))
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
    """Write images of noise, each with a faint pattern that tells its class."""
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=N_TRAIN + N_TEST)
    patterns = rng.integers(20, size=(10, 28, 28), dtype="u1")
    images = patterns[labels] + rng.integers(236, size=(len(labels), 28, 28), dtype="u1")
    np.savez(
        path,
        x_train=images[:N_TRAIN],
        y_train=labels[:N_TRAIN],
        x_test=images[N_TRAIN:],
        y_test=labels[N_TRAIN:],
    )


def children_cpu_seconds():
    times = os.times()
    return times.children_user + times.children_system


def measure(command, folder):
    """Run a command, and describe its time and peak memory."""
    cpu_before = children_cpu_seconds()
    usage = common.measure(command, folder)
    cpu_seconds = children_cpu_seconds() - cpu_before
    return f"{usage.seconds:6.1f} s{cpu_seconds:6.1f} CPU s{usage.gigabytes:6.2f} GB"


def train_command(path, args):
    settings = {
        "preset": "textbook",
        "hidden_size": args.width,
        "activation": "relu",
        "lr": 0.01,
        "batch_size": 128,
        "epochs": args.epochs,
    }
    if args.threads:
        settings["threads"] = args.threads
    options = [f"--set={key}={value}" for key, value in settings.items()]
    return [*common.MLPCLS, "train", path, *options, "--no-plots", "--out=run"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="?", type=Path)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--threads", type=int, help="by default, all cores")
    args = parser.parse_args()
    if args.threads:
        os.environ["OMP_NUM_THREADS"] = str(args.threads)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if args.images:
            path = args.images.absolute()
        else:
            path = folder / "images.npz"
            make_images(path)

        usage = measure(train_command(path, args), folder)
        accuracy = common.read_metrics(folder / "run")["test"]["accuracy"]
        print(f"{'mlpcls':14}{usage}   test accuracy {accuracy:.4f}")

        usage = measure([sys.executable, "-c", PLAIN, path, args.epochs, args.width], folder)
        accuracy = float((folder / "plain.txt").read_text())
        print(f"{'plain PyTorch':14}{usage}   test accuracy {accuracy:.4f}")


if __name__ == "__main__":
    main()
