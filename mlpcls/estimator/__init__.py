"""The scikit-learn estimator, over the same path as the command line."""

from mlpcls.estimator.mlp_classifier import MLPClassifier
from mlpcls.migrations.pickles import register_old_names

register_old_names(MLPClassifier)

__all__ = ["MLPClassifier"]
