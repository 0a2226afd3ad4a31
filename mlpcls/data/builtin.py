"""The built-in data sets."""

import numpy as np

from mlpcls import limits
from mlpcls.config.schema import GENERATED, DataSpec
from mlpcls.data.dataset import Data, from_arrays

NEED_NO_LIBRARY = ("moons", "circles", "xor", "spirals")

Points = tuple[np.ndarray, np.ndarray]  # with their labels


def load_builtin(spec: DataSpec) -> Data:
    if spec.name not in GENERATED:
        return _bundled(spec)
    generators = {"moons": _two_arcs, "circles": _two_arcs, "blobs": _blobs, "xor": _xor, "spirals": _spirals}
    assert spec.n_samples is not None and spec.noise is not None
    points, labels = generators[spec.name](spec, spec.n_samples, spec.noise)
    classes, labels = np.unique(labels, return_inverse=True)
    return from_arrays(spec, points, labels, [f"x{j + 1}" for j in range(points.shape[1])], list(map(str, classes)))


def _bundled(spec: DataSpec) -> Data:
    from sklearn import datasets  # it takes over a second, so only the data sets that need it wait for it

    loaders = {
        "iris": datasets.load_iris,
        "wine": datasets.load_wine,
        "digits": datasets.load_digits,
        "breast_cancer": datasets.load_breast_cancer,
    }
    data = loaders[str(spec.name)]()
    return from_arrays(
        spec, data.data, data.target, list(map(str, data.feature_names)), list(map(str, data.target_names))
    )


def _two_arcs(spec: DataSpec, n: int, noise: float) -> Points:
    """The same points as scikit-learn's `make_moons` and `make_circles` give, without the wait for its import."""
    is_moons = spec.name == "moons"
    sizes = (n // 2, n - n // 2)
    angles = [np.linspace(0, np.pi if is_moons else 2 * np.pi, size, endpoint=is_moons) for size in sizes]
    first, second = (np.stack([np.cos(each), np.sin(each)], axis=1) for each in angles)
    second = 1 - second - [0, 0.5] if is_moons else 0.5 * second
    rng = np.random.RandomState(spec.seed)
    order = rng.permutation(n)
    points = np.concatenate([first, second])[order] + rng.normal(0, noise, (n, 2))
    return points, np.repeat([0, 1], sizes)[order]


def _blobs(spec: DataSpec, n: int, noise: float) -> Points:
    from sklearn.datasets import make_blobs

    centers = np.array(spec.centers) if isinstance(spec.centers, tuple) else spec.centers
    n_coordinates = len(spec.centers[0]) if isinstance(spec.centers, tuple) else 2
    limits.require_memory(32 * n * n_coordinates, "dataset.n_samples")
    return make_blobs(n, centers=centers, cluster_std=noise, random_state=spec.seed)


def _xor(spec: DataSpec, n: int, noise: float) -> Points:
    rng = np.random.default_rng(spec.seed)
    corners = rng.permutation(n)[:, None] >> np.arange(2) & 1
    return 2.0 * corners - 1 + rng.normal(0, noise, (n, 2)), corners[:, 0] ^ corners[:, 1]


def _spirals(spec: DataSpec, n: int, noise: float) -> Points:
    rng = np.random.default_rng(spec.seed)
    labels = rng.permutation(n) % 2
    radius = np.sqrt(rng.uniform(0.01, 1, n))
    angle = np.pi * (3 * radius + labels)  # two arms of one and a half turns
    points = radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    return points + rng.normal(0, noise, (n, 2)), labels
