"""How labels, intervals and costs are written in tables and sentences."""

import json
import re
from collections.abc import Mapping, Sequence

from mlpcls.messages import shorten

MAX_LABEL_LENGTH = 30
# Words, or a whole number without leading zeros. YAML reads these back as they are.
PLAIN_LABEL = re.compile(r"[^\W\d_]+( [^\W\d_]+)*|0|[1-9][0-9]*")


def quoted(label: str) -> str:
    """Return a class's or a column's name in quotes, shortened if it is long."""
    return repr(shorten(label, MAX_LABEL_LENGTH))


def interval(ends: Sequence[float]) -> str:
    """Return an interval as "0.912 to 0.978"."""
    low, high = ends
    return f"{low:.3f} to {high:.3f}"


def amount(cost: float) -> str:
    """Return a total cost with three digits, or with all of its whole part if that has more."""
    if cost >= 100:
        return f"{cost:,.0f}"
    return f"{round(cost, 9):.3g}"  # rounding turns a float's error, such as 1e-15, into 0


def costs_setting(costs: Mapping[str, float]) -> str:
    """Return the costs as `--set costs=` takes them, such as "{yes: 5}"."""
    pairs = []
    for label, cost in costs.items():
        if not PLAIN_LABEL.fullmatch(label):
            label = json.dumps(label, ensure_ascii=False)
        pairs.append(f"{label}: {cost:.4g}")
    return "{" + ", ".join(pairs) + "}"
