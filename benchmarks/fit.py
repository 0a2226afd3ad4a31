"""Seconds for a default fit, mlpcls beside one RealMLP, on three quarters of each table in a folder.

The label is the last column. Both get the same data frame and all cores; imports and compilation are not counted.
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    paths = sorted(
        path for path in parser.parse_args().tables.glob("*.csv") if path.stem != "peers"
    )
    times = []
    for path in paths:
        frame = pd.read_csv(path)
        frame = frame[frame.index % 4 > 0].dropna(axis=1, how="all")
        frame = frame.fillna(frame.median(numeric_only=True))  # RealMLP takes no gaps among numbers
        if not times:
            seconds_to_fit(MLPClassifier(epochs=1, settings={"engine": "backprop"}), frame)
            seconds_to_fit(RealMLP_TD_Classifier(n_epochs=1, verbosity=0), frame)
        ours, theirs = (
            seconds_to_fit(MLPClassifier(), frame),
            seconds_to_fit(RealMLP_TD_Classifier(verbosity=0), frame),
        )
        times.append((ours, theirs))
        print(f"{path.stem:18}{ours:7.1f} s{theirs:7.1f} s{theirs / ours:6.1f}x", flush=True)
    ours, theirs = map(sum, zip(*times, strict=True))
    mean = common.geometric_mean([theirs / ours for ours, theirs in times])
    print(
        f"{'all':18}{ours:7.1f} s{theirs:7.1f} s{theirs / ours:6.1f}x; geometric mean {mean:.1f}x"
    )


if __name__ == "__main__":
    main()
