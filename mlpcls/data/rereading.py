"""The table behind a trained model, read again by that model's formats."""

import dataclasses
from collections.abc import Sequence

from mlpcls.config.schema import DataSpec
from mlpcls.data import identifiers
from mlpcls.data.dataset import Data
from mlpcls.data.encoding import Encoder
from mlpcls.data.load import open_training_file, read_labelled, with_test_rows


def reread(spec: DataSpec, encoder: Encoder, classes: list[str], also: Sequence[str], format_1: bool) -> Data:
    """A run's rows, for the caller to split. Identifiers and the columns in `also` are kept as written."""
    table = open_training_file(spec, format_1)
    shown = [name for name, why in encoder.dropped.items() if why == identifiers.IDENTIFIER]
    shown += [table.find(name, "--by") for name in also]
    data = read_labelled(table, spec, encoder.formats, encoder.target, classes, shown, as_trained=True)
    return with_test_rows(dataclasses.replace(data, layout=encoder.layout), spec, format_1)
