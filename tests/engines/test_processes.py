"""The engines among threads, forks and a compiler's cache."""

import contextlib
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import threadpoolctl
import torch
from networks import ENGINES, last_weights, make_job, start_of, trained
from test_engines import FULL

from mlpcls import cores
from mlpcls.ensemble.members import RecipeTraining
from mlpcls.model.architecture import Architecture
from mlpcls.model.torch_state import torch_threads

WIDE = Architecture(30, (), (200, 200), 3, "selu", n_frequencies=16, input_scale=True)


def thread_settings():
    with ThreadPoolExecutor(1) as fresh:
        in_new_threads = fresh.submit(torch.get_num_threads).result()
    return torch.get_num_threads(), in_new_threads, threadpoolctl.threadpool_info()


@pytest.fixture
def two_threads():
    trained("compiled", FULL, epochs=1)  # loads SciPy's BLAS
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
def test_pytorch_obeys_the_budget_of_cores(threads, two_threads):
    job = make_job(WIDE, (200,), n_threads=threads, epochs=1, lr=1e-3)
    seen = []
    RecipeTraining(job, start_of(job)).train(lambda state: seen.append(torch.get_num_threads()))
    assert seen == [threads]


@pytest.mark.parametrize("engine", ["autograd", "backprop"])
def test_overlapping_fits_leave_the_thread_settings_alone(engine, two_threads):
    """The first to start is the first to end: the order that defeats a plain save and restore."""
    before = thread_settings()
    first_started, second_started, first_ended = (threading.Event() for _ in range(3))

    def fit(announce, wait_for):
        def after_epoch(state):
            announce.set()
            assert wait_for.wait(60)

        job = make_job(FULL, epochs=1, engine=engine)
        RecipeTraining(job, start_of(job)).train(after_epoch)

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
        trained(engine, WIDE, (200, 200), epochs=1, lr=1e-3, n_threads=2)

    torch.ones(10**6).cos()  # starts OpenMP's threads
    fit()
    child = multiprocessing.get_context("fork").Process(target=fit)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_fits_in_threads_draw_the_dropout_masks_that_they_would_draw_alone():
    def fit(seed):
        return last_weights(trained("plain", FULL, seeds=[seed], dropout=0.3, batch_size=10))

    with ThreadPoolExecutor(3) as pool:
        in_threads = list(pool.map(fit, range(3)))
    for seed, weights in enumerate(in_threads):
        np.testing.assert_array_equal(weights, fit(seed))


def test_a_thread_keeps_its_limit_when_a_fit_in_another_thread_ends(two_threads):
    with contextlib.ExitStack() as second, ThreadPoolExecutor(1) as second_thread:
        with torch_threads(1):
            second_thread.submit(second.enter_context, torch_threads(1)).result()
        n_threads = second_thread.submit(torch.get_num_threads).result()
        second_thread.submit(second.close).result()
    assert n_threads == 1


def test_another_thread_may_be_the_last_to_let_go_of_blas():
    before = threadpoolctl.threadpool_info()
    with contextlib.ExitStack() as second, ThreadPoolExecutor(1) as first_thread:
        first = contextlib.ExitStack()
        first_thread.submit(first.enter_context, cores.one_blas_thread()).result()
        second.enter_context(cores.one_blas_thread())
        first_thread.submit(first.close).result()
        second.close()
        assert threadpoolctl.threadpool_info() == before
