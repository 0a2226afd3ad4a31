"""From a file or a built-in to arrays: records -> table -> columns -> dataset -> encoded rows."""
