"""What a run of format 3 knows of the rows that trained it."""

from mlpcls.prediction.overlap import RowKeys
from mlpcls.storage import Arrays


def stored_keys(arrays: Arrays) -> RowKeys | None:
    """Return the keys in an older `splits.safetensors`, if it has any.

    It has only the distinct hashes of the rows' values, and none where rows were often equal.
    """
    hashes = arrays.get("trained")
    if hashes is None or len(hashes) == 0:
        return None
    return RowKeys(values=hashes)
