"""Finds rows that are not independent, so that the split can keep them from inflating the score.

`entities`, `copies` and `periods` propose groups of rows. `neighbours` has the one test that judges
them all, and `search` puts the two together.
"""

from mlpcls.data.dependence.search import Dependence, find_dependence

__all__ = ["Dependence", "find_dependence"]
