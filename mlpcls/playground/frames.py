"""A run as the page draws it: decision regions, each unit's heat map, the weights and the scores.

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

SIDE = 121  # grid points along each axis
# A heat map takes every so many grid points. These divide 120, so it keeps the grid's edges.
STRIDES = (3, 4, 5, 6, 8, 10, 12)
MAX_PIXELS = 60_000  # of all heat maps together
MAX_CURVE_POINTS = 300

Unit = tuple[int, int]  # a layer, counted from the inputs, and an index in it


class Renderer:
    """Makes the frames of one setup, by passing a grid over its plane through the network."""

    def __init__(self, points: Points, experiment: Experiment, encoded: EncodedDataset) -> None:
        architecture = experiment.architecture
        self.widths = architecture.widths
        self.stride = _heat_map_stride(n_units=sum(self.widths))
        self.log_costs = 0 if experiment.costs is None else np.log(experiment.costs)
        # The page also lists the classes that have no points, and so no output.
        page_labels = [points.classes.index(name) for name in encoded.classes]
        self.page_labels = np.array(page_labels, np.uint8)

        self.xs = np.linspace(0, 1, SIDE)
        self.ys = self.xs[::-1]
        positions = np.stack(np.meshgrid(self.xs, self.ys), axis=2).reshape(-1, 2)
        columns = dict(zip(points.columns, points.values_at(positions).T, strict=True))
        self.grid = encoded.encoder.encode(columns)
        self.input_units = self.grid.copy()
        self.input_units[:, architecture.n_numbers :] = 0  # the missing-value indicators

    def frame(self, run: LiveRun, enlarged_unit: Unit | None) -> dict[str, Any]:
        """Return all that the page shows of the run at its shown epoch, as values for JSON."""
        findings = [vars(each) | {"changes": _applicable(each.changes)} for each in run.findings]
        return {
            "epoch": run.shown,
            "epochsTrained": run.epochs_trained,
            "best": run.best,
            "ending": run.ending,
            "canExtend": run.can_extend(MAX_EPOCHS),
            "scores": run.scores[run.shown].tolist(),
            "curves": _loss_curves(run),
            "images": self._images(run.network(run.shown), enlarged_unit),
            "findings": findings,
        }

    def _images(self, network: Ensemble, enlarged_unit: Unit | None) -> dict[str, Any] | None:
        """Return the regions, the heat maps and the weights, or None if the outputs overflow."""
        hidden_layers, logits = network.forward_pass(self.grid)
        if not np.isfinite(logits).all():
            return None
        outputs = [self.input_units, *(layer.activations for layer in hidden_layers), logits]
        layers = [output.reshape(SIDE, SIDE, -1) for output in outputs]  # [y, x, units]
        thinned = [layer[:: self.stride, :: self.stride] for layer in layers]
        heat_maps = np.concatenate(thinned, axis=2).transpose(2, 0, 1)  # [units, y, x]

        matrices = [network.members[0]["linears.0.weight"].T]
        matrices += [layer.outgoing_weights for layer in hidden_layers]
        return {
            **self._regions(logits),
            "heatMaps": _base64(_shades(heat_maps)),
            "weights": [matrix.astype(float).round(3).tolist() for matrix in matrices],
            "unit": self._enlarged(layers, enlarged_unit),
        }

    def _enlarged(self, layers: list[np.ndarray], unit: Unit | None) -> dict[str, Any] | None:
        """Return one unit's heat map on the full grid, or None if there is no such unit."""
        if unit is None:
            return None
        layer, index = unit
        if layer >= len(self.widths) or index >= self.widths[layer]:
            return None
        image = layers[layer][..., index]
        return {
            "at": unit,
            "image": _base64(_shades(image[None])),
            "range": [image.min().item(), image.max().item()],
        }

    def _regions(self, logits: np.ndarray) -> dict[str, Any]:
        """Return each grid point's predicted class and confidence, and the decision boundaries."""
        # With the classes outermost in memory, NumPy compares them several times as fast.
        log_probabilities = metrics.log_softmax(np.asfortranarray(logits, float))
        scores = (log_probabilities + self.log_costs).T  # [classes, grid points]
        predictions = scores.argmax(axis=0)

        n_classes = len(scores)
        top_probability = 1 / np.exp(scores - scores.max(axis=0)).sum(axis=0)
        # This is 0 where all classes are equally likely, and 1 where one is certain.
        confidence = (n_classes * top_probability - 1) / (n_classes - 1)
        return {
            "predictions": _base64(self.page_labels[predictions]),
            "confidence": _base64((255 * confidence.clip(0, 1)).round().astype(np.uint8)),
            "boundaries": self._boundaries(scores, predictions),
        }

    def _boundaries(self, scores: np.ndarray, predictions: np.ndarray) -> list[list[float]]:
        """Return the lines on which a class ties with the best other one, each as x, y, x, y…"""
        is_predicted = predictions == np.arange(len(scores))[:, None]  # [classes, grid points]
        best = scores.max(axis=0)
        second_best = np.where(is_predicted, -np.inf, scores).max(axis=0)
        predicted_labels = np.flatnonzero(is_predicted.any(axis=1))
        lines: list[Any] = []
        for label in predicted_labels[:-1]:  # the last class's neighbours draw its boundary
            best_other = np.where(is_predicted[label], second_best, best)
            margin = (scores[label] - best_other).reshape(SIDE, SIDE)
            lines += contourpy.contour_generator(self.xs, self.ys, margin).lines(0)
        return [line.round(4).ravel().tolist() for line in lines]


def _heat_map_stride(n_units: int) -> int:
    """Return the smallest stride that keeps all heat maps within MAX_PIXELS, or the largest."""
    for stride in STRIDES:
        if n_units * (SIDE / stride) ** 2 <= MAX_PIXELS:
            return stride
    return STRIDES[-1]


def _loss_curves(run: LiveRun) -> dict[str, list[float]]:
    """Return the train and dev loss at evenly spaced epochs."""
    n_points = min(run.epochs_trained + 1, MAX_CURVE_POINTS)
    epochs = np.linspace(0, run.epochs_trained, n_points).round().astype(int)
    train, dev = metrics.History.from_array(run.scores[epochs]).curves("loss")
    return {"epochs": epochs.tolist(), "train": train.tolist(), "dev": dev.tolist()}


def _applicable(changes: dict[str, Any]) -> dict[str, str]:
    """Return a finding's advice as settings, or none if it is past the limit on epochs."""
    if changes.get("epochs", 0) > MAX_EPOCHS:
        return {}
    return {key: as_setting(value) for key, value in changes.items()}


def _shades(images: np.ndarray) -> np.ndarray:
    """Each image on its own scale: 128 is zero, and 1 or 255 is the value farthest from it."""
    largest = np.abs(images).max(axis=(1, 2), keepdims=True).clip(min=1e-30)
    return (128.5 + 127 * (images / largest)).astype(np.uint8)


def _base64(pixels: np.ndarray) -> str:
    return base64.b64encode(pixels.tobytes()).decode()
