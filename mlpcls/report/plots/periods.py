"""The figure of a run whose split follows time: its score in each period."""

from mlpcls.report.plots.colours import DEV_COLOUR, INK, TRAIN_COLOUR
from mlpcls.report.plots.figure_data import FigureData
from mlpcls.report.plots.layout import labels_height, text_width
from mlpcls.report.plots.names import DisplayNames
from mlpcls.report.plots.style import StyledFigure

BAR_HEIGHT = 0.68
SPLIT_COLOURS = {"dev": TRAIN_COLOUR, "test": DEV_COLOUR}  # the test rows matter most here


def periods(run: FigureData, names: DisplayNames) -> StyledFigure:
    """Draw a bar for each period's accuracy, or with costs its cost per row."""
    scores = run.summary.periods
    has_costs = bool(run.summary.train["costs"])
    metric, metric_name = ("cost", "cost per row") if has_costs else ("accuracy", "accuracy")

    labels = [score["period"] for score in scores]
    height = 1.4 + 1.2 * labels_height(labels)
    figure = StyledFigure(4.2 + text_width(labels), height, _caption(run))
    axes = figure.add_subplot()
    axes.set(title="The score by period", xlabel=metric_name)
    for split, colour in SPLIT_COLOURS.items():
        positions = [index for index, score in enumerate(scores) if score["split"] == split]
        values = [scores[position][metric] for position in positions]
        if positions:
            axes.barh(positions, values, height=BAR_HEIGHT, color=colour, label=f"{split} rows")

    if not has_costs:
        majority = [score["majority_accuracy"] for score in scores]
        (rings,) = axes.plot(majority, range(len(scores)), "o", label="majority class")
        rings.set(color=INK, markerfacecolor="white", clip_on=False)
        axes.set_xlim(0, 1)

    axes.set_yticks(range(len(scores)), labels)
    axes.set_ylim(len(scores) - 0.4, -0.6)
    axes.tick_params("y", length=0)
    # The values stand beside the plot, where no ring can cover them.
    value_axis = axes.secondary_yaxis("right")
    value_axis.set_ticks(range(len(scores)), [f"{score[metric]:.3f}" for score in scores])
    value_axis.tick_params(length=0, pad=8)
    value_axis.spines["right"].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, fontsize=9)
    return figure


def _caption(run: FigureData) -> str:
    caption = "The oldest period is at the top."
    if not run.summary.train["costs"]:
        caption += " A ring is the accuracy of always predicting the majority class."
    if run.summary.dev_is_held_out:
        caption += " A dev period may be scored by networks that also learnt from later ones."
    if run.summary.test_period:
        caption += " The test periods say most about the future."
    return caption
