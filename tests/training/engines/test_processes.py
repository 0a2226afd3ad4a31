"""The engines among threads, forks and a compiler's cache."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import pytest
import threadpoolctl
import torch
from test_engines import ENGINES, FULL, runner

from mlpcls import cores
from mlpcls.model.architecture import Architecture
from mlpcls.training.engines import make_engine
from mlpcls.training.engines.threads import torch_threads

WIDE = Architecture(30, (), (200, 200), 3, "selu", n_waves=16, input_scale=True)


def thread_settings():
    with ThreadPoolExecutor(1) as fresh:
        in_new_threads = fresh.submit(torch.get_num_threads).result()
    return torch.get_num_threads(), in_new_threads, threadpoolctl.threadpool_info()


@pytest.fixture
def two_threads():
    runner("backprop", FULL, epochs=1).run()  # loads SciPy's BLAS
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    with threadpoolctl.threadpool_limits(2):
        yield
    torch.set_num_threads(before)


def test_the_tightest_limit_decides_unless_threads_is_set(monkeypatch, two_threads):
    monkeypatch.setattr("psutil.cpu_count", lambda logical: 2)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 16)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert cores.usable_cores(None) == 2
    with cores.one_blas_thread():  # another fit's own setting is no limit
        assert cores.usable_cores(None) == 2
    for api in ("blas", "openmp"):
        with threadpoolctl.threadpool_limits(1, api):
            assert cores.usable_cores(None) == 1
    with monkeypatch.context() as quota:
        quota.setattr(joblib, "cpu_count", lambda: 1)
        assert cores.usable_cores(None) == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "1,4")
    assert cores.usable_cores(None) == 1
    assert cores.usable_cores(3) == 3


@pytest.mark.parametrize("threads", [1, 2])
def test_both_engines_obey_threads(threads, two_threads):
    backprop, autograd = (
        make_engine(runner(engine, WIDE, (200,) * 4, batch_size=200, threads=threads).job)
        for engine in ("backprop", "autograd")
    )
    assert sum(map(len, backprop.teams)) == threads
    with autograd.running():
        assert torch.get_num_threads() == threads


@pytest.mark.parametrize("engine", ENGINES)
def test_overlapping_fits_leave_the_thread_settings_alone(engine, two_threads):
    """The first to start is the first to end, which is the order that undoes a plain save and restore."""
    before = thread_settings()
    first_started, second_started, first_ended = (threading.Event() for _ in range(3))

    def fit(announce, wait_for):
        with make_engine(runner(engine, FULL).job).running():
            announce.set()
            assert wait_for.wait(60)

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(fit, first_started, second_started)
        assert first_started.wait(60)
        second = pool.submit(fit, second_started, first_ended)
        first.result()
        first_ended.set()
        second.result()
    assert thread_settings() == before


def test_a_limit_within_a_limit_leaves_the_outer_one_standing(two_threads):
    with torch_threads(1):
        with torch_threads(1):
            pass
        assert torch.get_num_threads() == 1
    assert torch.get_num_threads() == 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("engine", ENGINES)
def test_a_forked_worker_trains_after_its_parent_has_used_threads(engine, two_threads):
    def fit():
        runner(engine, WIDE, (200, 200), epochs=1, lr=1e-3, threads=2).run()

    torch.ones(10**6).cos()  # starts OpenMP's threads
    fit()
    child = multiprocessing.get_context("fork").Process(target=fit)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_freshly_compiled_code_gives_the_same_bits_as_cached_code_and_replaces_a_truncated_cache(tmp_path):
    program = (
        "import hashlib, test_processes as t;"
        "shape = t.Shape(8, (), (128, 128), 3, 'selu', n_waves=16, input_scale=True);"
        "settings = dict(optimizer='adamw', lr=1e-3, batch_size=128, label_smoothing=0.1);"
        "state = t.runner('backprop', shape, (333,), **settings).run();"
        "print(hashlib.sha256(state.weights.numpy()).hexdigest(), state.history[0].tolist())"
    )
    cache = tmp_path / "cache"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONPATH": os.pathsep.join(sys.path)}

    def run(program):
        return subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, check=True).stdout

    cut_short = (
        "from mlpcls.training.engines.compiled.kernel import train_epoch;"
        "open(train_epoch._cache._cache_file._index_path, 'wb').close();"
    )
    cold = run(cut_short + program)
    (machine_code,) = Path(cache).rglob("*.nbc")
    written = machine_code.stat().st_mtime_ns
    assert run(program) == cold
    assert machine_code.stat().st_mtime_ns == written  # so the second run did use the cache


def test_another_thread_may_be_the_last_to_let_go_of_blas():
    before = threadpoolctl.threadpool_info()
    with contextlib.ExitStack() as second, ThreadPoolExecutor(1) as first_thread:
        first = contextlib.ExitStack()
        first_thread.submit(first.enter_context, cores.one_blas_thread()).result()
        second.enter_context(cores.one_blas_thread())
        first_thread.submit(first.close).result()
        second.close()
        assert threadpoolctl.threadpool_info() == before
