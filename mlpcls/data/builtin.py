"""The built-in data sets: generated points, and the small real ones that come with scikit-learn.

scikit-learn takes over a second to import, so it is imported only where it is needed.
"""

import numpy as np

from mlpcls import limits
from mlpcls.config.schema import DataSpec
from mlpcls.data.dataset import Data, from_arrays

LabelledPoints = tuple[np.ndarray, np.ndarray]  # points [n, dimensions] and labels [n]


def load_builtin(spec: DataSpec) -> Data:
    if spec.name not in (*GENERATORS, "blobs"):
        from sklearn import datasets

        bunch = getattr(datasets, f"load_{spec.name}")()  # iris, wine, digits or breast_cancer
        names, class_names = list(map(str, bunch.feature_names)), list(map(str, bunch.target_names))
        return from_arrays(spec, bunch.data, bunch.target, names, class_names)
    assert spec.n_samples is not None and spec.noise is not None
    if spec.name == "blobs":
        points, labels = blobs(spec.n_samples, spec.noise, spec.seed, spec.centers)
    else:
        points, labels = GENERATORS[spec.name](spec.n_samples, spec.noise, spec.seed)
    classes, labels = np.unique(labels, return_inverse=True)
    names = [f"x{j + 1}" for j in range(points.shape[1])]
    return from_arrays(spec, points, labels, names, list(map(str, classes)))


def moons(n: int, noise: float, seed: int) -> LabelledPoints:
    """Two interleaved half circles: the same points as scikit-learn's `make_moons`."""
    upper = _on_circle(np.linspace(0, np.pi, n // 2))
    lower = 1 - _on_circle(np.linspace(0, np.pi, n - n // 2)) - [0, 0.5]
    return _shuffle_and_add_noise(upper, lower, noise, seed)


def circles(n: int, noise: float, seed: int) -> LabelledPoints:
    """A small circle inside a large one: the same points as scikit-learn's `make_circles`."""
    outer = _on_circle(np.linspace(0, 2 * np.pi, n // 2, endpoint=False))
    inner = 0.5 * _on_circle(np.linspace(0, 2 * np.pi, n - n // 2, endpoint=False))
    return _shuffle_and_add_noise(outer, inner, noise, seed)


def xor(n: int, noise: float, seed: int) -> LabelledPoints:
    """Four clusters at (±1, ±1). Opposite corners have the same class."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(n)
    is_right, is_top = order % 2, order // 2 % 2
    corners = 2.0 * np.stack([is_right, is_top], axis=1) - 1
    return corners + rng.normal(0, noise, (n, 2)), is_right ^ is_top


def spirals(n: int, noise: float, seed: int) -> LabelledPoints:
    """Two arms that each wind one and a half times around the origin."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(n) % 2
    radius = np.sqrt(rng.uniform(0.01, 1, n))
    points = radius[:, None] * _on_circle(np.pi * (3 * radius + labels))
    return points + rng.normal(0, noise, (n, 2)), labels


GENERATORS = {
    "moons": moons,
    "circles": circles,
    "xor": xor,
    "spirals": spirals,
}  # these need only NumPy


def blobs(
    n: int, noise: float, seed: int, centers: int | tuple[tuple[float, ...], ...] | None
) -> LabelledPoints:
    """One Gaussian cluster per class. `centers` is their number, or their coordinates."""
    from sklearn.datasets import make_blobs

    n_dimensions = len(centers[0]) if isinstance(centers, tuple) else 2
    limits.require_memory(32 * n * n_dimensions, "dataset.n_samples")
    return make_blobs(n, centers=centers, cluster_std=noise, random_state=seed)


def _on_circle(angles: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


def _shuffle_and_add_noise(
    class_0: np.ndarray, class_1: np.ndarray, noise: float, seed: int
) -> LabelledPoints:
    points = np.concatenate([class_0, class_1])
    labels = np.repeat([0, 1], [len(class_0), len(class_1)])
    rng = np.random.RandomState(seed)  # the generator that scikit-learn uses
    order = rng.permutation(len(points))
    return points[order] + rng.normal(0, noise, points.shape), labels[order]
