"""The built-in data sets: generated points, and the small real ones that come with scikit-learn.

scikit-learn takes over a second to import, so it is imported only where it is needed.
"""

import numpy as np

from mlpcls.config.schema import DataSpec
from mlpcls.data.dataset import Data, from_arrays
from mlpcls.memory import require_memory

LabelledPoints = tuple[np.ndarray, np.ndarray]  # points [n, dimensions] and labels [n]

BYTES_PER_COORDINATE = 32  # a float64, and the copies that are made while loading


def load_builtin(spec: DataSpec) -> Data:
    """Generate or load the data set that `spec` names, and split its rows."""
    if spec.name in GENERATORS or spec.name == "blobs":
        return _generate(spec)
    return _load_from_scikit_learn(spec)


def moons(n: int, noise: float, seed: int) -> LabelledPoints:
    """Generate two interleaved half circles: the same points as scikit-learn's `make_moons`."""
    n_upper = n // 2
    upper = _on_unit_circle(np.linspace(0, np.pi, n_upper))
    lower = 1 - _on_unit_circle(np.linspace(0, np.pi, n - n_upper)) - [0, 0.5]
    return _shuffle_and_add_noise(upper, lower, noise, seed)


def circles(n: int, noise: float, seed: int) -> LabelledPoints:
    """Generate one circle inside another: the same points as scikit-learn's `make_circles`."""
    n_outer = n // 2
    outer = _on_unit_circle(np.linspace(0, 2 * np.pi, n_outer, endpoint=False))
    inner = 0.5 * _on_unit_circle(np.linspace(0, 2 * np.pi, n - n_outer, endpoint=False))
    return _shuffle_and_add_noise(outer, inner, noise, seed)


def xor(n: int, noise: float, seed: int) -> LabelledPoints:
    """Generate four clusters at (±1, ±1). Opposite corners have the same class."""
    rng = np.random.default_rng(seed)
    corner_numbers = rng.permutation(n) % 4
    is_right = corner_numbers % 2
    is_top = corner_numbers // 2
    corners = 2.0 * np.stack([is_right, is_top], axis=1) - 1
    labels = is_right ^ is_top
    return corners + rng.normal(0, noise, (n, 2)), labels


def spirals(n: int, noise: float, seed: int) -> LabelledPoints:
    """Generate two arms that each wind one and a half times around the origin."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(n) % 2
    radii = np.sqrt(rng.uniform(0.01, 1, n))  # the root spreads the points evenly along an arm
    angles = np.pi * (3 * radii + labels)  # the second arm is half a turn ahead
    points = radii[:, None] * _on_unit_circle(angles)
    return points + rng.normal(0, noise, (n, 2)), labels


# These need only NumPy.
GENERATORS = {"moons": moons, "circles": circles, "xor": xor, "spirals": spirals}


def blobs(
    n: int, noise: float, seed: int, centers: int | tuple[tuple[float, ...], ...] | None
) -> LabelledPoints:
    """Generate one Gaussian cluster per class. `centers` is their number, or their coordinates."""
    from sklearn.datasets import make_blobs

    n_dimensions = len(centers[0]) if isinstance(centers, tuple) else 2
    require_memory(BYTES_PER_COORDINATE * n * n_dimensions, "dataset.n_samples")
    return make_blobs(n, centers=centers, cluster_std=noise, random_state=seed)


def _generate(spec: DataSpec) -> Data:
    """Generate a data set of points, whose columns are named x1, x2 and so on."""
    assert spec.name is not None and spec.n_samples is not None and spec.noise is not None
    if spec.name == "blobs":
        points, labels = blobs(spec.n_samples, spec.noise, spec.seed, spec.centers)
    else:
        points, labels = GENERATORS[spec.name](spec.n_samples, spec.noise, spec.seed)

    classes, labels = np.unique(labels, return_inverse=True)
    column_names = [f"x{index + 1}" for index in range(points.shape[1])]
    class_names = [str(label) for label in classes]
    return from_arrays(spec, points, labels, column_names, class_names)


def _load_from_scikit_learn(spec: DataSpec) -> Data:
    """Load iris, wine, digits or breast_cancer."""
    from sklearn import datasets

    load = getattr(datasets, f"load_{spec.name}")
    dataset = load()
    column_names = [str(name) for name in dataset.feature_names]
    class_names = [str(name) for name in dataset.target_names]
    return from_arrays(spec, dataset.data, dataset.target, column_names, class_names)


def _on_unit_circle(angles: np.ndarray) -> np.ndarray:
    """Return the points `[n, 2]` that lie at these angles on the unit circle."""
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


def _shuffle_and_add_noise(
    class_0: np.ndarray, class_1: np.ndarray, noise: float, seed: int
) -> LabelledPoints:
    """Label the points of two classes, shuffle them together, and add Gaussian noise."""
    points = np.concatenate([class_0, class_1])
    labels = np.repeat([0, 1], [len(class_0), len(class_1)])
    rng = np.random.RandomState(seed)  # the generator that scikit-learn uses
    order = rng.permutation(len(points))
    return points[order] + rng.normal(0, noise, points.shape), labels[order]
