"""A trained classifier: its file, its predictions on tables, its thresholds, and drift."""
