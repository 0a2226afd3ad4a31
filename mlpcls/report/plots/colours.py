"""The figures' colours. The playground shares them, so nothing here needs matplotlib."""

import numpy as np

INK = "#222222"
GREY = "#777777"
TRAIN_COLOUR = "#999999"
DEV_COLOUR = "#332288"  # not one of the first classes' colours

# Okabe and Ito's colours, then some of Paul Tol's.
PALETTE = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
    "#332288",
    "#999933",
    "#882255",
    "#666666",
)
MAX_COLOURED_CLASSES = 3 * len(PALETTE)  # with more, the colours repeat


def class_colours(n_classes: int) -> np.ndarray:
    """Return RGB values from 0 to 1, `[classes, 3]`: the palette, then darker, then lighter."""
    plain = np.array([list(bytes.fromhex(colour[1:])) for colour in PALETTE]) / 255
    darker = 0.55 * plain
    lighter = 0.45 + 0.55 * plain
    return np.resize(np.concatenate([plain, darker, lighter]), (n_classes, 3))
