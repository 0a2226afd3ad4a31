"""A sweep's variants in order of their mean score, and the table that shows them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlpcls.report import terminal
from mlpcls.report.tables import TextTable
from mlpcls.sweep.plan import Sweep, Trial
from mlpcls.sweep.trials import Results, TrialResult, metric_names

N_DECIMALS = 10  # mean scores that agree this far differ only by rounding
TIE_STANDARD_ERRORS = 2  # about a 95% interval
MAJORITY = "majority accuracy"  # the one metric that is the same for every seed


@dataclass(frozen=True)
class Entry:
    """One variant, with all its seeds."""

    variant: int
    trials: list[Trial]
    results: list[TrialResult]

    @property
    def converged(self) -> list[TrialResult]:
        return [result for result in self.results if not result.diverged]

    @property
    def n_failed(self) -> int:
        return len(self.results) - len(self.converged)

    @property
    def scores(self) -> np.ndarray:
        return np.array([result.score for result in self.converged])

    @property
    def mean_score(self) -> float:
        """The mean over the seeds that converged, rounded so that equal scores compare equal."""
        return round(float(self.scores.mean()), N_DECIMALS)

    @property
    def pseudo_values(self) -> np.ndarray:
        """The jackknife's pseudo-values of the mean score."""
        return np.mean([result.pseudo_values for result in self.converged], axis=0)

    def values(self, metric: str) -> np.ndarray:
        """Return a metric's value with each seed that has it."""
        values = [result.metrics[metric] for result in self.results if metric in result.metrics]
        return np.array(values)

    def mean(self, metric: str) -> float:
        """Return a metric's mean over the seeds that have it."""
        return float(self.values(metric).mean())


def make_entries(sweep: Sweep, results: Results) -> list[Entry]:
    """Return an entry for each variant. They are ranked, unless their dev rows differ."""
    entries = []
    for variant, trials in itertools.groupby(sweep.trials, lambda trial: trial.variant):
        of_variant = [results[variant, seed] for seed in sweep.grid.seeds]
        entries.append(Entry(variant, list(trials), of_variant))
    if sweep.has_same_dev_rows:
        entries.sort(key=_rank)
    return entries


def _rank(entry: Entry) -> tuple[float, ...]:
    """Fewer diverged seeds come first, then the higher score, and then the lower dev loss."""
    if not entry.converged:
        return (math.inf,)
    return entry.n_failed, -entry.mean_score, entry.mean("loss")


def find_winner(sweep: Sweep, entries: Sequence[Entry]) -> Entry | None:
    """Return the first of the ranked entries, or None if they don't compare or all diverged."""
    if sweep.has_same_dev_rows and entries[0].converged:
        return entries[0]
    return None


def is_tied(best: Entry, other: Entry) -> bool:
    """Return whether chance, in the seeds and in the dev rows, could explain the difference."""
    if other.n_failed > best.n_failed:
        return False
    # Both were scored on the same dev rows, so the differences are paired.
    from_rows = _variance_of_mean(best.pseudo_values - other.pseudo_values)
    from_seeds = _variance_of_mean(best.scores) + _variance_of_mean(other.scores)
    standard_error = math.sqrt(from_rows + from_seeds)
    difference = round(best.scores.mean() - other.scores.mean(), N_DECIMALS)
    return bool(difference <= TIE_STANDARD_ERRORS * standard_error)


def _variance_of_mean(values: np.ndarray) -> float:
    """Estimate the variance of these values' mean. One value alone counts as exact."""
    if len(values) == 1:
        return 0.0
    return float(values.var(ddof=1)) / len(values)


def show_table(sweep: Sweep, entries: Sequence[Entry]) -> None:
    """Print a line for each variant, with its dev metrics."""
    header, rows = make_table(sweep, entries)
    terminal.show_table(header, rows, n_left=len(sweep.grid.axes))
    terminal.say(table_notes(sweep, entries))


def make_table(sweep: Sweep, entries: Sequence[Entry]) -> TextTable:
    """Return a row for each variant: its values, its dev metrics, and how many seeds failed."""
    grid = sweep.grid
    names = _metric_names(entries)
    costs_vary = len({repr(config.costs) for config in grid.variants}) > 1
    if costs_vary and "cost per row" in names:
        names.remove("cost per row")  # under different costs, it doesn't compare

    rows = []
    for entry in entries:
        cells = [_cell(entry, name) for name in names]
        failures = f"{entry.n_failed} failed" if entry.n_failed else ""
        rows.append([*grid.values[entry.variant], *cells, failures])
    titles = [name if name == MAJORITY else f"dev {name}" for name in names]
    return [*grid.axes, *titles, ""], rows


def _metric_names(entries: Sequence[Entry]) -> list[str]:
    return metric_names(itertools.chain.from_iterable(entry.results for entry in entries))


def _cell(entry: Entry, metric: str) -> str:
    """Return a metric's mean over the seeds, with its standard deviation if it has one."""
    values = entry.values(metric)
    if not len(values):
        return ""
    if len(values) == 1 or metric == MAJORITY:
        return f"{values.mean():.4f}"
    return f"{values.mean():.4f} ± {values.std(ddof=1):.4f}"


def table_notes(sweep: Sweep, entries: Sequence[Entry]) -> str:
    """Return the sentences that say how to read the table."""
    n_seeds = len(sweep.grid.seeds)
    if n_seeds > 1:
        notes = [f"Means and standard deviations over {n_seeds:,} seeds."]
    else:
        notes = ["One seed each."]
    if "recall" in _metric_names(entries):
        notes.append("Recall and precision are those of the minority class.")
    if any(encoded.fold_of_dev_row is None for encoded in sweep.datasets):
        notes.append(
            "The dev rows also selected each checkpoint, so their scores are slightly optimistic."
        )
    return " ".join(notes)
