"""Milliseconds to predict one record: a default MLPClassifier beside a scikit-learn pipeline with an MLP.

Both are fitted on the same made-up table of numbers and categories, and are then called in turn on the same records.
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


def customers(n_rows, n_numbers, n_categories):
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(n_rows, n_numbers)).round(2)).add_prefix("number_")
    categories = pd.DataFrame(rng.choice(list("abcde"), (n_rows, n_categories))).add_prefix(
        "category_"
    )
    signal = (
        numbers.iloc[:, 0] * numbers.iloc[:, 1]
        + (numbers.iloc[:, 2] > 0.5)
        - (categories.iloc[:, 0] == "a")
    )
    labels = (signal + rng.normal(0, 0.5, n_rows) > 0).astype(int)
    return numbers.mask(rng.random(numbers.shape) < 0.02).join(categories), labels


def peer(frame):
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
    """`calls` maps a name to a model and its records. They take turns, so that all meet the same machine."""
    times = {name: [] for name in calls}
    for start in range(0, N_RECORDS, RECORDS_PER_TURN):
        for name, (model, records) in calls.items():
            for record in records[start : start + RECORDS_PER_TURN]:
                started = clock()
                model.predict(record)
                times[name].append(clock() - started)
    return {name: 1000 * statistics.median(own) for name, own in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cpu-time", action="store_true", help="count CPU time, for a machine that is busy"
    )
    clock = time.thread_time if parser.parse_args().cpu_time else time.perf_counter
    for n_numbers, n_categories in ((5, 3), (12, 8)):
        frame, labels = customers(1000, n_numbers, n_categories)
        ours = MLPClassifier().fit(frame, labels)
        with warnings.catch_warnings(action="ignore"):  # that its few epochs didn't converge
            theirs = peer(frame).fit(frame, labels)
        rows = [frame.iloc[[place]] for place in range(N_RECORDS)]
        calls = {
            "scikit-learn, frame": (theirs, rows),
            "mlpcls, frame": (ours, rows),
            "mlpcls, dict": (ours, frame.to_dict("records")),
        }
        times = median_milliseconds(calls, clock)
        n_members = sum(len(part.members) for part in ours.classifier_.ensembles)
        print(f"{n_numbers} numbers and {n_categories} categories; mlpcls has {n_members} members")
        for name, own in times.items():
            print(f"  {name:22}{own:6.2f} ms{own / times['scikit-learn, frame']:6.2f}", flush=True)


if __name__ == "__main__":
    main()
