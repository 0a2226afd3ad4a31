"""What a sweep prints: the table of its variants, and its winner."""

from collections.abc import Sequence

from mlpcls.errors import brief, count
from mlpcls.report import terminal
from mlpcls.sweep import ranking
from mlpcls.sweep.ranking import Standing
from mlpcls.sweep.setup import Sweep

MOST_PRINTED = 30


def show_standings(sweep: Sweep, standings: Sequence[Standing]) -> None:
    grid = sweep.grid
    printed = standings[:MOST_PRINTED]
    figures = list(dict.fromkeys(name for each in printed for result in each.results for name in result.figures))
    if "cost per row" in figures and len({repr(variant.costs) for variant in grid.variants}) > 1:
        figures.remove("cost per row")  # under different costs, it doesn't compare
    rows = []
    for standing in printed:
        cells = [_cell(standing, figure) for figure in figures]
        failures = f"{standing.n_failed} failed" if standing.n_failed else ""
        rows.append([*grid.values[standing.variant], *cells, failures])
    titles = [figure if figure == "majority accuracy" else f"dev {figure}" for figure in figures]
    terminal.show_table([*grid.axes, *titles, ""], rows, n_left=len(grid.axes))

    n_seeds = len(grid.seeds)
    notes = [f"Means and standard deviations over {n_seeds:,} seeds." if n_seeds > 1 else "One seed each."]
    if len(standings) > len(printed):
        notes.append(f"trials.csv has {count(len(standings) - len(printed), 'more variant')}.")
    if "recall" in figures:
        notes.append("Recall and precision are those of the rare rows.")
    if any(encoded.fold_of_dev_row is None for encoded in sweep.encoded_datasets):
        notes.append("The dev rows also picked each checkpoint, so their scores run a little high.")
    terminal.say(" ".join(notes))


def show_winner(sweep: Sweep, standings: Sequence[Standing]) -> None:
    leader, *others = standings
    terminal.say(f"\nWinner on dev {sweep.criterion.name}: {sweep.grid.describe(leader.variant)}")
    n_dev_rows = len(sweep.encoded_datasets[0].rows["dev"])
    if tied := [other for other in others if ranking.indistinguishable(leader, other, n_dev_rows)]:
        rivals = brief((f"({sweep.grid.describe(each.variant)})" for each in tied), 3)
        terminal.say(f"It can't be told apart from {count(len(tied), 'other')} on these dev rows and seeds: {rivals}.")


def _cell(standing: Standing, figure: str) -> str:
    values = standing.values(figure)
    if not len(values):
        return ""
    if len(values) == 1 or figure == "majority accuracy":  # which no seed moves
        return f"{values.mean():.4f}"
    return f"{values.mean():.4f} ± {values.std(ddof=1):.4f}"
