"""The built-in data sets."""

import numpy as np

from mlpcls import limits
from mlpcls.config.schema import GENERATED, DataSpec
from mlpcls.data.dataset import Data, from_arrays


def load_builtin(spec: DataSpec) -> Data:
    from sklearn import datasets

    if spec.name not in GENERATED:
        data = getattr(datasets, f"load_{spec.name}")()
        return from_arrays(
            spec, data.data, data.target, list(map(str, data.feature_names)), list(map(str, data.target_names))
        )

    assert spec.n_samples is not None and spec.noise is not None
    n, noise = spec.n_samples, spec.noise
    rng = np.random.default_rng(spec.seed)
    match spec.name:
        case "moons":
            points, labels = datasets.make_moons(n, noise=noise, random_state=spec.seed)
        case "circles":
            points, labels = datasets.make_circles(n, noise=noise, factor=0.5, random_state=spec.seed)
        case "blobs":
            centers = np.array(spec.centers) if isinstance(spec.centers, tuple) else spec.centers
            limits.require_memory(
                32 * n * (len(spec.centers[0]) if isinstance(spec.centers, tuple) else 2), "dataset.n_samples"
            )
            points, labels = datasets.make_blobs(n, centers=centers, cluster_std=noise, random_state=spec.seed)
        case "xor":
            corners = rng.permutation(n)[:, None] >> np.arange(2) & 1
            points = 2.0 * corners - 1 + rng.normal(0, noise, (n, 2))
            labels = corners[:, 0] ^ corners[:, 1]
        case _:
            labels = rng.permutation(n) % 2
            radius = np.sqrt(rng.uniform(0.01, 1, n))
            angle = np.pi * (3 * radius + labels)  # two arms of one and a half turns
            points = radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1) + rng.normal(0, noise, (n, 2))
    classes, labels = np.unique(labels, return_inverse=True)
    return from_arrays(spec, points, labels, [f"x{j + 1}" for j in range(points.shape[1])], list(map(str, classes)))
