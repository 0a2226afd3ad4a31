import signal

import pytest
from hypothesis import HealthCheck, settings

from mlpcls.background import SameProcess
from mlpcls.commands import train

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
    """An empty working folder, and no second process to wait for. Tests that spawn mlpcls get the real one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(train, "second_process", lambda *libraries: SameProcess())
