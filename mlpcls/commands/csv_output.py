"""Writes a command's rows as CSV, to a new file or to standard output."""

import logging
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl

from mlpcls import files
from mlpcls.data.reading.parsing import as_cells
from mlpcls.errors import InputError
from mlpcls.messages import printable
from mlpcls.prediction.inference import PredictedChunk
from mlpcls.prediction.output_columns import without_name_clashes

OTHER_TABLE_SUFFIXES = (".xlsx", ".xls", ".parquet", ".gz")

log = logging.getLogger(__name__)


def write_output(texts: Iterable[str], out: Path | None, for_excel: bool = True) -> None:
    """Write pieces of CSV text to the new file `out`, or without one to standard output."""
    if out is None:
        if sys.stdout.isatty():
            texts = map(printable, texts)
        sys.stdout.writelines(texts)
        return
    require_new_csv(out)
    files.write_csv(out, texts, for_excel)
    log.info(f"Wrote {out}")


def held_back(texts: Iterable[str]) -> Iterator[str]:
    """Yield the text only once all of it is made, so that a late error leaves no output."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as file:
        file.writelines(texts)
        file.seek(0)
        yield from file


def require_new_csv(out: Path) -> None:
    """Raise an InputError if `out` exists, or if its suffix promises another format than CSV."""
    files.require_new_file(out)
    if out.suffix.lower() in OTHER_TABLE_SUFFIXES:
        raise InputError(
            f"--out {out}: the output is CSV, which Excel opens. Name it {out.stem}.csv."
        )


def with_inputs(
    chunk: PredictedChunk, names: Sequence[str], outputs: list[pl.Series]
) -> list[pl.Series]:
    """Return the named columns of the table, each once, followed by the outputs."""
    inputs = [as_cells(chunk.cells[name]).alias(name) for name in dict.fromkeys(names)]
    return [*without_name_clashes(inputs, outputs), *outputs]
