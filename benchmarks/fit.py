"""Seconds for a default fit, mlpcls beside one RealMLP, on each table in a folder.

The label is the last column. Both get the same data frame, of three quarters of the rows, and all
cores. Imports and compilation are not counted.
"""

import argparse
import time
import warnings
from pathlib import Path

import common
import pandas as pd
from pytabkit import RealMLP_TD_Classifier

from mlpcls import MLPClassifier


def seconds_to_fit(model, frame):
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model.fit(frame.iloc[:, :-1], frame.iloc[:, -1])
    return time.perf_counter() - started


def training_rows(path):
    frame = pd.read_csv(path)
    frame = frame[frame.index % 4 > 0].dropna(axis=1, how="all")
    return frame.fillna(frame.median(numeric_only=True))  # RealMLP takes no missing numbers


def format_times(name, ours, theirs):
    return f"{name:18}{ours:7.1f} s{theirs:7.1f} s{theirs / ours:6.1f}x"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    paths = common.table_paths(parser.parse_args().tables)

    warm_up_rows = training_rows(paths[0])
    seconds_to_fit(MLPClassifier(epochs=1, settings={"engine": "backprop"}), warm_up_rows)
    seconds_to_fit(RealMLP_TD_Classifier(n_epochs=1, verbosity=0), warm_up_rows)

    our_total = 0
    their_total = 0
    ratios = []
    for path in paths:
        frame = training_rows(path)
        ours = seconds_to_fit(MLPClassifier(), frame)
        theirs = seconds_to_fit(RealMLP_TD_Classifier(verbosity=0), frame)
        print(format_times(path.stem, ours, theirs), flush=True)
        our_total += ours
        their_total += theirs
        ratios.append(theirs / ours)
    mean_ratio = common.geometric_mean(ratios)
    print(f"{format_times('all', our_total, their_total)}; geometric mean {mean_ratio:.1f}x")


if __name__ == "__main__":
    main()
