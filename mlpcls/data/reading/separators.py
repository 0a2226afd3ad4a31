"""Finds the character that separates the cells of a text file."""

import re

from mlpcls.data.reading.cell_blocks import EXCEL_SEPARATOR_LINE
from mlpcls.data.reading.header import MAX_HEADER_ROW, end_of_long_preamble
from mlpcls.data.reading.spelling import name_key

SEPARATORS = (",", ";", "\t", "|", " ")
SEPARATOR_NAMES = {"tab": "\t", "space": " "}
NO_SEPARATOR = "\x1f"  # for a table of one column, whose cells may hold commas and spaces
ANY_SEPARATOR_BUT_SPACE = re.compile(r"[,;\t|]")
QUOTED_VECTOR = re.compile(r'"\w*\(?\[[^"]*("|\Z)')
MAX_PREAMBLE_LINES = 300  # of notes, past which a header can still be found by its names
N_EXAMINED_LINES = 80
MAX_SNIFFED_CHARACTERS = 2000  # of each line, since CleverCSV is slow


def choose_separator(head: str, given: str | None, wanted: set[str]) -> str:
    """Return the separator that the user gave, that the file declares, or that its lines show.

    `head` is the start of the file, and `wanted` holds the `name_key`s of expected columns.
    """
    if given is not None:
        return SEPARATOR_NAMES.get(given, given)
    declaration = EXCEL_SEPARATOR_LINE.match(head)
    if declaration:
        return declaration[1]
    lines = _first_lines_of_table(head, wanted)
    if not lines or _is_one_column(lines, wanted):
        return NO_SEPARATOR
    candidates = _equally_frequent_separators(lines)
    if len(candidates) == 1 and candidates != [" "]:
        return candidates[0]
    return _sniff_separator(lines)


def _first_lines_of_table(head: str, wanted: set[str]) -> list[str]:
    """Return the first lines of the file, without blank lines, comments and a long preamble."""
    head = QUOTED_VECTOR.sub('""', head)  # it is long, and may span lines
    lines = [line for line in head.split("\n") if line.strip()]
    uncommented = [line for line in lines if not line.startswith("# ")]
    if uncommented:
        lines = uncommented
    rough_rows = [
        ANY_SEPARATOR_BUT_SPACE.split(line.replace('"', "")) for line in lines[:MAX_PREAMBLE_LINES]
    ]
    start = end_of_long_preamble(rough_rows, wanted)
    return lines[start : start + N_EXAMINED_LINES]


def _is_one_column(lines: list[str], wanted: set[str]) -> bool:
    """Return whether the first line is a single wanted name, and so the whole header."""

    def is_wanted(cell: str) -> bool:
        return name_key(cell.strip('" ')) in wanted

    if not is_wanted(lines[0]):
        return False
    # If a later line has such a name too, that is the header, and the first line is a title.
    for line in lines[1:MAX_HEADER_ROW]:
        cells = ANY_SEPARATOR_BUT_SPACE.split(line) + line.split()
        if line != lines[0] and any(map(is_wanted, cells)):
            return False
    return True


def _equally_frequent_separators(lines: list[str]) -> list[str]:
    """Return the separators that every line has equally often, outside quotes."""
    if len(lines) > 2:
        lines = lines[:-1]  # the last may be cut short
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in lines]
    separators = []
    for separator in SEPARATORS:
        counts = {line.count(separator) for line in unquoted}
        if len(counts) == 1 and counts != {0}:
            separators.append(separator)
    return separators


def _sniff_separator(lines: list[str]) -> str:
    """Return the separator that CleverCSV detects, or else a comma."""
    import clevercsv  # slow to import, and most files don't need it

    # Spaces that pad another separator would pass for one.
    unpadded = [re.sub(r" *([,;|\t]) *", r"\1", line[:MAX_SNIFFED_CHARACTERS]) for line in lines]
    dialect = clevercsv.Detector().detect("\n".join(unpadded), delimiters=list(SEPARATORS))
    if dialect and dialect.delimiter:
        return dialect.delimiter
    return ","
