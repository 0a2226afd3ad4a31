"""The scikit-learn estimator, over the same path as the command line."""

from mlpcls.estimator.classifier import MLPClassifier

__all__ = ["MLPClassifier"]
