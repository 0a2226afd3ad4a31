"""The scikit-learn estimator, over the same path as the command line."""

from mlpcls.estimator.mlp_classifier import MLPClassifier

__all__ = ["MLPClassifier"]
