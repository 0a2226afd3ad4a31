"""Import this first: it must clear the environment before any BLAS is loaded."""

import math
import os
import sys
from pathlib import Path
from statistics import fmean

for name in [name for name in os.environ if name.startswith("OPENBLAS_")]:
    del os.environ[name]  # these can pin everybody to slow kernels

MLPCLS = [sys.executable, "-m", "mlpcls"]


def geometric_mean(values: list[float]) -> float:
    return math.exp(fmean(map(math.log, values)))


def tables_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.csv") if path.stem != "peers")
