"""The sentences that name a sweep's winner, and say why it won.

Each function takes the ranked entries, whose first is the winner.
"""

from collections.abc import Sequence

from mlpcls.messages import brief, count
from mlpcls.sweep.leaderboard import Entry, is_tied
from mlpcls.sweep.plan import Sweep

MAX_NAMED_VARIANTS = 3
MIN_DECIMALS = 4  # as in the table
MAX_DECIMALS = 10

DIFFERENT_DEV_ROWS = (
    "These variants were scored on different dev rows, so none is named the winner."
)
ALL_DIVERGED = "Every trial diverged. Try a lower lr."


def announcement(sweep: Sweep, entries: Sequence[Entry]) -> str:
    """Name the winner, and the metric that it won on."""
    return f"Winner on dev {sweep.objective.name}: {sweep.grid.describe(entries[0].variant)}"


def reasons(sweep: Sweep, entries: Sequence[Entry]) -> list[str]:
    """Say which rule of the ranking put the winner first."""
    winner, *others = entries
    if not others:
        return []
    # Only variants with as few diverged seeds are compared by their scores.
    rivals = [other for other in others if other.n_failed == winner.n_failed]
    if not rivals:
        return ["Every other variant diverged with more of its seeds."]

    equals = [rival for rival in rivals if rival.mean_score == winner.mean_score]
    if equals:
        sentences = _tie_break(sweep, winner, equals)
    else:
        sentences = [_lead(sweep, winner, rivals[0])]

    better = [each for each in others if each.converged and each.mean_score > winner.mean_score]
    if better:
        sentences.append(
            f"{count(len(better), 'variant')} scored better, but diverged with more seeds: "
            f"{_names(sweep, better)}."
        )
    return sentences


def statistical_ties(sweep: Sweep, entries: Sequence[Entry]) -> str:
    """Name the variants that may trail the winner only by chance, or return "" if none may."""
    winner, *others = entries
    tied = [other for other in others if is_tied(winner, other)]
    if not tied:
        return ""
    return (
        f"It can't be told apart from {count(len(tied), 'other')} statistically: "
        f"{_names(sweep, tied)}."
    )


def _lead(sweep: Sweep, winner: Entry, runner_up: Entry) -> str:
    """Compare the winner's score with the next best."""
    metric = sweep.objective.name
    comparison = _against(winner.mean(metric), runner_up.mean(metric))
    return f"Its mean dev {metric} is {comparison} for the runner-up {_names(sweep, [runner_up])}."


def _tie_break(sweep: Sweep, winner: Entry, equals: Sequence[Entry]) -> list[str]:
    """Say that other variants have the winner's score, and what decided among them."""
    metric = sweep.objective.name
    tie = (
        f"It shares its mean dev {metric} of {winner.mean(metric):.{MIN_DECIMALS}f} with "
        f"{count(len(equals), 'other variant')}."
    )
    runner_up = equals[0]
    name = _names(sweep, [runner_up])
    if runner_up.mean("loss") == winner.mean("loss"):
        return [tie, f"{name} has the same dev loss too, so the tie goes to the one listed first."]
    comparison = _against(winner.mean("loss"), runner_up.mean("loss"))
    return [tie, f"The tie goes to its lower dev loss: {comparison} for {name}."]


def _against(first: float, second: float) -> str:
    """Return a text such as "0.9000, against 0.8500", with enough decimals to tell them apart."""
    n_decimals = MIN_DECIMALS
    while n_decimals < MAX_DECIMALS and round(first, n_decimals) == round(second, n_decimals):
        n_decimals += 1
    return f"{first:.{n_decimals}f}, against {second:.{n_decimals}f}"


def _names(sweep: Sweep, entries: Sequence[Entry]) -> str:
    """Return a text such as "(lr=1), (lr=5)"."""
    names = [f"({sweep.grid.describe(entry.variant)})" for entry in entries]
    return brief(names, MAX_NAMED_VARIANTS)
