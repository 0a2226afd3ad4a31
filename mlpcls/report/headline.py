"""The sentences that open a table's report."""

from mlpcls.metrics import Score
from mlpcls.report import sentences
from mlpcls.report.formatting import quoted
from mlpcls.report.key_metrics import class_counts
from mlpcls.report.plots.figure_data import FigureData

MAX_NAMED_COLUMNS = 3


def headline(run: FigureData) -> list[str]:
    """Say how good the model is, where it errs, and which columns it relies on."""
    if run.has_diverged:
        return [
            "Training diverged. The scores below are from before that, "
            "and the model should not be used."
        ]
    split = run.scored.split
    lines = [
        sentences.later_rows(run.summary),
        _quality(run),
        _errors(run),
        sentences.total_weight(run.summary.scores[split], f"{split} rows"),
        _important_columns(run),
    ]
    return [line for line in lines if line]


def _quality(run: FigureData) -> str:
    """State what the model saves if it has costs, and otherwise its accuracy."""
    split = run.scored.split
    score = run.summary.scores[split]
    if score["costs"]:
        return sentences.saving(score, f"{split} rows")
    rows = f"{score['rows']:,} {split} rows"
    if run.summary.is_held_out(split):
        rows += " that it had not seen"
    else:
        rows += " (expect less on new rows)"
    return (
        f"The model predicts {quoted(run.encoder.target)} correctly for {score['accuracy']:.1%} "
        f"of {rows}, where always predicting {quoted(score['majority_class'])} "
        f"would be right for {score['majority_accuracy']:.1%}."
    )


def _errors(run: FigureData) -> str:
    """Count the errors for the rarer of two classes, or for the weakest of more."""
    score = run.summary.scores[run.scored.split]
    if run.rarer_class is None:
        name = _class_with_lowest_recall(score)
    else:
        name = run.classes[run.rarer_class]
    counts = class_counts(score, [name])
    subject = quoted(name)
    if run.rarer_class is None and counts.n_found < counts.n_rows:
        subject += ", its weakest class"
    return (
        f"It finds {counts.n_found:,} of the {counts.n_rows:,} that are {subject}, "
        f"and wrongly flags {counts.n_false_alarms:,}."
    )


def _class_with_lowest_recall(score: Score) -> str:
    per_class = score["per_class"]
    present = [name for name in per_class if per_class[name]["rows"] > 0]
    return min(present, key=lambda name: per_class[name]["recall"])


def _important_columns(run: FigureData) -> str:
    """Name the most important columns, or return "" if none is clearly important."""
    if not run.can_explain:
        return ""
    importances = run.explanation.importances
    clear = [quoted(column) for column, importance in importances.items() if importance.is_clear]
    if not clear:
        return ""
    return f"It relies most on {', '.join(clear[:MAX_NAMED_COLUMNS])}."
