"""A run as the page draws it: decision regions, a heat map for each unit, the weights and the scores.

Images are square, start at the top left, and travel as base64 with a byte for each pixel.
"""

import base64
from typing import Any

import contourpy
import numpy as np

from mlpcls import metrics
from mlpcls.config.yaml_text import as_setting
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.planning.experiment import Experiment
from mlpcls.playground.live_run import LiveRun
from mlpcls.playground.points import Points
from mlpcls.playground.settings import MAX_EPOCHS
from mlpcls.prediction.ensemble import Ensemble

SIDE = 121  # grid points along each axis. 120 has many divisors, so a heat map is a thinner grid with the same edges.
STRIDES = (3, 4, 5, 6, 8, 10, 12)
MAX_PIXELS = 60_000  # of all heat maps together
MAX_CURVE_POINTS = 300


class Renderer:
    def __init__(self, points: Points, experiment: Experiment, encoded: EncodedDataset) -> None:
        self.shape = experiment.architecture
        self.log_costs = 0 if experiment.costs is None else np.log(experiment.costs)
        self.class_indices = np.array(
            [points.classes.index(name) for name in encoded.classes], np.uint8
        )
        self.xs = np.linspace(0, 1, SIDE)
        self.ys = self.xs[::-1]
        positions = np.stack(np.meshgrid(self.xs, self.ys), axis=2).reshape(-1, 2)
        self.grid = encoded.encoder.encode(
            dict(zip(points.columns, points.at(positions).T, strict=True))
        )
        self.inputs = self.grid.copy()
        self.inputs[:, self.shape.n_numbers :] = 0  # the missing-value indicators
        n_units = sum(self.shape.widths)
        self.stride = next(
            (each for each in STRIDES if n_units * (SIDE / each) ** 2 <= MAX_PIXELS), STRIDES[-1]
        )

    def frame(self, run: LiveRun, unit: tuple[int, int] | None) -> dict[str, Any]:
        epochs = (
            np.linspace(0, run.latest, min(run.latest + 1, MAX_CURVE_POINTS)).round().astype(int)
        )
        train, dev = metrics.History.from_array(run.scores[epochs]).curves("loss")
        return {
            "epoch": run.shown,
            "latest": run.latest,
            "best": run.best,
            "ending": run.ending,
            "canExtend": run.can_extend(MAX_EPOCHS),
            "scores": run.scores[run.shown].tolist(),
            "curves": {"epochs": epochs.tolist(), "train": train.tolist(), "dev": dev.tolist()},
            "images": self._images(run.network(run.shown), unit),
            "findings": [
                vars(each) | {"changes": _applicable(each.changes)} for each in run.findings
            ],
        }

    def _images(self, network: Ensemble, unit: tuple[int, int] | None) -> dict[str, Any] | None:
        """None for weights that overflow."""
        hidden, logits = network.forward_pass(self.grid)
        if not np.isfinite(logits).all():
            return None
        outputs = [self.inputs, *(layer.activations for layer in hidden), logits]
        layers = [output.reshape(SIDE, SIDE, -1) for output in outputs]
        heat_maps = np.concatenate(
            [layer[:: self.stride, :: self.stride] for layer in layers], axis=2
        )
        matrices = [network.members[0]["linears.0.weight"].T]
        matrices += [layer.outgoing_weights for layer in hidden]
        enlarged = None
        if unit and unit[0] < len(layers) and unit[1] < self.shape.widths[unit[0]]:
            image = layers[unit[0]][None, ..., unit[1]]
            enlarged = {
                "at": unit,
                "image": _base64(_shades(image)),
                "range": [image.min().item(), image.max().item()],
            }
        return {
            **self._regions(logits),
            "heatMaps": _base64(_shades(heat_maps.transpose(2, 0, 1))),
            "weights": [matrix.astype(float).round(3).tolist() for matrix in matrices],
            "unit": enlarged,
        }

    def _regions(self, logits: np.ndarray) -> dict[str, Any]:
        # With the classes outermost in memory, NumPy compares them several times as fast.
        scores = (metrics.log_softmax(np.asfortranarray(logits, float)) + self.log_costs).T
        predictions = scores.argmax(axis=0)
        is_predicted = predictions == np.arange(len(scores))[:, None]
        first = scores.max(axis=0)
        second = np.where(is_predicted, -np.inf, scores).max(axis=0)
        boundaries: list[Any] = []
        for label in np.flatnonzero(is_predicted.any(axis=1))[
            :-1
        ]:  # the last one's neighbours draw its boundary
            margin = scores[label] - np.where(is_predicted[label], second, first)
            boundaries += contourpy.contour_generator(
                self.xs, self.ys, margin.reshape(SIDE, SIDE)
            ).lines(0)
        top_probability = 1 / np.exp(scores - first).sum(axis=0)
        confidence = (len(scores) * top_probability - 1) / (
            len(scores) - 1
        )  # 0 where all classes are equally likely
        return {
            "predictions": _base64(self.class_indices[predictions]),
            "confidence": _base64((255 * confidence.clip(0, 1)).round().astype(np.uint8)),
            "boundaries": [
                line.round(4).ravel().tolist() for line in boundaries
            ],  # each as x, y, x, y…
        }


def _applicable(changes: dict[str, Any]) -> dict[str, str]:
    """A finding's advice, unless it is past the playground's limit on epochs."""
    return (
        {}
        if changes.get("epochs", 0) > MAX_EPOCHS
        else {key: as_setting(value) for key, value in changes.items()}
    )


def _shades(images: np.ndarray) -> np.ndarray:
    """Each image on its own scale: 128 is zero, and 1 or 255 is the value farthest from it."""
    largest = np.abs(images).max(axis=(1, 2), keepdims=True).clip(min=1e-30)
    return (128.5 + 127 * (images / largest)).astype(np.uint8)


def _base64(pixels: np.ndarray) -> str:
    return base64.b64encode(pixels.tobytes()).decode()
