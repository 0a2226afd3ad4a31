"""Metrics of a classifier, in NumPy.

They start from logits or log-probabilities, so no probability is rounded to 0 before its log.
"""

from mlpcls.metrics.history import History
from mlpcls.metrics.probabilities import (
    decide,
    log_mixture,
    log_softmax,
    losses_and_hits,
    mean_loss,
    row_costs,
)
from mlpcls.metrics.ranking import average_precision, ranking_scores, roc_auc
from mlpcls.metrics.scores import Score, rarer_class, safe_divide, score, score_confusion
from mlpcls.metrics.thresholds import Threshold, threshold_table
from mlpcls.metrics.uncertainty import (
    paired_p_value,
    precision_interval,
    proportion_interval,
    wilson_interval,
)

__all__ = [
    "History",
    "Score",
    "Threshold",
    "average_precision",
    "decide",
    "log_mixture",
    "log_softmax",
    "losses_and_hits",
    "mean_loss",
    "paired_p_value",
    "precision_interval",
    "proportion_interval",
    "ranking_scores",
    "rarer_class",
    "roc_auc",
    "row_costs",
    "safe_divide",
    "score",
    "score_confusion",
    "threshold_table",
    "wilson_interval",
]
