"""The imports that training and findings need. They take seconds, so they run in the background after a first frame."""

import functools
import threading

# SciPy's import trips over a PyTorch that another thread has half loaded, so whatever may import SciPy takes this.
pytorch_at_rest = threading.Lock()


@functools.cache
def start() -> threading.Thread:
    thread = threading.Thread(target=_import_all, daemon=True)
    thread.start()
    return thread


def import_trainer() -> None:
    with pytorch_at_rest:
        import mlpcls.training.engines.batched
        import mlpcls.training.fit  # noqa: F401


def _import_all() -> None:
    import_trainer()
    import sklearn.datasets
    import sklearn.linear_model
    import sklearn.neighbors  # noqa: F401
