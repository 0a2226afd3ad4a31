"""Names that have moved."""  # ALIAS: this whole file

from pathlib import Path
from types import SimpleNamespace

from mlpcls.config.schema import DataSpec
from mlpcls.data.open_tables import has_test_split
from mlpcls.data.reading.arrays import as_frame as as_frame  # ALIAS
from mlpcls.data.reading.listing import LABEL as LABEL  # ALIAS
from mlpcls.data.reading.torch_datasets import examples_of as examples_of  # ALIAS
from mlpcls.data.reading.torch_datasets import labelled_frame as labelled_frame  # ALIAS


def find_bundle(path: Path) -> SimpleNamespace:  # ALIAS
    return SimpleNamespace(test=has_test_split(DataSpec(path=str(path))))
