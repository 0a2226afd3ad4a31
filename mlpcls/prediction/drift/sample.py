"""A random sample of the new rows, drawn as they pass, in bounded memory."""

import numpy as np

MAX_ROWS = 10_000
MIN_ROWS = 200
MAX_VALUES = 2_000_000  # wide rows are fewer, down to MIN_ROWS


class RowSample:
    """Keeps the rows that drew the lowest random keys, in the order of those keys."""

    def __init__(self, n_inputs: int, n_numbers: int) -> None:
        self.max_rows = int(np.clip(MAX_VALUES // max(n_inputs, 1), MIN_ROWS, MAX_ROWS))
        self.rng = np.random.default_rng(0)
        self.keys = np.empty(0)
        self.inputs = np.empty((0, n_inputs), np.float32)  # encoded
        self.numbers = np.empty((0, n_numbers))  # the numeric columns, before their scaling

    def add(self, inputs: np.ndarray, numbers: list[np.ndarray]) -> None:
        """Offer further rows: encoded, and as the values of each numeric column."""
        new_keys = self.rng.random(len(inputs))
        offered = np.argsort(new_keys)[: self.max_rows]
        new_numbers = np.empty((len(offered), len(numbers)))
        for index, values in enumerate(numbers):
            new_numbers[:, index] = values[offered]

        keys = np.concatenate([self.keys, new_keys[offered]])
        kept = np.argsort(keys)[: self.max_rows]
        self.keys = keys[kept]
        self.inputs = np.concatenate([self.inputs, inputs[offered]])[kept]
        self.numbers = np.concatenate([self.numbers, new_numbers])[kept]
