"""The whitened recipe trains on principal components, and is stored as a plain network."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import PCA
from support import cli, column, predict, read_csv, sets, summary, train, write_table

from mlpcls.model import whitening
from mlpcls.model.architecture import Architecture
from mlpcls.model.probe import probe_module
from mlpcls.model.whitening import fit_whitening
from mlpcls.prediction.ensemble import Ensemble
from mlpcls.runs import checkpoint


def correlated_numbers(n_rows, n_numbers):
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(n_numbers, n_numbers))
    return (3 + rng.normal(size=(n_rows, n_numbers)) @ mixing).astype(np.float32)


def spectra(n_rows, seed):
    """Curves whose level varies a hundred times as much as the bump that tells their class."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=n_rows)
    position = np.linspace(0, 1, 30)
    smooth = rng.normal(size=(n_rows, 4)) @ np.vander(position, 4).T
    bump = 0.01 * np.exp(-(((position - 0.4) / 0.05) ** 2))
    curves = smooth + labels[:, None] * bump + rng.normal(0, 0.002, smooth.shape)
    return {f"band{index}": values for index, values in enumerate(curves.T)} | {"y": labels}


def test_each_component_is_divided_by_the_root_of_its_deviation(monkeypatch):
    monkeypatch.setattr(whitening, "CHUNK_ROWS", 64)
    numbers = correlated_numbers(500, 6)
    whitened = fit_whitening(numbers, 6, np.arange(500)).transform(numbers)
    components = PCA().fit_transform(numbers.astype(float))
    wanted = components / np.sqrt(components.std(axis=0))
    wanted /= np.sqrt(wanted.var(axis=0).mean())
    np.testing.assert_allclose(np.abs(whitened), np.abs(wanted), atol=1e-4)


@pytest.mark.parametrize("input_scale", [False, True])
@pytest.mark.parametrize("max_numbers", [4, 2_000])
def test_folded_weights_give_the_same_logits_on_the_usual_rows(
    input_scale, max_numbers, monkeypatch
):
    monkeypatch.setattr(whitening, "MAX_NUMBERS", max_numbers)
    architecture = Architecture(6, (3,), (8,), 3, "silu", input_scale=input_scale)
    weights = probe_module(architecture).weights
    inputs = np.column_stack([correlated_numbers(100, 6), np.arange(100) % 3]).astype(np.float32)
    fitted = fit_whitening(inputs, 6, np.arange(80))

    as_trained = Ensemble(architecture, [weights]).logits(fitted.transform(inputs))
    as_stored = Ensemble(architecture, [fitted.fold_into(weights)]).logits(inputs)
    np.testing.assert_allclose(as_stored, as_trained, atol=1e-4)


@pytest.mark.parametrize(
    "numbers",
    [np.ones((20, 3)), correlated_numbers(20, 2)[:, [0, 0, 1]], correlated_numbers(1, 3)],
    ids=["constant", "copied", "one row"],
)
def test_a_direction_that_never_varied_is_not_magnified(numbers):
    fitted = fit_whitening(numbers, 3, np.arange(len(numbers)))
    assert np.abs(np.array([1, -1, 0]) @ fitted.matrix).max() < 1e-3


def test_the_default_finds_a_small_bump_in_correlated_columns():
    table = write_table("t.csv", spectra(400, seed=0))
    new_rows = spectra(400, seed=1)
    write_table("new.csv", new_rows)

    def accuracy(run):
        return np.mean(column(predict(run, "new.csv"), "prediction") == new_rows["y"])

    run = train(table, target="y")
    assert summary(run)["history_of"] == "whitened"
    assert accuracy(run) > 0.95
    assert accuracy(train(table, "recipes=7", target="y")) < 0.8

    rows = [row for row in read_csv(run / "rows.csv") if row["split"] == "dev"]
    assert np.mean([row["label"] == row["prediction"] for row in rows]) > 0.95


def test_a_run_that_stops_in_the_whitened_recipe_resumes_to_the_same_model(monkeypatch):
    write_table("t.csv", spectra(200, seed=0))
    job = ["train", "t.csv", "--target=y", *sets("folds=2", "engine=backprop"), "--no-plots"]
    cli(*job, "--out=whole")
    save = checkpoint.Checkpointer.after_epoch

    def save_and_stop(checkpointer, training):
        if training.job.whitening is not None and training.epoch == 5:
            checkpointer.due = 0
            save(checkpointer, training)
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.Checkpointer, "after_epoch", save_and_stop)
        cli(*job, "--out=stopped", status=130)
    assert "7 recipes and epoch 5" in cli("train", "--resume=stopped", "--no-plots").stderr
    stopped = Path("stopped/model.safetensors").read_bytes()
    assert stopped == Path("whole/model.safetensors").read_bytes()
