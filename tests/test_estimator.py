import dataclasses
import datetime
import multiprocessing
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import ROOT, column, pets, predict, read_csv, train, train_table, weights, write_table

import mlpcls
from mlpcls import MLPClassifier, metrics
from mlpcls.engines import numpy_forward
from mlpcls.ensemble import fit as fitting


def cheap(settings=None, **parameters):
    usual = {"folds": 2, "engine": "backprop"}
    return MLPClassifier(
        hidden_size=16, epochs=15, lr=0.02, settings=usual | (settings or {}), **parameters
    )


def pet_frame(n=120, **options):
    frame = pd.DataFrame(pets(n, **options))
    return frame.drop(columns="y"), frame["y"]


EXPECTED_TO_FAIL = {
    "check_sample_weight_equivalence_on_dense_data": "Copies fall into other folds."
}


@parametrize_with_checks([cheap()], expected_failed_checks=lambda _: EXPECTED_TO_FAIL)
def test_scikit_learn_accepts_it(estimator, check):
    check(estimator)


def test_in_a_pipeline_and_a_grid_search():
    pipeline = make_pipeline(StandardScaler(), cheap())
    search = GridSearchCV(
        pipeline, {"mlpclassifier__lr": [1e-7, 0.01]}, scoring="neg_log_loss", cv=2
    )
    assert search.fit(*load_wine(return_X_y=True)).best_params_ == {"mlpclassifier__lr": 0.01}
    assert not list(Path().iterdir())


def test_it_trains_what_the_command_line_trains_and_they_share_the_model_file():
    table = pets()
    table["a"][3] = None
    table["colour"][5] = None
    settings = ["dataset.split=[0.8,0.2,0]", "hidden_size=128", "epochs=5", "seed=3"]
    run = train(write_table("t.csv", table), *settings, target="y")
    frame = pd.DataFrame(table).astype({"a": "Float64", "colour": "category"})
    fitted = MLPClassifier(hidden_size=128, epochs=5, random_state=3)
    fitted.fit(frame.drop(columns="y"), frame["y"])
    Path("saved").mkdir()
    fitted.save("saved/model.safetensors")
    np.testing.assert_array_equal(weights(Path("saved")), weights(run))
    assert fitted.history_ == MLPClassifier.load(run).history_
    np.testing.assert_allclose(
        fitted.history_["dev_loss"], column(read_csv(run / "history.csv"), "dev_loss")
    )
    wanted = column(predict("saved", "t.csv"), "p_dog")
    for model, rows in (
        (MLPClassifier.load(run), frame),
        (pickle.loads(pickle.dumps(fitted)), pl.DataFrame(table)[::, ::-1]),
        (fitted, table),
        (fitted, frame.to_dict("records")),
    ):
        np.testing.assert_allclose(model.predict_proba(rows)[:, 1], wanted, atol=1e-6)
    for record in (frame.iloc[3], frame.iloc[3].to_dict()):
        assert fitted.predict_proba(record)[:, 1] == pytest.approx(wanted[3:4], abs=1e-6)

    classifier = fitted.classifier_
    logits = fitted.module_(torch.tensor(fitted.encode(frame))).detach().numpy()
    member_probabilities = np.exp(metrics.log_softmax(logits / classifier.ensembles[0].temperature))
    mixed = np.log(member_probabilities.mean(axis=0)) / classifier.temperature
    np.testing.assert_allclose(np.exp(metrics.log_softmax(mixed))[:, 1], wanted, atol=1e-6)
    assert "out_features=128" in str(fitted.module_)

    assert len(pickle.dumps(fitted)) < 1.05 * Path("saved/model.safetensors").stat().st_size


@pytest.mark.parametrize(
    "labels", [(10, 2), (True, False), ("NA", "na"), (1.0, 2.0), ("0", "1")], ids=str
)
def test_labels_come_back_as_they_went_in(labels):
    X, y = pet_frame(labels=labels)
    cheap().fit(X.to_numpy(), y).save("m.safetensors")
    loaded = MLPClassifier.load("m.safetensors")
    assert loaded.predict(X.to_numpy()).dtype == np.array(labels).dtype
    assert loaded.score(X.to_numpy(), y) > 0.8


@pytest.mark.parametrize(
    ("written", "wanted"), [(("-1", "10"), [-1, 10]), (("007", "12"), ["007", "12"])], ids=str
)
def test_whole_numbers_that_the_command_line_learnt_come_back_as_integers(written, wanted):
    run = train_table(write_table("t.csv", pets(labels=written)))
    assert MLPClassifier.load(run).classes_.tolist() == wanted


