"""When each row was recorded, for a data set whose newest rows test."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from mlpcls.data.reading.columns import Format

MINUTES_PER_DAY = 24 * 60


class Periods(NamedTuple):
    """Some rows, divided into consecutive periods."""

    of_row: np.ndarray  # each row's period, with 0 for the oldest
    names: list[str]  # such as "2023-03-01 to 2023-03-14"


@dataclass(frozen=True)
class Timeline:
    """The time of each row of the training file. The rows of `dataset.test_path` have none."""

    times: np.ndarray  # days since 1970-01-01, a column's numbers, or the rows' numbers
    kind: Literal["date", "number", "row"]
    column: str | None = None  # None where the order is that of the file

    @classmethod
    def from_column(cls, name: str, values: np.ndarray, fmt: Format) -> "Timeline":
        """Make the timeline of a column of numbers, or of dates in their usual time zone."""
        if fmt.kind == "date" and not fmt.clock:
            return cls(values + fmt.zone_hours / 24, "date", name)
        return cls(values, "number", name)

    def take(self, rows: np.ndarray) -> "Timeline":
        """Return the timeline of these rows only."""
        return replace(self, times=self.times[rows])

    def periods(self, rows: np.ndarray, n_periods: int) -> Periods:
        """Divide these rows into at most `n_periods` periods of similar size, and name those."""
        times = self.times[rows]
        of_row = equal_periods(times, n_periods)
        names = [self.describe(rows[of_row == period]) for period in range(of_row.max() + 1)]
        return Periods(of_row, names)

    def describe(self, rows: np.ndarray) -> str:
        """Name the time that these rows span, as in "rows 2,401 to 3,000"."""
        first = self._format(self.times[rows].min())
        last = self._format(self.times[rows].max())
        span = first if first == last else f"{first} to {last}"
        if self.kind == "row":
            return f"rows {span}"
        return span

    def _format(self, time: float) -> str:
        """Write one time. A date has a time of day unless that is midnight."""
        if self.kind == "row":
            return f"{time:,.0f}"
        if self.kind == "number":
            return f"{time:.12g}"
        minute = np.datetime64(round(time * MINUTES_PER_DAY), "m")
        return str(minute).replace("T", " ").removesuffix(" 00:00")


def equal_periods(times: np.ndarray, n_periods: int) -> np.ndarray:
    """Number each row's period from 0. Rows of one time share a period, so there may be fewer."""
    levels = np.arange(1, n_periods) / n_periods
    starts = np.unique(np.quantile(times, levels, method="higher"))
    starts = starts[starts > times.min()]
    return np.searchsorted(starts, times, side="right")
