"""Layers and a loss in plain NumPy, each derivative beside its forward pass.

    python layers.py                                       checks each backward pass
    mlpcls train moons-scratch --model layers.py:network   trains with them

Every array is [rows, units]. L is the loss, and `d_x` is short for dL/dx, which has x's shape.
"""

from typing import Any

import numpy as np

import mlpcls


class Linear:
    """z = x W + b"""

    def __init__(self, n_inputs: int, n_units: int, rng: Any = np.random) -> None:
        # mlpcls seeds np.random, so a run can be repeated.
        # After each backward pass, it updates `params` from `grads`.
        self.params = {"W": rng.standard_normal((n_inputs, n_units)), "b": np.zeros(n_units)}
        self.grads: dict[str, np.ndarray] = {}

    def forward(self, x: np.ndarray) -> np.ndarray:
        """Return z for the rows x."""
        self.x = x  # the backward pass needs it
        return x @ self.params["W"] + self.params["b"]

    def backward(self, d_z: np.ndarray) -> np.ndarray:
        """Store dL/dW and dL/db, and return dL/dx."""
        # W[i, j] reaches L through z[row, j], times x[row, i], in every row.
        self.grads["W"] = self.x.T @ d_z
        # b[j] reaches L through z[row, j], times 1, in every row.
        self.grads["b"] = d_z.sum(axis=0)
        # x[row, i] reaches L through z[row, j], times W[i, j], for every unit j.
        return d_z @ self.params["W"].T


class Logistic:
    """a = 1 / (1 + exp(-z)), which is also called the sigmoid."""

    def forward(self, z: np.ndarray) -> np.ndarray:
        """Return the activations a."""
        self.a = logistic(z)
        return self.a

    def backward(self, d_a: np.ndarray) -> np.ndarray:
        """Return dL/dz."""
        return d_a * self.a * (1 - self.a)  # da/dz = a (1 - a)


class BCE:
    """The binary cross-entropy: L = -mean(y log p + (1 - y) log(1 - p)), for p = logistic(z)."""

    def forward(self, z: np.ndarray, y: np.ndarray) -> float:
        """Return L for the logits z and the labels y, which are both [rows, 1]."""
        self.z = z
        self.y = y
        # The same formula, in a form that never takes the log of 0.
        row_losses = np.logaddexp(0, z) - y * z
        return float(np.mean(row_losses))

    def backward(self) -> np.ndarray:
        """Return dL/dz."""
        n_rows = len(self.z)  # L is a mean, so each row's term is divided by their number
        return (logistic(self.z) - self.y) / n_rows


def logistic(z: np.ndarray) -> np.ndarray:
    """Return 1 / (1 + exp(-z)), in a form that can't overflow."""
    return 0.5 + 0.5 * np.tanh(z / 2)


def network(n_inputs: int, n_outputs: int, hidden_size: int = 100, rng: Any = np.random) -> Any:
    """Return a network with one hidden layer, for --model.

    It ends in logits: mlpcls applies the loss, and hands dL/dz to the last layer's `backward`.
    """
    return mlpcls.ByHand(
        Linear(n_inputs, hidden_size, rng), Logistic(), Linear(hidden_size, n_outputs, rng)
    )


def twin(n_inputs: int, n_outputs: int) -> Any:
    """Return the network with the initial weights of `mlpcls train moons-scratch`.

    The two must give the same curves.
    """
    return network(n_inputs, n_outputs, rng=np.random.default_rng(0))


def tiny(n_inputs: int, n_outputs: int) -> Any:
    """Return a network that is small enough to follow with a calculator.

    mlpcls trace moons-scratch --model layers.py:tiny
    """
    return network(n_inputs, n_outputs, hidden_size=2)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(5, 3))
    labels = np.array([[0], [1], [1], [0], [1]])
    checks = [
        mlpcls.check_gradients(Linear(3, 4), rows),
        mlpcls.check_gradients(Logistic(), rows),
        mlpcls.check_gradients(BCE(), rows[:, :1], labels),
    ]
    print(*checks, sep="\n")
    # Other courses put the 1/N into each layer. Here it belongs in the loss.
    if not all(checks) or any(check.convention for check in checks):
        raise SystemExit(1)
