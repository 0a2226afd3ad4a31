"""Loads the slow libraries, one thread at a time."""

import threading

# SciPy's import fails on a PyTorch that another thread has half loaded.
# So whatever may import either of them takes this lock.
import_lock = threading.Lock()


def import_libraries() -> None:
    """Load what training and findings need. It takes seconds, so the first frame does without."""
    with import_lock:
        import sklearn.linear_model
        import sklearn.neighbors  # noqa: F401

        import mlpcls.runs.lifecycle  # noqa: F401
