"""A note on drift, and the warnings that show such notes."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from mlpcls.messages import brief, shorten

MAX_NOTES = 20  # further columns are only named
MAX_NAMED_COLUMNS = 100

log = logging.getLogger(__name__)


class DriftNote(NamedTuple):
    """What has changed in a column. Its fields are those of `drift` in `evaluate --json`."""

    column: str | None  # None for the mean prediction
    kind: str
    training: float | None  # the value in training, if the model has it
    new: float
    note: str


def log_column_notes(notes: Sequence[DriftNote]) -> None:
    """Log one warning that has a line for each of these notes, if there are any."""
    if not notes:
        return
    lines = ["These rows are unlike training's, so predictions may be wrong:"]
    for note in notes[:MAX_NOTES]:
        lines.append(f"  {shorten(str(note.column))}: {note.note}")
    further_columns = [str(note.column) for note in notes[MAX_NOTES:]]
    if further_columns:
        lines.append(f"  Also {brief(further_columns, MAX_NAMED_COLUMNS)}.")
    log.warning("\n".join(lines))
