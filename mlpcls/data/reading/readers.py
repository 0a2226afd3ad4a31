"""Opens a file as a Table, with the reader that its contents call for."""

from collections.abc import Sequence
from pathlib import Path

from mlpcls.config.schema import ReadOptions
from mlpcls.data.reading import arff, cell_blocks, json_records, libsvm, parquet, sheets
from mlpcls.data.reading.cell_grid import find_table
from mlpcls.data.reading.separators import choose_separator
from mlpcls.data.reading.spelling import name_key
from mlpcls.data.reading.table import Table, is_position
from mlpcls.data.reading.table_file import (
    SHEET_SUFFIXES,
    ZIP_MAGIC,
    TableFile,
    detect_encoding,
    find_table_file,
)
from mlpcls.migrations.reader_rules import ReaderRules

PARQUET_MAGIC = b"PAR1"
XLS_MAGIC = b"\xd0\xcf\x11\xe0"  # which other old Office files have too
HEAD_CHARACTERS = 2**17  # enough to detect a text file's format
DECIMAL_HINTS = {",": "point", ";": "comma"}  # the decimal mark that a separator implies


def open_table(
    path: Path, options: ReadOptions, wanted_names: Sequence[str], rules: ReaderRules
) -> Table:
    """Open a Parquet, spreadsheet, JSON, ARFF or delimited text file.

    `wanted_names` are columns that the caller expects. They help to find the sheet and the header.
    """
    source = find_table_file(path, rules)
    wanted = {
        name_key(name)
        for name in wanted_names
        if rules.finds_header_by_numeric_names or not is_position(name)
    }
    magic = source.head(4)
    if magic == PARQUET_MAGIC:
        return parquet.open_table(source)
    if magic == ZIP_MAGIC or (magic == XLS_MAGIC and source.suffix in SHEET_SUFFIXES):
        blocks = sheets.sheet_blocks(source, options.sheet, wanted)
        return find_table(source, blocks, wanted, options.header, "point")
    return _open_text(source, options, wanted_names, wanted)


def _open_text(
    source: TableFile, options: ReadOptions, wanted_names: Sequence[str], wanted: set[str]
) -> Table:
    """Open a JSON, ARFF or delimited text file. `wanted` holds the keys of the wanted names."""
    encoding = options.encoding or detect_encoding(source)
    with source.open_text(encoding) as file:
        head = cell_blocks.without_control_characters(file.read(HEAD_CHARACTERS))
    if source.rules.reads_json_and_arff and options.separator is None:
        if json_records.FILE_START.match(head):
            return json_records.open_table(source, encoding, wanted_names)
        if arff.FILE_START.match(head):
            return arff.open_table(source, encoding)
        libsvm.refuse_if_libsvm(head, source.path)
    separator = choose_separator(head, options.separator, wanted)
    blocks = cell_blocks.text_blocks(source, encoding, separator)
    return find_table(source, blocks, wanted, options.header, DECIMAL_HINTS.get(separator))
