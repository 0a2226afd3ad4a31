"""The batched engine on a GPU, where it replays graphs, against the CPU."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from networks import last_weights, trained
from support import cli, pets, sets, summary, train, train_table, weights, write_table
from test_engines import FULL, STEPPERS, assert_alike, best_epochs

from mlpcls.model.architecture import Architecture
from mlpcls.runs.checkpoint import Checkpointer

pytestmark = pytest.mark.usefixtures("cuda")


def on_both(architecture, sizes, **settings):
    return [
        trained("batched", architecture, sizes, device=device, **settings)
        for device in ("cpu", "cuda")
    ]


@pytest.mark.parametrize("optimizer", [*STEPPERS, "muon"])
def test_cuda_matches_the_cpu_with_waves_steps_categories_and_text(optimizer):
    settings = {
        "lr": 2e-4,
        "batch_size": 10,
        "dropout": 0.1,
        "schedule": "cosine",
        "label_smoothing": 0.1,
    }
    assert_alike(
        *on_both(FULL, (251, 138), optimizer=optimizer, weight_decay=0.1, l1=1e-3, **settings)
    )


@pytest.mark.parametrize("n_members", [1, 3, 40])
def test_cuda_matches_the_cpu_on_layers_that_adam_takes_in_pieces(n_members):
    architecture = Architecture(20, (), (101, 99), 1, "tanh")
    assert_alike(
        *on_both(
            architecture,
            (300,) * n_members,
            optimizer="adamw",
            lr=1e-4,
            batch_size=64,
            layer_rates=True,
        )
    )


def test_cuda_stops_members_early_as_the_cpu_does():
    cpu, gpu = on_both(
        FULL, (51, 50, 38, 45), epochs=40, patience=3, batch_size=25, monitor="loss", lr=0.01
    )
    assert len(set(best_epochs(cpu))) > 1
    assert best_epochs(cpu) == best_epochs(gpu)
    assert_alike(cpu, gpu)


def test_cuda_repeats_a_run_bit_for_bit():
    settings = {"device": "cuda", "optimizer": "adamw", "lr": 0.01, "batch_size": 256}
    first, second = (trained("batched", FULL, (1_500, 1_400), **settings) for _ in range(2))
    assert np.array_equal(last_weights(first), last_weights(second))


def test_cuda_fits_in_threads_match_fits_in_turn(real_cuda):
    def fit(seed):
        return trained(
            "batched",
            FULL,
            (251, 138),
            seeds=[seed, 9],
            device="cuda",
            batch_size=10,
            epochs=2 + seed,
        )

    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(fit, range(8)))
    for seed, state in enumerate(together):
        np.testing.assert_allclose(last_weights(state), last_weights(fit(seed)), atol=1e-4, rtol=0)


def test_cuda_trains_a_portfolio_as_well_as_the_cpu():
    table = write_table("pets.csv", pets(400))
    cpu, gpu = (
        summary(train_table(table, "recipes=3", f"device={device}")) for device in ("cpu", "cuda")
    )
    assert len(gpu["recipes"]) == 3
    assert gpu["dev"]["loss"] == pytest.approx(cpu["dev"]["loss"], abs=0.01)


@pytest.mark.parametrize(("first", "then"), [("cuda", "cpu"), ("cpu", "cuda"), ("cuda", "cuda")])
def test_cuda_and_the_cpu_resume_each_others_runs(first, then, monkeypatch):
    settings = (
        "epochs=20",
        "optimizer=adamw",
        "batch_size=100",
        "activation=tanh",
        f"device={first}",
    )
    save = Checkpointer.after_epoch

    def save_and_interrupt(checkpointer, state):
        checkpointer.due = 0
        save(checkpointer, state)
        if state.epoch == 8:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpointer, "after_epoch", save_and_interrupt)
        cli("train", "moons", *sets(*settings), "--out", "cut", "--no-plots", status=130)
    cli("train", "--resume", "cut", "--device", then, "--no-plots")
    np.testing.assert_allclose(weights(Path("cut")), weights(train("moons", *settings)), atol=1e-4)
