from concurrent.futures import Executor, Future

import pytest
import torch
from hypothesis import HealthCheck, settings

import mlpcls.background
import mlpcls.commands.evaluate

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
torch.set_num_threads(1)  # the suite runs in two processes


class InProcess(Executor):
    def submit(self, function, /, *args, **kwargs):
        future = Future()
        future.set_result(function(*args, **kwargs))
        return future


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    """An empty working folder, and no helper process to wait for. Tests that spawn mlpcls get the real one."""
    monkeypatch.chdir(tmp_path)
    for module in (mlpcls.background, mlpcls.commands.evaluate):
        monkeypatch.setattr(module, "Helper", InProcess)
