"""The built-in data sets."""

import numpy as np

from mlpcls import limits
from mlpcls.config.schema import GENERATED, DataSpec
from mlpcls.data.dataset import Data, from_arrays


def load_builtin(spec: DataSpec) -> Data:
    if spec.name not in GENERATED:
        return _bundled(spec)
    points, labels = _our_points(spec) if spec.name in ("xor", "spirals") else _scikit_learns_points(spec)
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


def _scikit_learns_points(spec: DataSpec) -> tuple[np.ndarray, np.ndarray]:
    from sklearn import datasets

    assert spec.n_samples is not None
    if spec.name == "moons":
        return datasets.make_moons(spec.n_samples, noise=spec.noise, random_state=spec.seed)
    if spec.name == "circles":
        return datasets.make_circles(spec.n_samples, noise=spec.noise, factor=0.5, random_state=spec.seed)
    centers = np.array(spec.centers) if isinstance(spec.centers, tuple) else spec.centers
    n_coordinates = len(spec.centers[0]) if isinstance(spec.centers, tuple) else 2
    limits.require_memory(32 * spec.n_samples * n_coordinates, "dataset.n_samples")
    return datasets.make_blobs(spec.n_samples, centers=centers, cluster_std=spec.noise, random_state=spec.seed)


def _our_points(spec: DataSpec) -> tuple[np.ndarray, np.ndarray]:
    assert spec.n_samples is not None and spec.noise is not None
    rng = np.random.default_rng(spec.seed)
    order = rng.permutation(spec.n_samples)
    if spec.name == "xor":
        corners = order[:, None] >> np.arange(2) & 1
        points = 2.0 * corners - 1
        labels = corners[:, 0] ^ corners[:, 1]
    else:
        labels = order % 2
        radius = np.sqrt(rng.uniform(0.01, 1, spec.n_samples))
        angle = np.pi * (3 * radius + labels)  # two arms of one and a half turns
        points = radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    return points + rng.normal(0, spec.noise, points.shape), labels
