"""What the tiles show: the first member's first layer, and the images that the model misreads."""

import numpy as np

from mlpcls.data.encoding import Encoder
from mlpcls.model import numpy_forward
from mlpcls.model.classifier import Part
from mlpcls.report.plots.pixels import Pixels
from mlpcls.report.plots.plane import Plane
from mlpcls.report.plots.scene import Mistakes, ScoredRows, Units

MOST_UNITS = 16
MOST_PICTURES = 24
MOST_PROBE_ROWS = 1_000


def units(part: Part, plane: Plane) -> Units:
    outputs = _first_layer(part, plane.grid)
    return _most_influential(part, outputs.T.reshape(-1, plane.resolution, plane.resolution), outputs)


def weights(part: Part, pixels: Pixels, inputs: np.ndarray) -> Units:
    parameters = part.shape.unpack(part.weights[:1])
    incoming = parameters["weight0"][0].T * parameters.get("scale", 1)  # the numbers come first among the inputs
    pictures = pixels.arrange(incoming, 0)
    if part.shape.hidden:
        return _most_influential(part, pictures, _first_layer(part, inputs[:MOST_PROBE_ROWS]))
    shown = pictures[:MOST_PICTURES]
    return Units(shown, np.arange(1, len(shown) + 1), None, len(pictures))


def mistakes(encoder: Encoder, pixels: Pixels, scored: ScoredRows) -> Mistakes:
    wrong = np.flatnonzero(scored.predictions != scored.labels)
    worst = wrong[np.argsort(scored.log_probabilities[wrong, scored.labels[wrong]])][:MOST_PICTURES]
    values = [number.unscale(scored.inputs[worst, place]) for place, number in enumerate(encoder.numbers)]
    stillest = min(encoder.numbers, key=lambda number: number.spread)  # a dropped pixel's value is likely this one's
    pictures = pixels.arrange(np.stack(values, axis=1), stillest.median)
    predictions = scored.predictions[worst]
    return Mistakes(pictures, scored.labels[worst], predictions, np.exp(scored.log_probabilities[worst, predictions]))


def _first_layer(part: Part, inputs: np.ndarray) -> np.ndarray:
    """`[rows, units]`."""
    return np.nan_to_num(numpy_forward.layer_outputs(part.shape, part.weights[:1], inputs)[0][0]).astype(float)


def _most_influential(part: Part, pictures: np.ndarray, outputs: np.ndarray) -> Units:
    """Those that the next layer leans on most: the spread of a unit's output times its outgoing weights."""
    outgoing = part.shape.unpack(part.weights[:1])["weight1"][0].astype(float)
    influence = outputs.std(axis=0) * np.linalg.norm(outgoing, axis=1)
    chosen = np.argsort(-influence, kind="stable")[:MOST_UNITS]
    return Units(pictures[chosen], chosen + 1, outgoing[chosen], len(pictures))
