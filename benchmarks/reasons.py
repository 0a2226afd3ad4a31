"""Reasons for 10,000 rows of 20 columns, beside a plain prediction and shap's permutations.

Errors are root mean squares against a long run of shap, on 8 rows. shap gets the same model, in
single precision, and the same kind of background rows. It is given the cheapest set-up whose error
is like ours.
"""

import tempfile
import time
from pathlib import Path

import common
import numpy as np
import polars as pl
import shap

from mlpcls import MLPClassifier
from mlpcls.explain import shapley

N_ROWS = 10_000
N_CHECKED_ROWS = 8
N_NUMBERS = 16
N_CATEGORIES = 4
N_REFERENCE_RUNS = 128  # of shap, each on its own background rows, whose mean stands for the truth
MAX_ERROR_RATIO = 1.1  # up to which shap's error is like ours
# Numbers of background rows and of permutations, the cheapest first.
SHAP_SET_UPS = [(2, 1), (4, 1), (8, 1), (4, 2), (16, 1), (8, 2), (16, 2), (16, 4)]


def make_table(seed):
    """Return numbers and categories, with a label that has bends and interactions."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(N_NUMBERS, N_ROWS)).round(3)
    kinds = rng.choice(list("abcd"), (N_CATEGORIES, N_ROWS))
    logits = 1.5 * x[0] - x[1] + x[2] * x[3] + np.sin(2 * x[4]) + np.abs(x[5])
    logits += 0.3 * x[6:12].sum(axis=0)
    logits += 1.5 * (kinds[0] == "a") + (kinds[1] == "b") * x[12] - 1.5

    columns = {f"x{j}": column for j, column in enumerate(x)}
    columns |= {f"kind{j}": column for j, column in enumerate(kinds)}
    columns["y"] = np.where(logits + rng.logistic(size=N_ROWS) > 0, "yes", "no")
    return pl.DataFrame(columns)


def timed(function, *arguments):
    """Return the function's result, and its seconds."""
    started = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - started


def root_mean_square(values):
    return np.sqrt(np.mean(values**2))


def shap_values(classifier, inputs, background, n_permutations, seed=0):
    """Return shap's values for the second class. Here an encoded row has one value per column."""

    def probability(rows):
        return np.exp(classifier.log_probabilities(rows)[:, 1])

    masker = shap.maskers.Independent(background, max_samples=len(background))
    explainer = shap.PermutationExplainer(probability, masker, seed=seed)
    n_evaluations = n_permutations * (2 * (N_NUMBERS + N_CATEGORIES) + 1)
    return explainer(inputs, max_evals=n_evaluations, batch_size=1_000, silent=True).values


def reference_values(classifier, inputs):
    all_background = shapley.background_rows(classifier.encoder, shapley.N_BACKGROUND_ROWS)
    runs = []
    for seed, background in enumerate(np.split(all_background, N_REFERENCE_RUNS)):
        runs.append(shap_values(classifier, inputs, background, 1, seed))
    return np.mean(runs, axis=0)


def compare_with_shap(classifier, inputs, our_values, our_seconds):
    checked = inputs[:N_CHECKED_ROWS]
    truth = reference_values(classifier, checked)
    our_error = root_mean_square(our_values[:N_CHECKED_ROWS] - truth)
    print(f"Our error is {our_error:.4f}, on values of {root_mean_square(truth):.4f}.")

    for n_background, n_permutations in SHAP_SET_UPS:
        background = shapley.background_rows(classifier.encoder, n_background)
        values, seconds = timed(shap_values, classifier, checked, background, n_permutations)
        time_ratio = (seconds / N_CHECKED_ROWS) / (our_seconds / N_ROWS)
        error = root_mean_square(values - truth)
        print(
            f"shap, {n_background} background rows and {n_permutations} permutations: "
            f"error {error:.4f}, {time_ratio:.1f} times our time"
        )
        if error <= MAX_ERROR_RATIO * our_error:
            return
    print("None of these reached our error, so shap needs more time than that.")


def print_times(name, plain, explained):
    print(f"{name}: {plain:.2f} s, {explained:.2f} s with reasons: {explained / plain:.1f} times")


def main(folder):
    make_table(0).write_csv(folder / "train.csv")
    new_rows = make_table(1).drop("y")
    new_rows.write_csv(folder / "new.csv")
    train = [*common.MLPCLS, "train", "train.csv", "--target=y", "--out=run", "--no-plots"]
    common.measure(train, folder)

    predict = [*common.MLPCLS, "predict", "run", "--data=new.csv"]
    plain = common.best_of(3, predict, folder)
    explained = common.measure([*predict, "--reasons=3"], folder)
    print_times("Command", plain.seconds, explained.seconds)

    model = MLPClassifier.load(folder / "run" / "model.safetensors")
    plain_seconds = min(timed(model.predict, new_rows)[1] for _ in range(3))
    values, explain_seconds = timed(model.explain, new_rows)
    print_times("Estimator", plain_seconds, explain_seconds)
    compare_with_shap(model.classifier_, model.encode(new_rows), values[:, :, 1], explain_seconds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
