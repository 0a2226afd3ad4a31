"""Variants in order of their mean dev score, and whether that order can be trusted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlpcls.training.sweep.trials import Result


@dataclass(frozen=True)
class Standing:
    variant: int
    results: list[Result]  # of the seeds that didn't diverge
    n_failed: int

    def values(self, figure: str) -> np.ndarray:
        return np.array([getattr(result, figure) for result in self.results])

    def spread(self, figure: str) -> float:
        return float(self.values(figure).std(ddof=1)) if len(self.results) > 1 else 0.0


def stand(results: Sequence[Sequence[Result | None]]) -> list[Standing]:
    """From each variant's results, seed by seed."""
    return [
        Standing(variant, list(filter(None, own)), sum(each is None for each in own))
        for variant, own in enumerate(results)
    ]


def rank(standings: Sequence[Standing]) -> list[Standing]:
    """A variant that ever diverged comes after all that didn't. Ties go to the lower dev loss."""

    def badness(standing: Standing) -> tuple[float, ...]:
        if not standing.results:
            return (math.inf,)
        return standing.n_failed, -round(standing.values("score").mean(), 10), standing.values("loss").mean()

    return sorted(standings, key=badness)


def indistinguishable(leader: Standing, other: Standing, n_dev_rows: int) -> bool:
    """Within two standard errors, counting both the luck of the seeds and that of the dev rows."""
    if other.n_failed > leader.n_failed:
        return False
    by_row = leader.values("row_scores").mean(axis=0) - other.values("row_scores").mean(axis=0)
    variance = by_row.var() / n_dev_rows + sum(
        each.spread("score") ** 2 / len(each.results) for each in (leader, other)
    )
    return bool(leader.values("score").mean() - other.values("score").mean() <= 2 * math.sqrt(variance) + 1e-10)
