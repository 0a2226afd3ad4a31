"""`mlpcls predict`."""

import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from mlpcls import files, limits
from mlpcls.commands.opening import open_classifier, reading_sets
from mlpcls.errors import InputError, printable
from mlpcls.model.predicting import Output, predict_lines
from mlpcls.runs import folders

MOST_REASONS = 100  # or as many as the model has columns

log = logging.getLogger(__name__)


def predict(
    run: Path | None,
    table: Path,
    *,
    out: Path | None,
    keep: Sequence[str],
    n_reasons: int,
    submission: bool,
    sets: Sequence[str],
    module: str | None,
) -> None:
    if submission and n_reasons:
        raise InputError("--submission writes only an identifier and the prediction, so it takes no --reasons.")
    found = folders.find(run)
    classifier = open_classifier(found, module, sets)
    limits.require_at_most(n_reasons, max(MOST_REASONS, len(classifier.encoder.formats)), "--reasons")
    reading = folders.reading_for(found, table, reading_sets(sets))
    if out is not None:
        files.require_new_file(out)
        if out.suffix.lower() in (".xlsx", ".xls", ".parquet", ".gz"):
            raise InputError(f"--out {out}: predictions are written as CSV, which Excel opens. Name it {out.stem}.csv.")

    lines = predict_lines(classifier, table, reading, Output(keep, n_reasons, is_submission=submission))
    if out is None:
        sys.stdout.writelines(map(printable, lines) if sys.stdout.isatty() else lines)
        return
    if submission:  # a byte-order mark, which Excel needs, would become part of the first column's name
        with files.whole_file(out) as file:
            file.writelines(map(str.encode, lines))
    else:
        files.write_csv(out, lines)
    log.info(f"Wrote {out}")
