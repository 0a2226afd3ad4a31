"""CSV text that is safe to open in a spreadsheet, which would run a cell such as =A1."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

# A formula is escaped by an apostrophe before it. One that already has apostrophes gets one more,
# so that a reader can always take exactly one off.
FORMULA = r"^'*[=+\-@\t\r]"
GUARDED_FORMULA = r"^'('*[=+\-@\t\r])"
SIGN_OR_SIGNED_NUMBER = r"^([-+]|[-+](\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?)$"


def csv_text(columns: "Sequence[pl.Series]", header: bool, for_excel: bool = True) -> str:
    """Return the columns as CSV. With `for_excel`, cells that look like formulas are escaped."""
    import polars as pl

    cell = pl.col(pl.String)
    is_formula = cell.str.contains(FORMULA) & ~cell.str.contains(SIGN_OR_SIGNED_NUMBER)
    escaped = cell.str.replace("^", "'")
    plain = cell.replace("", None)  # polars writes "" with quotes, and null without
    safe_cell = pl.when(is_formula & for_excel).then(escaped).otherwise(plain)

    # The names are written as a row of cells, since they may be repeated or be formulas too.
    frames = []
    if header:
        names = [column.name for column in columns]
        frames.append(pl.DataFrame([names], orient="row"))
    frames.append(pl.DataFrame({str(index): column for index, column in enumerate(columns)}))
    texts = [frame.with_columns(safe_cell).write_csv(include_header=False) for frame in frames]
    return "".join(texts)
