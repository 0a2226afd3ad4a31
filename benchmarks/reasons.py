"""Reasons for 10,000 rows of 20 columns, against a plain prediction and against shap's permutation explainer.

Errors are root mean squares against a long run of shap, on 8 rows. shap gets the same model, in single precision,
and the same kind of typical rows. It is given the cheapest set-up whose error is like ours.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import common
import numpy as np
import polars as pl
import shap

from mlpcls import MLPClassifier
from mlpcls.explain import shapley
from mlpcls.explain.shapley import background_rows
from mlpcls.prediction.classifier import Classifier

N_ROWS, N_CHECKED_ROWS, N_COLUMNS = 10_000, 8, 20
LIKE_ERROR = 1.1  # times ours
# Typical rows and orders, the cheapest first.
SHAP_SET_UPS = [(2, 1), (4, 1), (8, 1), (4, 2), (16, 1), (8, 2), (16, 2), (16, 4)]


def make_table(seed: int) -> pl.DataFrame:
    """Sixteen numbers and four categories, with bends and interactions."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(16, N_ROWS)).round(3)
    kinds = rng.choice(list("abcd"), (4, N_ROWS))
    z = (
        1.5 * x[0]
        - x[1]
        + x[2] * x[3]
        + np.sin(2 * x[4])
        + np.abs(x[5])
        + 0.3 * x[6:12].sum(axis=0)
    )
    z += 1.5 * (kinds[0] == "a") + (kinds[1] == "b") * x[12] - 1.5
    columns = {f"x{j}": each for j, each in enumerate(x)} | {
        f"kind{j}": each for j, each in enumerate(kinds)
    }
    return pl.DataFrame(columns | {"y": np.where(z + rng.logistic(size=N_ROWS) > 0, "yes", "no")})


def timed(work: Callable[[], np.ndarray]) -> tuple[np.ndarray, float]:
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def by_shap(
    classifier: Classifier, inputs: np.ndarray, background: np.ndarray, n_orders: int, seed: int = 0
) -> np.ndarray:
    """Here an encoded row has one value for each column."""
    masker = shap.maskers.Independent(background, max_samples=len(background))
    explainer = shap.PermutationExplainer(
        lambda rows: np.exp(classifier.log_probabilities(rows)[:, 1]), masker, seed=seed
    )
    return explainer(
        inputs, max_evals=n_orders * (2 * N_COLUMNS + 1), batch_size=1_000, silent=True
    ).values


def compare_with_shap(
    classifier: Classifier, inputs: np.ndarray, ours: np.ndarray, our_seconds: float
) -> None:
    checked = inputs[:N_CHECKED_ROWS]
    backgrounds = np.split(background_rows(classifier.encoder, shapley.N_BACKGROUND_ROWS), 128)
    truth = np.mean(
        [by_shap(classifier, checked, rows, 1, seed) for seed, rows in enumerate(backgrounds)],
        axis=0,
    )
    our_error = np.sqrt(np.mean((ours[:N_CHECKED_ROWS] - truth) ** 2))
    print(f"Our error is {our_error:.4f}, on shares of {np.sqrt(np.mean(truth**2)):.4f}.")
    for n_typical, n_orders in SHAP_SET_UPS:
        started = time.perf_counter()
        theirs = by_shap(
            classifier, checked, background_rows(classifier.encoder, n_typical), n_orders
        )
        ratio = (time.perf_counter() - started) / N_CHECKED_ROWS / (our_seconds / N_ROWS)
        error = np.sqrt(np.mean((theirs - truth) ** 2))
        print(
            f"shap, {n_typical} typical rows and {n_orders} orders: error {error:.4f}, {ratio:.1f} times our time"
        )
        if error <= LIKE_ERROR * our_error:
            return
    print("None of these reached our error, so shap needs more time than that.")


def main(folder: Path) -> None:
    make_table(0).write_csv(folder / "train.csv")
    new = make_table(1).drop("y")
    new.write_csv(folder / "new.csv")
    common.measure(
        [*common.MLPCLS, "train", "train.csv", "--target=y", "--out=run", "--no-plots"], folder
    )

    predict = [*common.MLPCLS, "predict", "run", "--data=new.csv"]
    plain = min(common.measure(predict, folder)[0] for _ in range(3))
    explained, _ = common.measure([*predict, "--reasons=3"], folder)
    print(
        f"Command: {plain:.2f} s plain, {explained:.2f} s with reasons: {explained / plain:.1f} times"
    )

    model = MLPClassifier.load(folder / "run" / "model.safetensors")
    plain = min(timed(lambda: model.predict(new))[1] for _ in range(3))
    shares, explained = timed(lambda: model.explain(new))
    print(
        f"Estimator: {plain:.2f} s to predict, {explained:.2f} s to explain: {explained / plain:.1f} times"
    )
    compare_with_shap(model.classifier_, model.encode(new), shares[:, :, 1], explained)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
