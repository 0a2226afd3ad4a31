"""Preprocessing: from a table's columns to the network's inputs.

An `Encoder` is fitted on training rows only, and is stored in the model file.
"""

from mlpcls.data.encoding.encoder import Encoder
from mlpcls.data.encoding.fitting import fit_encoder, pixel_columns
from mlpcls.data.encoding.numeric import NumericFeature
from mlpcls.data.encoding.vectors import VectorFeature

__all__ = ["Encoder", "NumericFeature", "VectorFeature", "fit_encoder", "pixel_columns"]
