"""pandas' durations as a model of format 1 knows them: as categories, and not as numbers."""

from typing import Any

import numpy as np

from mlpcls.data.encoding import Encoder
from mlpcls.prediction.classifier import Classifier


def with_durations_as_trained(X: Any, classifier: Classifier) -> Any:
    """Return `X` with its durations as text, if it is a pandas frame for a model of format 1."""
    is_format_1 = classifier.class_sizes is None
    is_pandas_frame = hasattr(X, "select_dtypes")
    if is_format_1 and is_pandas_frame:
        return _durations_as_text(X, classifier.encoder)
    return X


def _durations_as_text(frame: Any, encoder: Encoder) -> Any:
    """Return the frame with its categorical durations in NumPy's words, as "86400 seconds"."""
    texts_by_name = {}
    for category in encoder.categories:
        if category.name not in frame:
            continue
        column = frame[category.name]
        if column.dtype.kind == "m":  # timedelta
            texts = [str(duration) for duration in column.to_numpy()]
            texts_by_name[category.name] = np.where(column.isna(), "", texts)
    return frame.assign(**texts_by_name)