def test_a_stored_model_predicts_as_it_did_and_without_pytorch():
    stored = ROOT / "tests/stored/format-1-traits"
    code = (
        "import csv, sys, mlpcls; assert not {'numpy', 'sklearn'} & set(sys.modules);"
        f"rows = list(csv.DictReader(open({str(stored / 'members.csv')!r}, encoding='utf-8-sig')));"
        f"model = mlpcls.MLPClassifier.load({str(stored / 'members')!r});"
        "print(*model.predict(rows), sep=chr(10));"
        "assert not {'torch', 'numba'} & set(sys.modules)"
    )
    predicted = subprocess.check_output(
        [sys.executable, "-X", "utf8", "-c", code], encoding="utf-8"
    ).splitlines()
    assert predicted == [row["prediction"] for row in read_csv(stored / "members-predicted.csv")]


def test_durations_that_format_1_learnt_as_categories_still_match():
    stays = pd.DataFrame({"stay": np.array([60, 120, "NaT"] * 20, "timedelta64[s]")})
    in_words = pd.DataFrame({"stay": pd.Categorical(["60 seconds", "120 seconds", ""] * 20)})
    model = cheap().fit(in_words, [0, 1, 1] * 20)
    model.classifier_ = dataclasses.replace(model.classifier_, class_sizes=None)
    np.testing.assert_array_equal(model.encode(stays), model.encode(in_words))


def test_integer_column_names_are_names():
    X, y = pet_frame()
    for names, as_fitted in (
        ([400, 420, 410], lambda frame: frame),
        ([0, 1, 2], pd.DataFrame.to_numpy),
    ):
        frame = X.set_axis(names, axis=1)
        model = cheap().fit(as_fitted(frame), y)
        np.testing.assert_array_equal(
            model.encode(frame.iloc[:, ::-1]), model.encode(frame.to_numpy())
        )


def test_a_frames_types_are_evidence_and_dropped_columns_are_told(caplog):
    X, y = pet_frame()
    stays = [datetime.timedelta(hours=7 * row) for row in range(len(X))]
    X = X.assign(
        zip=pd.Categorical(np.arange(len(X)) % 3),
        stay=stays,
        customer_id=X.index,
        tags=[["x"]] * len(X),
    )
    X["one"] = 1
    model = cheap().fit(X, y)
    assert [category.name for category in model.classifier_.encoder.categories] == ["colour", "zip"]
    for note in ("customer_id (identifier)", "tags (lists or records)", "one (constant)"):
        assert note in caplog.text
    np.testing.assert_array_equal(model.encode(pl.DataFrame(X.to_dict("list"))), model.encode(X))


def test_drift_is_told(caplog):
    X, y = pet_frame()
    model = cheap().fit(X, y)
    model.predict(pet_frame(seed=1)[0])
    assert not caplog.records
    model.predict(X.assign(a=X["a"] * 30))
    assert "unlike training's" in caplog.text
    assert "  a: " in caplog.text
    assert "  b: " not in caplog.text


@pytest.mark.parametrize("costs", [{1: 9}, "balanced"], ids=str)
def test_loading_restores_the_parameters(costs):
    X, y = pet_frame(labels=(0, 1))
    model = cheap(costs=costs, random_state=np.int64(3)).fit(X, y)
    model.save("m.safetensors")
    loaded = MLPClassifier.load("m.safetensors")
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(clone(loaded).fit(X, y).predict_proba(X), model.predict_proba(X))
    np.testing.assert_array_equal(
        loaded.set_params(costs=None).predict(X), model.predict_proba(X)[:, 1] > 0.5
    )


def test_a_loaded_run_is_cloned_with_its_settings():
    loaded = MLPClassifier.load(train("moons", "hidden_size=5", "seed=4", "epochs=2"))
    config = clone(loaded).fit(*pet_frame()).config_
    assert (config.hidden_size, config.seed, config.epochs, config.optimizer) == ((5,), 4, 2, "sgd")


@pytest.mark.parametrize("wrap", [pd.Categorical, lambda y: pd.Series(y, dtype="category")])
@pytest.mark.parametrize("labels", [(False, True), ("0", "1")], ids=str)
def test_categorical_labels_a_scalar_weight_and_a_lone_constant_column(wrap, labels):
    model = cheap().fit(
        np.ones((40, 1)), wrap([*labels, labels[1], labels[1]] * 10), sample_weight=2
    )
    assert repr(model.predict([[1.0]]).tolist()) == repr([labels[1]])


def test_a_frame_may_have_a_lone_constant_column():
    X = pd.DataFrame({"a": np.ones(40)})
    assert cheap().fit(X, [0, 1, 1, 1] * 10).predict(X[:1]).tolist() == [1]


def test_costs_move_predictions_and_can_be_changed_without_fitting_again():
    X, y = pet_frame(labels=(0, 1))
    model = cheap(costs={1: 9}).fit(X, y)
    chances = model.predict_proba(X)[:, 1]
    assert ((chances > 0.1) & (chances < 0.5)).any()
    np.testing.assert_array_equal(model.predict(X), chances > 0.1)
    np.testing.assert_array_equal(model.set_params(costs=None).predict(X), chances > 0.5)
    model.set_params(costs={0: 3}).save("m.safetensors")
    np.testing.assert_array_equal(MLPClassifier.load("m.safetensors").predict(X), chances > 0.75)
    np.testing.assert_array_equal(model.predict_proba(X)[:, 1], chances)
    with pytest.raises(ValueError, match="costs"):
        model.set_params(costs={1: -2}).predict(X)


