"""The colours of the figures and the playground. Importing them needs no matplotlib."""

import numpy as np

INK = "#222222"
GREY = "#777777"
# Okabe and Ito's colours, then some of Paul Tol's.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288", "#999933", "#882255", "#666666")
MOST_NAMED = 30  # classes; their colours repeat after this


def class_colours(n_classes: int) -> np.ndarray:
    """RGB rows from 0 to 1. Each further round of the palette is darker or lighter than the first."""
    base = np.array([list(bytes.fromhex(colour[1:])) for colour in PALETTE]) / 255
    return np.resize(np.concatenate([base, 0.55 * base, 0.45 + 0.55 * base]), (n_classes, 3))
