"""Train, explain and ship an MLP classifier from a YAML file or a table."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mlpcls.estimator import MLPClassifier

__version__ = "0.1.0"
__all__ = ["MLPClassifier"]


def __getattr__(name: str) -> object:
    """The estimator brings in PyTorch and scikit-learn, so it is imported only when asked for."""
    if name != "MLPClassifier":
        raise AttributeError(f"module 'mlpcls' has no attribute {name!r}")
    from mlpcls.estimator import MLPClassifier

    return MLPClassifier
