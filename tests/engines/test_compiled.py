"""The compiled engine's own machinery: its threads, its compiler and its cache."""

import hashlib
import os
import subprocess
import sys

import networks
import numpy as np
import pytest

from mlpcls.engines.compiled import engine, jit
from mlpcls.engines.trainer import EpochPlan
from mlpcls.model.architecture import Architecture

SHAPE = Architecture(8, (), (96, 96), 3, "selu", n_frequencies=4, input_scale=True)
N_ROWS = 4_100


def make_engine(n_train, batch_size, n_threads):
    settings = {
        "optimizer": "adamw",
        "dropout": 0.1,
        "label_smoothing": 0.1,
        "batch_size": batch_size,
    }
    job = networks.make_job(SHAPE, (*n_train, N_ROWS), n_threads=n_threads, **settings)
    trainer = networks.make_trainer("compiled", job, networks.start_of(job))
    return trainer.flat, trainer.engine


def make_epoch(weights, running):
    n_members = len(weights)
    rows = np.tile(np.arange(N_ROWS, dtype=np.int32), (n_members, 1))
    rates = np.full((n_members, N_ROWS), 1e-3, np.float32)
    return EpochPlan(
        np.array(running), rows, rates, np.zeros(n_members, np.int64), np.arange(n_members)
    )


def hash_of_training(batch_size=128, n_threads=1):
    """Five members of unequal rows, of which ever fewer train, so that the threads are grouped anew."""
    weights, compiled = make_engine([4_100, 4_100, 2_100, 4_099, 300], batch_size, n_threads)
    results = hashlib.sha256()
    with compiled.running():
        for running in ([0, 1, 2, 3, 4], [0, 2, 4], [3]):
            before = weights.clone()
            totals, dev_logits = compiled.run_epoch(make_epoch(weights, running))
            assert (weights != before).any(dim=1).nonzero().flatten().tolist() == running
            assert np.isfinite(totals).all()
            results.update(totals.tobytes() + dev_logits.tobytes() + weights.numpy().tobytes())
    return results.hexdigest()


@pytest.mark.parametrize("batch_size", [16, 128, 2_048])
def test_the_number_of_threads_changes_no_bit(batch_size):
    assert len({hash_of_training(batch_size, n_threads) for n_threads in (1, 2, 3, 16)}) == 1


@pytest.mark.parametrize(
    ("n_threads", "n_members", "batch_size", "group_sizes"),
    [
        (16, 2, 2_048, [8] * 16),
        (16, 4, 2_048, [4] * 16),
        (2, 5, 128, [1, 1, 2, 2]),  # two members for each thread, and then both share the fifth
        (8, 3, 16, [1] * 3),  # too little work to share
    ],
)
def test_threads_share_a_batch_only_where_cores_would_idle(
    n_threads, n_members, batch_size, group_sizes
):
    weights, compiled = make_engine([100] * n_members, batch_size, n_threads)
    workers = []
    compiled._work = lambda schedule, members, worker: workers.append(worker)
    with compiled.running():
        compiled.run_epoch(make_epoch(weights, range(n_members)))
    assert [worker.group_size for worker in workers] == group_sizes


def test_a_thread_that_fails_does_not_leave_its_group_waiting(monkeypatch):
    engine.ensure_compiled()
    train_epoch = engine._train_epoch()

    def fail_in_one_thread(task, schedule, members, worker):
        if worker.rank == 1:
            raise MemoryError
        train_epoch(task, schedule, members, worker)

    monkeypatch.setattr(engine, "_train_epoch", lambda: fail_in_one_thread)
    weights, compiled = make_engine([1_000], 128, 2)
    with pytest.raises(MemoryError), compiled.running():
        compiled.run_epoch(make_epoch(weights, [0]))


def test_code_is_compiled_where_it_cannot_be_cached(monkeypatch):
    """Numba refuses to cache a function without a source file just as it does where no folder is writable."""
    namespace = {}
    exec("def double(x: int) -> int: return 2 * x", namespace)
    monkeypatch.setattr(jit, "_functions", [])
    assert jit.load(namespace["double"])(21) == 42


def test_fresh_cached_and_repaired_code_give_the_same_bits(tmp_path):
    program = "import logging, test_compiled; logging.basicConfig(level='INFO'); print(test_compiled.hash_of_training())"
    environment = os.environ | {
        "NUMBA_CACHE_DIR": str(tmp_path),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }

    def run():
        return subprocess.run(
            [sys.executable, "-c", program],
            env=environment,
            capture_output=True,
            text=True,
            check=True,
        )

    fresh = run()
    damaged = [
        *tmp_path.rglob("kernel.train_epoch*.nbi"),
        *tmp_path.rglob("optimizers.update*.nbc"),
    ]
    assert len(damaged) == 2
    for path, length in zip(damaged, (0, 100), strict=True):
        os.truncate(path, length)
    repaired = run()
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")}
    cached = run()

    assert fresh.stdout == repaired.stdout == cached.stdout
    assert fresh.stderr.count("Compiling") == 1
    assert "Compiling" not in cached.stderr
    assert all(path.stat().st_size > 100 for path in damaged)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")} == written
