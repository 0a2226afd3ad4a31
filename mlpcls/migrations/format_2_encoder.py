"""Encoders of formats 1 and 2, which did not record the version of the table reader."""

from collections.abc import Mapping
from typing import Any

LAST_UNRECORDED_READER_VERSION = 2


def migrate_encoder(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return a stored encoder's fields, with the reader's version added if it is absent."""
    return {"reader_version": LAST_UNRECORDED_READER_VERSION, **stored}