def test_shares_follow_the_columns_given_and_add_up():
    X, y = pet_frame()
    model = cheap().fit(X, y)
    shares = model.explain(X[:5])
    np.testing.assert_allclose(
        shares.sum(axis=1), model.predict_proba(X[:5]) - model.typical_proba_, atol=1e-5
    )
    shuffled = model.explain(X[:5].assign(unused=1)[["colour", "unused", "a", "b"]])
    np.testing.assert_allclose(shuffled[:, [2, 3, 0]], shares, atol=1e-6)
    assert not shuffled[:, 1].any()


def test_weights_move_the_probabilities_as_they_would_move_frequencies():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 2)), np.arange(600) % 2
    model = cheap({"monitor": "loss"}).fit(X, y, sample_weight=np.where(y, 0.7, 0.3))
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.7, abs=0.03)


def test_a_row_of_weight_zero_leaves_no_trace():
    X, y = pet_frame()
    is_kept = X.index % 3 > 0
    weighted = cheap().fit(X.assign(a=X["a"].where(is_kept, 1e6)), y, sample_weight=is_kept)
    np.testing.assert_array_equal(
        weighted.predict_proba(X), cheap().fit(X[is_kept], y[is_kept]).predict_proba(X)
    )


def test_copies_of_a_row_share_a_fold_but_rows_that_are_equal_by_chance_stay_apart(monkeypatch):
    encoded_datasets = []
    fit = fitting.fit

    def record_and_fit(experiments, encoded):
        encoded_datasets.append(encoded)
        return fit(experiments, encoded)

    monkeypatch.setattr(fitting, "fit", record_and_fit)
    X = np.random.default_rng(0).normal(size=(40, 4))
    y = np.arange(40) % 2

    cheap().fit(np.vstack([X, X[:10]]), np.append(y, y[:10]))
    encoded = encoded_datasets[0]
    train_rows, dev_rows = encoded.member_rows(0)
    train_inputs = {tuple(row) for row in encoded.inputs[train_rows]}
    dev_inputs = {tuple(row) for row in encoded.inputs[dev_rows]}
    assert len(encoded.rows["train"]) == 50
    assert not train_inputs & dev_inputs

    cheap().fit(np.tile(X[:4], (25, 1)), np.tile(y[:4], 25))
    assert len(encoded_datasets[1].inputs) == 100


def test_an_aggregated_table_gives_its_shares_as_probabilities():
    X, bought = pd.DataFrame({"region": list("nsew") * 2}), np.array([10, 35, 60, 90])
    model = MLPClassifier(epochs=30, settings={"recipes": 1})
    model.fit(X, np.repeat([1, 0], 4), sample_weight=np.r_[bought, 100 - bought])
    np.testing.assert_allclose(model.predict_proba(X[:4])[:, 1], bought / 100, atol=0.1)


def test_no_row_is_lost_beside_a_huge_weight():
    X, y = pet_frame()
    model = cheap().fit(X, y, sample_weight=np.where(y == "dog", 10_000, 1))
    cats, dogs = model.classifier_.class_sizes
    assert dogs / cats == pytest.approx(10_000, rel=0.5)


def test_n_jobs_holds_for_fitting_and_predicting(monkeypatch):
    X, y = pet_frame()
    model = cheap(n_jobs=1).fit(X, y)
    threads_asked_for = []
    logits = numpy_forward.NumpyNetworks.logits

    def record_threads(networks, inputs, threads):
        threads_asked_for.append(threads)
        return logits(networks, inputs, threads)

    monkeypatch.setattr(numpy_forward.NumpyNetworks, "logits", record_threads)
    model.predict(X)
    model.set_params(n_jobs=-1).predict(X)
    assert model.config_.threads == 1
    assert threads_asked_for == [1, None]


INHERITED = {}


def work_in_a_fork(model, X, y):
    with pytest.raises(RuntimeError, match="spawn"):
        mlpcls.train("moons")
    with pytest.raises(ValueError, match="missing 1 column"):
        model.predict(X.drop(columns="a"))
    inherited = model.predict_proba(INHERITED["frame"])
    fitted_here = cheap().fit(X, y).predict_proba(X.to_dict("records"))
    return inherited, fitted_here


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_worker_predicts_and_fits():
    X, y = pet_frame(600)
    X["joined"] = [f"2021-03-{1 + row % 28:02}" for row in X.index]
    model = cheap().fit(X, y)
    frame = pl.DataFrame(X.to_dict("list")).with_columns(pl.col("colour").cast(pl.Categorical))
    INHERITED["frame"] = pl.concat([frame[:300], frame[300:]], rechunk=False)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for found in pool.apply_async(work_in_a_fork, (model, X, y)).get(timeout=120):
            np.testing.assert_allclose(found, model.predict_proba(X), atol=1e-6)
