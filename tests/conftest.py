import signal

import pytest
from hypothesis import HealthCheck, settings

from mlpcls.background import SameProcess
from mlpcls.commands import sweep, train

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    """An empty working folder, and no second process to wait for.

    Tests that spawn mlpcls get the real one.
    """
    monkeypatch.chdir(tmp_path)
    for command in (train, sweep):
        monkeypatch.setattr(command, "second_process", lambda *libraries: SameProcess())


@pytest.fixture
def cuda(monkeypatch):
    """A CUDA `torch.device`: the real GPU where there is one, and a simulated one elsewhere."""
    import torch
    from simulated_cuda import simulate_cuda

    if torch.cuda.is_available():
        yield torch.device("cuda", 0)
    else:
        with simulate_cuda() as device:
            yield device
            # Undone later, a test's patch of `torch.cuda` would bring the simulation's back.
            monkeypatch.undo()
    torch.set_default_device(None)  # the test may have made the GPU the default


@pytest.fixture
def real_cuda():
    """The real GPU, for what the simulation can't show. Without one, the test is skipped."""
    import torch

    if not torch.backends.cuda.is_built() or not torch.cuda.is_available():
        pytest.skip("needs a real GPU")
    return torch.device("cuda", 0)
