import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import column, pets, predict, train, weights, write_table

from mlpcls import MLPClassifier, metrics


@parametrize_with_checks([MLPClassifier()])
def test_scikit_learn_accepts_it(estimator, check):
    check(estimator)


def test_in_a_pipeline_and_a_grid_search():
    pipeline = make_pipeline(StandardScaler(), MLPClassifier(epochs=10, hidden_size=16, settings={"folds": 1}))
    search = GridSearchCV(pipeline, {"mlpclassifier__lr": [1e-7, 0.01]}, scoring="neg_log_loss", cv=2).fit(
        *load_wine(return_X_y=True)
    )
    assert search.best_params_ == {"mlpclassifier__lr": 0.01}
    assert not list(Path().iterdir())


def test_it_trains_what_the_command_line_trains_and_they_share_the_model_file():
    table = pets()
    table["a"][3], table["colour"][5] = None, None
    run = train(write_table("t.csv", table), "dataset.split=[0.8,0.2,0]", "epochs=5", "seed=3", target="y")
    frame = pd.DataFrame(table).astype({"a": "Float64", "colour": "category"})
    fitted = MLPClassifier(epochs=5, random_state=3).fit(frame.drop(columns="y"), frame["y"])
    Path("saved").mkdir()
    fitted.save("saved/model.safetensors")
    np.testing.assert_array_equal(weights(Path("saved")), weights(run))
    wanted = column(predict("saved", "t.csv"), "p_dog")
    for model, rows in (
        (MLPClassifier.load(run), frame),
        (pickle.loads(pickle.dumps(fitted)), pl.DataFrame(table)[::, ::-1]),
    ):
        np.testing.assert_allclose(model.predict_proba(rows)[:, 1], wanted, atol=1e-6)
    logits = fitted.module_(torch.tensor(fitted.encode(frame))).detach() / fitted.classifier_.parts[0].temperature
    np.testing.assert_allclose(np.exp(metrics.log_softmax(logits.numpy())).mean(0)[:, 1], wanted, atol=1e-6)


@pytest.mark.parametrize("labels", [(10, 2), (True, False), ("NA", "na"), (1.0, 2.0)], ids=str)
def test_labels_come_back_as_they_went_in(labels):
    table = pets(labels=labels)
    x = np.array([table["a"], table["b"], table["colour"]], object).T
    MLPClassifier(epochs=10, settings={"folds": 1}).fit(x, table["y"]).save("m.safetensors")
    loaded = MLPClassifier.load("m.safetensors")
    assert loaded.predict(x).dtype == np.array(labels).dtype
    assert loaded.score(x, table["y"]) > 0.8


def test_importing_the_package_is_light():
    code = "import sys, mlpcls; print(sorted({'torch', 'numpy', 'sklearn'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
