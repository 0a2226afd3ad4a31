"""`mlpcls predict`."""

import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from mlpcls import files
from mlpcls.errors import InputError, printable
from mlpcls.model.classifier import Classifier
from mlpcls.model.own import import_builder
from mlpcls.model.predicting import predict_lines
from mlpcls.runs import folders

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
    found = folders.find(run)
    model_path = folders.model_path(found)
    reading = folders.reading_for(found, table, sets)
    if out is not None:
        files.require_new_file(out)
        if out.suffix.lower() in (".xlsx", ".xls", ".parquet", ".gz"):
            raise InputError(f"--out {out}: predictions are written as CSV, which Excel opens. Name it {out.stem}.csv.")
    lines = predict_lines(Classifier.load(model_path, import_builder(module)), table, reading, keep)
    if out is None:
        sys.stdout.writelines(map(printable, lines) if sys.stdout.isatty() else lines)
    else:
        files.write_csv(out, lines)
        log.info(f"Wrote {out}")
