"""Variants in order of their mean merit, and whether that order can be trusted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlpcls.sweep.trials import Result


@dataclass(frozen=True)
class Standing:
    variant: int
    results: list[Result]  # of the seeds that didn't diverge
    n_failed: int

    @property
    def merits(self) -> np.ndarray:
        return np.array([result.merit for result in self.results])

    @property
    def row_merits(self) -> np.ndarray:
        return np.mean([result.row_merits for result in self.results], axis=0)

    def values(self, figure: str) -> np.ndarray:
        """Seed by seed. Empty if this variant has no such figure."""
        return np.array([result.figures[figure] for result in self.results if figure in result.figures])


def stand(variant: int, results: Sequence[Result]) -> Standing:
    sound = [result for result in results if not result.diverged]
    return Standing(variant, sound, n_failed=len(results) - len(sound))


def rank(standings: Sequence[Standing]) -> list[Standing]:
    """A variant that ever diverged comes after all that didn't. Ties go to the lower dev loss."""

    def badness(standing: Standing) -> tuple[float, ...]:
        if not standing.results:
            return (math.inf,)
        return standing.n_failed, -round(standing.merits.mean(), 10), standing.values("loss").mean()

    return sorted(standings, key=badness)


def indistinguishable(leader: Standing, other: Standing, n_dev_rows: int) -> bool:
    """Within two standard errors, counting both the luck of the seeds and that of the dev rows."""
    if other.n_failed > leader.n_failed:
        return False
    of_rows = (leader.row_merits - other.row_merits).var() / n_dev_rows
    of_seeds = sum(_deviation(each.merits) ** 2 / len(each.results) for each in (leader, other))
    lead = leader.merits.mean() - other.merits.mean()
    return bool(lead <= 2 * math.sqrt(of_rows + of_seeds) + 1e-10)


def _deviation(values: np.ndarray) -> float:
    """The standard deviation over seeds, of which there may be only one."""
    return float(values.std(ddof=1)) if len(values) > 1 else 0.0
