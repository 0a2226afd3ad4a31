"""The three sentences that a table's report opens with: its accuracy, its errors, and its most important columns."""

import numpy as np

from mlpcls.errors import count, shorten
from mlpcls.report.plots.figure_data import FigureData

# Findings that put the score itself in doubt.
DOUBTS = {
    "leak": "the score may be too good to be true",
    "guessing": "the model does no better than guessing",
}


def sentences(run: FigureData) -> list[str]:
    if run.has_diverged:
        return [
            f"Training a model to predict {_quoted(run.encoder.target)} diverged: its loss grew out of bounds.",
            "The scores below are from before that, and the model should not be used.",
            "The finding below says what to try.",
        ]
    return [_accuracy(run), _errors(run), _important_columns(run)]


def _accuracy(run: FigureData) -> str:
    split = run.scored.split
    score = run.summary.scores[split]
    rows = count(score["rows"], "row")
    if split == "train":
        rows = f"the {rows} that it learnt from (expect less on new ones)"
    elif run.summary.is_held_out(split):
        rows += " that it had not seen"
    else:
        rows = f"the {rows} that it was chosen on (expect a little less on new ones)"
    majority = _quoted(score["majority_class"])
    return (
        f"The model predicts {_quoted(run.encoder.target)} correctly for {_percent(score['accuracy'])} of {rows}, "
        f"where always predicting {majority} would be right for {_percent(score['majority_accuracy'])}."
    )


def _errors(run: FigureData) -> str:
    confusion = np.array(run.summary.scores[run.scored.split]["confusion"])
    n_rows = confusion.sum(axis=1)
    n_found = confusion.diagonal()
    if (label := run.rarer_class) is not None:
        name = _quoted(run.classes[label])
        n_alarms = int(confusion[1 - label, label])
        alarms = count(n_alarms, "other") if n_alarms else "none of the others"
        if not n_rows[label]:
            return f"None of those rows is {name}, so they can't show how well it finds such rows."
        share = _percent(n_found[label] / n_rows[label])
        subject = "With your costs, it" if run.summary.train.get("costs") else "It"
        found = f"{subject} finds {n_found[label]:,} of the {n_rows[label]:,} that are {name} ({share})"
        return f"{found}, and wrongly flags {alarms}."
    if (n_found == n_rows).all():
        return f"It makes no mistake in any of their {np.count_nonzero(n_rows):,} classes."
    label = int(np.where(n_rows > 0, n_found / np.maximum(n_rows, 1), np.inf).argmin())
    predicted = int(np.where(np.arange(len(n_rows)) == label, -1, confusion[label]).argmax())
    return (
        f"It is weakest on {_quoted(run.classes[label])}, where it finds {n_found[label]:,} of {n_rows[label]:,} "
        f"and most often predicts {_quoted(run.classes[predicted])} instead."
    )


def _important_columns(run: FigureData) -> str:
    importances = run.explanation.importances if run.can_explain else {}
    clear = [_quoted(name) for name, each in importances.items() if each.is_clear][:3]
    if not importances:
        sentence = "It has too many columns to rank them"
    elif not clear:
        sentence = "No one column clearly drives its predictions"
    elif len(clear) == 1:
        sentence = f"It relies most on {clear[0]}"
    else:
        sentence = f"It relies most on {', '.join(clear[:-1])} and {clear[-1]}"
    for finding in run.summary.findings:
        if doubt := DOUBTS.get(finding["code"]):
            return f"{sentence}; beware that {doubt}, and read the finding below before you use it."
    return f"{sentence}."


def _quoted(name: str) -> str:
    return f"“{shorten(name)}”"


def _percent(share: float) -> str:
    """Near the ends it takes a decimal more, and only all rows are 100%."""
    if share in (0, 1) or 0.05 <= share <= 0.95:
        return f"{share:.0%}"
    return f"{min(max(share, 0.001), 0.999):.1%}"
