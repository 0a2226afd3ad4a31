"""The columns in which predictions are written, by `predict`, by `review` and in `rows.csv`."""

import numpy as np
import polars as pl

from mlpcls.prediction.classifier import Classifier

N_DIGITS = 7  # about as many as the networks' float32 has
MIN_LOG_PROBABILITY = -600  # spreadsheets can't read much smaller numbers


def prediction_columns(classifier: Classifier, log_probabilities: np.ndarray) -> list[pl.Series]:
    """Return the column `prediction`, and then `p_<class>` for each class."""
    predictions = classifier.decide(log_probabilities)
    probabilities = np.exp(log_probabilities.clip(min=MIN_LOG_PROBABILITY), dtype=float)
    columns = [class_column("prediction", classifier.classes, predictions)]
    for index, name in enumerate(classifier.classes):
        columns.append(probability_column(f"p_{name}", probabilities[:, index]))
    return columns


def class_column(name: str, classes: list[str], indices: np.ndarray) -> pl.Series:
    """Return a column with the name of the class at each index."""
    return pl.Series(name, classes).gather(indices)


def probability_column(name: str, probabilities: np.ndarray) -> pl.Series:
    """Return a column of rounded probabilities."""
    return pl.Series(name, probabilities).round_sig_figs(N_DIGITS)


def without_name_clashes(inputs: list[pl.Series], outputs: list[pl.Series]) -> list[pl.Series]:
    """Return the user's own columns, each renamed if an output column has the same name."""
    output_names = {column.name for column in outputs}
    renamed = []
    for column in inputs:
        if column.name in output_names:
            column = column.alias(f"{column.name} (input)")
        renamed.append(column)
    return renamed
