"""How each earlier version of the table reader differs from today's.

A stored run's splits refer to the rows that its reader found, and a model's weights to the values
that its reader gave. So both keep their reader's version, and are read by its rules for ever.

To change how a table is read: add a flag here, turn it off for the versions so far, and raise
`READER_VERSION`.
"""

from dataclasses import dataclass, replace

READER_VERSION = 4


@dataclass(frozen=True)
class ReaderRules:
    """What a version of the reader does. Today's does all of it."""

    # Since version 2: files
    reads_json_and_arff: bool = True
    refuses_uncertain_encoding: bool = True
    ignores_hidden_sheets: bool = True
    fills_merged_cells: bool = True
    # Since version 2: the header and the rows
    finds_header_by_numeric_names: bool = True
    skips_comments_above_header: bool = True
    joins_two_header_rows: bool = True
    skips_repeated_titles: bool = True  # and not only exact copies of the header
    skips_notes_between_rows: bool = True  # and not only those under the last row
    refuses_ragged_row_with_category: bool = True
    # Since version 2: cells
    has_current_cell_parser: bool = True  # without it, `format_1_cells` reads numbers and dates
    tracks_unknown_units: bool = True
    accepts_anything_in_empty_column: bool = True  # in one that was empty in training
    # Since version 2: splits
    has_current_splits: bool = True
    groups_repeated_rows: bool = True
    checks_splits: bool = True

    # Since version 3
    tells_tables_from_licences: bool = True  # in a zip file, licences.csv is a table
    reads_stray_quotes_as_text: bool = True
    reads_arff_as_weka_does: bool = True  # and not as CSV
    skips_lines_of_dashes: bool = True
    keeps_recurring_totals: bool = True
    refuses_unknown_time_zones: bool = True
    reads_dates_in_digits: bool = True
    reads_iso_periods: bool = True  # P1M is a month, and not a minute

    # Since version 4
    has_current_folder_listing: bool = True  # without it, `older_folders` lists a folder
    keeps_depth_of_images: bool = True  # without it, `older_images` reads their pixels
    reads_images_named_in_tables: bool = True
    reads_arff_weights: bool = True
    finds_numeric_codes: bool = True
    keeps_timeline: bool = True  # without it, `dataset.order` gives neither folds nor a feature


CURRENT_RULES = ReaderRules()
_VERSION_3 = replace(
    CURRENT_RULES,
    has_current_folder_listing=False,
    keeps_depth_of_images=False,
    reads_images_named_in_tables=False,
    reads_arff_weights=False,
    finds_numeric_codes=False,
    keeps_timeline=False,
)
_VERSION_2 = replace(
    _VERSION_3,
    tells_tables_from_licences=False,
    reads_stray_quotes_as_text=False,
    reads_arff_as_weka_does=False,
    skips_lines_of_dashes=False,
    keeps_recurring_totals=False,
    refuses_unknown_time_zones=False,
    reads_dates_in_digits=False,
    reads_iso_periods=False,
)
_VERSION_1 = replace(
    _VERSION_2,
    reads_json_and_arff=False,
    refuses_uncertain_encoding=False,
    ignores_hidden_sheets=False,
    fills_merged_cells=False,
    finds_header_by_numeric_names=False,
    skips_comments_above_header=False,
    joins_two_header_rows=False,
    skips_repeated_titles=False,
    skips_notes_between_rows=False,
    refuses_ragged_row_with_category=False,
    has_current_cell_parser=False,
    tracks_unknown_units=False,
    accepts_anything_in_empty_column=False,
    has_current_splits=False,
    groups_repeated_rows=False,
    checks_splits=False,
)
_EARLIER_RULES = {1: _VERSION_1, 2: _VERSION_2, 3: _VERSION_3}


def rules_of(version: int) -> ReaderRules:
    """Return the rules of this version of the reader."""
    return _EARLIER_RULES.get(version, CURRENT_RULES)


def reader_version_of_run(stored_version: int, is_format_1: bool) -> int:
    """Return the version that read a run's table. Runs of format 1 did not store it."""
    if is_format_1:
        return 1
    return stored_version
