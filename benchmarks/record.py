"""Milliseconds to predict one record: a default MLPClassifier beside a scikit-learn pipeline.

Both are fitted on the same made-up table of numbers and categories, and are then called in turn on
the same records.
"""

import argparse
import statistics
import time
import warnings

import common  # noqa: F401
import numpy as np
import pandas as pd
from sklearn import neural_network
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from mlpcls import MLPClassifier

N_RECORDS = 300
RECORDS_PER_TURN = 20


def make_table(n_rows, n_numbers, n_categories):
    """Return a frame with a few missing numbers, and its labels."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_rows, n_numbers)).round(2)
    kinds = rng.choice(list("abcde"), (n_rows, n_categories))
    signal = x[:, 0] * x[:, 1] + (x[:, 2] > 0.5) - (kinds[:, 0] == "a")
    labels = (signal + rng.normal(0, 0.5, n_rows) > 0).astype(int)
    x[rng.random(x.shape) < 0.02] = np.nan

    numbers = pd.DataFrame(x).add_prefix("number_")
    categories = pd.DataFrame(kinds).add_prefix("category_")
    return numbers.join(categories), labels


def make_scikit_learn_pipeline(frame):
    numbers = list(frame.select_dtypes("number"))
    categories = list(frame.columns.drop(numbers))
    columns = ColumnTransformer(
        [
            ("numbers", make_pipeline(SimpleImputer(), StandardScaler()), numbers),
            ("categories", OneHotEncoder(handle_unknown="ignore", sparse_output=False), categories),
        ]
    )
    return make_pipeline(columns, neural_network.MLPClassifier(max_iter=30, random_state=0))


def median_milliseconds(calls, clock):
    """Time `calls`, which maps each name to a model and its records.

    They take turns, so that all meet the same load on the machine.
    """
    times = {name: [] for name in calls}
    for start in range(0, N_RECORDS, RECORDS_PER_TURN):
        for name, (model, records) in calls.items():
            for record in records[start : start + RECORDS_PER_TURN]:
                started = clock()
                model.predict(record)
                times[name].append(clock() - started)
    return {name: 1000 * statistics.median(seconds) for name, seconds in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cpu-time", action="store_true", help="count CPU time, for a machine that is busy"
    )
    clock = time.thread_time if parser.parse_args().cpu_time else time.perf_counter
    for n_numbers, n_categories in ((5, 3), (12, 8)):
        frame, labels = make_table(1000, n_numbers, n_categories)
        ours = MLPClassifier().fit(frame, labels)
        with warnings.catch_warnings(action="ignore"):  # that its few epochs didn't converge
            theirs = make_scikit_learn_pipeline(frame).fit(frame, labels)
        rows = [frame.iloc[[row]] for row in range(N_RECORDS)]
        calls = {
            "scikit-learn, frame": (theirs, rows),
            "mlpcls, frame": (ours, rows),
            "mlpcls, dict": (ours, frame.to_dict("records")),
        }
        times = median_milliseconds(calls, clock)
        n_members = sum(len(ensemble.members) for ensemble in ours.classifier_.ensembles)
        print(f"{n_numbers} numbers and {n_categories} categories; mlpcls has {n_members} members")
        for name, milliseconds in times.items():
            ratio = milliseconds / times["scikit-learn, frame"]
            print(f"  {name:22}{milliseconds:6.2f} ms{ratio:6.2f}", flush=True)


if __name__ == "__main__":
    main()
