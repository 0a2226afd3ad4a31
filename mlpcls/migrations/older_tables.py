"""How earlier versions of the reader found a table and its rows. `reader_rules` says which did."""

import csv
import re

import numpy as np

NOTICE_NAME = re.compile("readme|licen")  # files in a zip archive that were never taken for tables


def is_copy_of_header(row: list[str], names: list[str]) -> bool:
    """Return whether the row's filled cells are exactly the header's names."""
    return bool(names) and [cell for cell in row if cell] == names


def only_footer(indices: np.ndarray, n_rows: int, is_last_block: bool) -> np.ndarray:
    """Of a block's sorted row indices, keep the unbroken run that ends the table."""
    is_at_end = indices == np.arange(n_rows - len(indices), n_rows)
    return indices[is_at_end & is_last_block]


def arff_row_as_csv(line: str) -> list[str]:
    """Split a data line of an ARFF file as CSV, with "" for a missing value."""
    opening_quote = re.search(r"""(?:^|,)\s*(['"])""", line)
    reader = csv.reader(
        [line.strip()],
        delimiter="," if "," in line else "\t",
        quotechar=opening_quote[1] if opening_quote else '"',
        escapechar="\\",
        skipinitialspace=True,
    )
    return ["" if cell.strip() == "?" else cell for cell in next(reader)]
