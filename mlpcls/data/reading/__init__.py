"""From a file's bytes to rows, from rows to named columns, and from text to values.

- Files: `readers` picks a reader for the `table_file`, and each reader gives a `table`.
- Text files and sheets: `separators`, `cell_blocks` and `sheets` give rows of cells, in which
  `cell_grid` finds the table, with `header`, `row_filter` and `cell_kinds`.
- Sources that name their columns: `parquet`, `json_records`, `arff` and `frames`.
- Data in pieces: `folders` and `array_files` make a `listing`. In a folder, `folder_classes` labels
  the `images` or `text_files`, and `folder_tables` joins the tables. `image_paths` adds pixels to
  a table that names image files, and `image_index` finds such a table among images.
- Data in memory: `arrays` and `torch_datasets`.
- Formats: `detection` finds a column's, by `column_kinds` and `ambiguity`, on the rows that
  `sampling` took. `adaptation` fits a model's to a new file.
- Values: `parsing` and `chunk_parser` apply a format, by `numbers`, `dates`, `durations` and
  `vectors`.
"""
