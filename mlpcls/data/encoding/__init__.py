"""Preprocessing: from a table's columns to the network's inputs.

An `Encoder` is fitted on training rows only, and is stored in the model file.
"""

from mlpcls.data.encoding.cycles import CYCLES as CYCLES  # ALIAS
from mlpcls.data.encoding.cycles import VALUES_PER_CYCLE as VALUES_PER_CYCLE  # ALIAS
from mlpcls.data.encoding.cycles import cyclical_features as cyclical_features  # ALIAS
from mlpcls.data.encoding.encoder import Encoder
from mlpcls.data.encoding.fitting import fit_encoder, pixel_columns
from mlpcls.data.encoding.numeric import HARD_LIMIT as HARD_LIMIT  # ALIAS
from mlpcls.data.encoding.numeric import SOFT_LIMIT as SOFT_LIMIT  # ALIAS
from mlpcls.data.encoding.numeric import NumericFeature
from mlpcls.data.encoding.vectors import VectorFeature

__all__ = ["Encoder", "NumericFeature", "VectorFeature", "fit_encoder", "pixel_columns"]
