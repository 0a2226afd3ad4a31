"""A network's weights as what the page draws: regions and their borders, a tile for each unit, a line for each weight.

Images are square, start at the top left, and travel as base64 with a byte for each pixel.
"""

import base64
from typing import Any

import contourpy
import numpy as np

from mlpcls import metrics
from mlpcls.metrics import History
from mlpcls.model import numpy_forward
from mlpcls.model.classifier import Classifier
from mlpcls.playground.sketch import Sketch
from mlpcls.training.encoded_dataset import EncodedDataset
from mlpcls.training.experiment import Experiment

SIDE = 121  # grid points along each axis. 120 has many divisors, so a tile is a thinner grid with the same edges.
TILE_STRIDES = (3, 4, 5, 6, 8, 10, 12)
MOST_TILE_PIXELS = 60_000  # of all tiles together
MOST_CURVE_POINTS = 300


class Painter:
    def __init__(self, sketch: Sketch, experiment: Experiment, encoded: EncodedDataset) -> None:
        self.shape = experiment.shape
        self.judge = Classifier([], encoded.encoder, encoded.classes, costs=experiment.costs)
        self.colours = np.array([sketch.classes.index(name) for name in encoded.classes], np.uint8)
        self.xs = np.linspace(0, 1, SIDE)
        self.ys = self.xs[::-1]
        places = np.stack(np.meshgrid(self.xs, self.ys), axis=2).reshape(-1, 2)
        self.grid = encoded.encoder.encode(dict(zip(sketch.columns, sketch.at(places).T, strict=True)))
        self.inputs = self.grid.copy()
        self.inputs[:, self.shape.n_numbers :] = 0  # inputs that flag a gap, which no point of the plane has
        n_units = sum(self.shape.widths)
        fitting = (each for each in TILE_STRIDES if n_units * (SIDE / each) ** 2 <= MOST_TILE_PIXELS)
        self.stride = next(fitting, TILE_STRIDES[-1])

    def paint(self, weights: np.ndarray, unit: tuple[int, int] | None) -> dict[str, Any] | None:
        """`unit` is a layer, counted from the inputs, and a place in it. None comes of weights that overflow."""
        *hidden, logits = (output[0] for output in numpy_forward.layer_outputs(self.shape, weights[None], self.grid))
        if not np.isfinite(logits).all():
            return None
        layers = [output.reshape(SIDE, SIDE, -1) for output in (self.inputs, *hidden, logits)]
        tiles = np.concatenate([layer[:: self.stride, :: self.stride] for layer in layers], axis=2)
        parameters = self.shape.unpack(weights[None])
        matrices = [parameters[f"weight{layer}"][0] for layer in range(len(layers) - 1)]
        return {
            **self._regions(logits),
            "tiles": _packed(_shades(tiles.transpose(2, 0, 1))),
            "weights": [matrix.astype(float).round(3).tolist() for matrix in matrices],
            "unit": None if unit is None else _enlarged(layers[unit[0]][..., unit[1]], unit),
        }

    def _regions(self, logits: np.ndarray) -> dict[str, Any]:
        # With the classes outermost in memory, NumPy compares them several times as fast.
        log_probabilities = metrics.log_softmax(np.asfortranarray(logits, float))
        leaders = self.judge.decide(log_probabilities)
        scores = log_probabilities if self.judge.costs is None else log_probabilities + np.log(self.judge.costs)
        n_classes = scores.shape[1]
        lead_share = 1 / np.exp(scores - scores.max(axis=1, keepdims=True)).sum(axis=1)
        sureness = (n_classes * lead_share - 1) / (n_classes - 1)
        return {
            "leaders": _packed(self.colours[leaders]),
            "sureness": _packed((255 * sureness.clip(0, 1)).round().astype(np.uint8)),
            "borders": self._borders(np.ascontiguousarray(scores.T), leaders),
        }

    def _borders(self, scores: np.ndarray, leaders: np.ndarray) -> list[list[float]]:
        """Lines of places x, y, x, y…, along which a class is level with its best rival."""
        is_leader = leaders == np.arange(len(scores))[:, None]
        first = scores.max(axis=0)
        second = np.where(is_leader, -np.inf, scores).max(axis=0)
        lines: list[Any] = []
        for label in np.flatnonzero(is_leader.any(axis=1))[:-1]:  # the last one's neighbours draw all its borders
            lead = scores[label] - np.where(is_leader[label], second, first)
            lines += contourpy.contour_generator(self.xs, self.ys, lead.reshape(SIDE, SIDE)).lines(0)
        return [line.round(4).ravel().tolist() for line in lines]


def curves(history: History) -> dict[str, Any]:
    """The two losses at no more epochs than a small chart can show."""
    shown = np.linspace(0, len(history) - 1, min(len(history), MOST_CURVE_POINTS)).round().astype(int)
    return {
        "epochs": (shown + 1).tolist(),
        "train": numbers(history.train_loss[shown]),
        "dev": numbers(history.dev_loss[shown]),
    }


def numbers(values: np.ndarray) -> list[float | None]:
    """JSON has no infinity and no NaN."""
    return list(np.where(np.isfinite(values), values.astype(object), np.array(None)))


def _enlarged(image: np.ndarray, unit: tuple[int, int]) -> dict[str, Any]:
    return {"at": unit, "image": _packed(_shades(image[None])), "range": [float(image.min()), float(image.max())]}


def _shades(images: np.ndarray) -> np.ndarray:
    """Each image on its own scale: 128 is zero, and 1 or 255 is the value farthest from it."""
    reach = np.abs(images).max(axis=(1, 2), keepdims=True).clip(min=1e-30)
    return (128.5 + 127 * (images / reach)).astype(np.uint8)


def _packed(pixels: np.ndarray) -> str:
    return base64.b64encode(pixels.tobytes()).decode()
