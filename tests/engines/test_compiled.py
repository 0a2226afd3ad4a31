"""The compiled engine's own machinery: its threads, its compiler and its cache."""

import hashlib
import os
import platform
import subprocess
import sys
import threading

import networks
import numpy as np
import pytest

from mlpcls.engines.compiled import engine, jit, sharing
from mlpcls.engines.trainer import EpochPlan
from mlpcls.model.architecture import Architecture

ARCHITECTURE = Architecture(8, (), (96, 96), 3, "selu", n_frequencies=4, input_scale=True)
N_ROWS = 4_100


def make_engine(n_train, batch_size, n_threads):
    """Return the members' weights, and the engine that trains them."""
    job = networks.make_job(
        ARCHITECTURE,
        (*n_train, N_ROWS),
        n_threads=n_threads,
        optimizer="adamw",
        dropout=0.1,
        label_smoothing=0.1,
        batch_size=batch_size,
    )
    trainer = networks.make_trainer("compiled", job, networks.start_of(job))
    return trainer.flat, trainer.engine


def make_epoch(weights, running):
    n_members = len(weights)
    return EpochPlan(
        running=np.array(running),
        rows=np.tile(np.arange(N_ROWS, dtype=np.int32), (n_members, 1)),
        rates=np.full((n_members, N_ROWS), 1e-3, np.float32),
        first_step=np.zeros(n_members, np.int64),
        dropout_keys=np.arange(n_members),
    )


def hash_of_training(batch_size=128, n_threads=1, at_end=None):
    """Train members of unequal size. Ever fewer go on, so the threads are grouped anew."""
    weights, compiled = make_engine([4_100, 4_100, 2_100, 4_099, 300], batch_size, n_threads)
    results = hashlib.sha256()
    with compiled.running():
        for running in ([0, 1, 2, 3, 4], [0, 2, 4], [3]):
            before = weights.copy()
            totals, dev_logits = compiled.run_epoch(make_epoch(weights, running))
            has_changed = (weights != before).any(axis=1)
            assert np.flatnonzero(has_changed).tolist() == running
            assert np.isfinite(totals).all()
            results.update(totals.tobytes() + dev_logits.tobytes() + weights.tobytes())
        if at_end is not None:
            at_end()
    return results.hexdigest()


@pytest.mark.parametrize("batch_size", [16, 128, 2_048])
def test_the_number_of_threads_changes_no_bit(batch_size):
    hashes = {hash_of_training(batch_size, n_threads) for n_threads in (1, 2, 3, 16)}
    assert len(hashes) == 1


@pytest.mark.parametrize(
    ("n_threads", "n_members", "batch_size", "group_sizes"),
    [
        (16, 2, 2_048, [8, 8]),
        (16, 4, 2_048, [4, 4, 4, 4]),
        (2, 5, 128, [1, 1, 1, 1, 2]),  # two members for each thread, and then both share the fifth
        (8, 3, 16, [1, 1, 1]),  # too little work to share
    ],
)
def test_threads_share_a_batch_only_where_cores_would_idle(
    n_threads, n_members, batch_size, group_sizes
):
    _, compiled = make_engine([100] * n_members, batch_size, n_threads)
    queue = sharing.make_queue(list(range(n_members)), n_threads, compiled.n_shards)
    assert np.bincount(queue.assignments[:, sharing.MEMBER]).tolist() == group_sizes


def test_no_epoch_waits_for_a_paused_thread(monkeypatch):
    """Of three threads, only one gets a core. The others wake when all epochs are over."""
    wanted = hash_of_training(batch_size=2_048)
    train_epoch = engine.ensure_compiled().entry_point
    first_thread = threading.Lock()
    awake = set()
    epochs_are_over = threading.Event()
    was_waited_for = []

    def pause_all_but_one(task, schedule, queue, worker):
        if first_thread.acquire(blocking=False):
            awake.add(threading.get_ident())
        if threading.get_ident() not in awake:
            was_waited_for.append(not epochs_are_over.wait(60))
        train_epoch(task, schedule, queue, worker)

    monkeypatch.setattr(engine, "_loaded_kernel", lambda: jit.Loaded(pause_all_but_one, None))
    monkeypatch.setattr(engine, "MAX_UNINTERRUPTIBLE_SECONDS", 0)
    assert hash_of_training(2_048, n_threads=3, at_end=epochs_are_over.set) == wanted
    assert not any(was_waited_for)


def test_an_error_in_the_threads_reaches_the_caller(monkeypatch):
    def fail(task, schedule, queue, worker):
        raise MemoryError

    monkeypatch.setattr(engine, "_loaded_kernel", lambda: jit.Loaded(fail, None))
    weights, compiled = make_engine([1_000], 128, 2)
    with pytest.raises(MemoryError), compiled.running():
        compiled.run_epoch(make_epoch(weights, [0]))


def test_code_is_compiled_where_it_cannot_be_cached(monkeypatch):
    """Numba treats a function without a source file as it does where no folder is writable."""
    namespace = {}
    exec("def double(x: int) -> int: return 2 * x", namespace)
    monkeypatch.setattr(jit, "_functions", [])
    loaded = jit.load(namespace["double"])
    assert loaded.entry_point(21) == 42
    assert loaded.cache_folder is None


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="only x86 flushes them")
def test_denormals_are_flushed_in_the_kernel_and_nowhere_else():
    denormal = np.float32(1e-40)
    architecture = Architecture(2, (), (4,), 1, "relu")
    job = networks.make_job(architecture, (20, N_ROWS), optimizer="sgd", batch_size=8)
    job.inputs[:] = 0  # so the first layer's weights get no gradient
    trainer = networks.make_trainer("compiled", job, networks.start_of(job))
    trainer.moments[0] = denormal
    trainer.engine.epochs_are_short = True  # so this very thread runs the kernel
    with trainer.engine.running():
        trainer.engine.run_epoch(make_epoch(trainer.flat, [0]))
    assert not trainer.checkpoint(0).optimizer_state["linears.0.weight"]["momentum_buffer"].any()
    assert denormal / np.float32(2) > 0


def test_fresh_cached_and_repaired_code_give_the_same_bits(tmp_path):
    program = (
        "import logging, test_compiled\n"
        "logging.basicConfig(level='INFO')\n"
        "print(test_compiled.hash_of_training())"
    )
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
