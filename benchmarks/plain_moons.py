"""The yardstick for `mlpcls train moons`: the lab as a student would write it, with five figures.

Usage: python plain_moons.py FOLDER
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import torch
from sklearn.datasets import make_moons
from sklearn.metrics import ConfusionMatrixDisplay
from torch import nn

plt.switch_backend("Agg")
folder = Path(sys.argv[1])
points, labels = make_moons(1000, noise=0.1, random_state=0)
inputs = torch.from_numpy(points).float()
targets = torch.from_numpy(labels).float()
TRAIN = slice(0, 640)
DEV = slice(640, 800)
TEST = slice(800, None)

network = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 1), nn.Flatten(0))
criterion = nn.BCEWithLogitsLoss()
optimizer = torch.optim.SGD(network.parameters(), lr=0.2, momentum=0.9)
curves = {"loss": [], "accuracy": []}


def loss_and_accuracy(rows):
    logits = network(inputs[rows])
    is_correct = (logits > 0) == targets[rows]
    return criterion(logits, targets[rows]), is_correct.float().mean().item()


def finish_figure(name):
    plt.savefig(folder / f"{name}.png")
    plt.close()


best_accuracy = 0
for _ in range(1000):
    train_loss, train_accuracy = loss_and_accuracy(TRAIN)
    optimizer.zero_grad()
    train_loss.backward()
    optimizer.step()
    with torch.no_grad():
        dev_loss, dev_accuracy = loss_and_accuracy(DEV)
    curves["loss"].append((train_loss.item(), dev_loss.item()))
    curves["accuracy"].append((train_accuracy, dev_accuracy))
    if dev_accuracy > best_accuracy:
        best_accuracy = dev_accuracy
        torch.save(network.state_dict(), folder / "best.pt")
network.load_state_dict(torch.load(folder / "best.pt"))
network.requires_grad_(False)

for name, curve in curves.items():
    plt.plot(curve, label=["train", "dev"])
    plt.legend()
    finish_figure(name)
plt.scatter(points[:, 0], points[:, 1], c=labels)
finish_figure("data")
ticks = torch.linspace(-3, 3, 200)
probabilities = network(torch.cartesian_prod(ticks, ticks)).sigmoid()
plt.contourf(ticks, ticks, probabilities.reshape(200, 200).T)
plt.scatter(points[:, 0], points[:, 1], c=labels)
finish_figure("boundary")
ConfusionMatrixDisplay.from_predictions(labels[TEST], (network(inputs[TEST]) > 0).int())
finish_figure("confusion")
print(f"test accuracy {loss_and_accuracy(TEST)[1]:.3f}")
