"""The portfolio: networks that err in different ways, in the order in which they are worth their time."""

from typing import Any, NamedTuple


class Variation(NamedTuple):
    name: str
    reason: str
    changes: dict[str, Any]  # config keys, over the run's own
    length: float = 1.0  # times the run's epochs


PORTFOLIO = (
    Variation("base", "The best single network.", {}),
    Variation("steps", "Follows sharp steps, such as prices and thresholds, as a tree does.", {"steps": 7}),
    Variation("waves", "Fits finer detail along each number.", {"frequencies": (0.05, 3.0)}),
)


def variation(index: int) -> Variation:
    """Past its end the list starts again, with other seeds."""
    turn, place = divmod(index, len(PORTFOLIO))
    chosen = PORTFOLIO[place]
    return chosen._replace(name=f"{chosen.name} {turn + 1}") if turn else chosen
