"""What findings are judged on. All of it comes from train and dev rows."""

import math
from dataclasses import dataclass

import numpy as np

from mlpcls import metrics
from mlpcls.analysis import inspection
from mlpcls.analysis.baselines import Baselines
from mlpcls.config.schema import Settled
from mlpcls.training.fit import Fit
from mlpcls.training.problem import Problem


@dataclass(frozen=True)
class Evidence:
    config: Settled
    history: np.ndarray  # [epochs, 4]: train loss and accuracy, dev loss and accuracy
    dev: metrics.Score
    linear_dev: metrics.Score
    labels: np.ndarray  # of some dev rows, and for the same rows the predictions of the three models
    network: np.ndarray
    linear: np.ndarray
    neighbours: np.ndarray
    gradient_sizes: np.ndarray  # [snapshots, layers]
    copied_units: np.ndarray  # per hidden layer: the share of units that copy another from start to end
    silent_units: list[float]  # and the share that no training row makes positive at the end

    def accuracy(self, predictions: np.ndarray) -> float:
        return float((predictions == self.labels).mean())

    def clearly_beats_network(self, rival: np.ndarray) -> bool:
        """By four points and by McNemar's test, on the same rows."""
        rival_is_right = rival == self.labels
        network_is_right = self.network == self.labels
        lead = int(rival_is_right.sum() - network_is_right.sum())
        standard_error = math.sqrt((rival_is_right != network_is_right).sum())
        return lead >= max(0.04 * len(self.labels), 2.5 * standard_error, 1)

    @property
    def has_room(self) -> bool:
        return self.clearly_beats_network(self.neighbours) or self.clearly_beats_network(self.linear)


def gather_evidence(fitted: Fit, problem: Problem, baselines: Baselines, gradient_sizes: np.ndarray) -> Evidence:
    shape = fitted.recipe.shape
    dev_labels = problem.labels[problem.rows["dev"]]
    linear = baselines.linear_log_probabilities(problem, "dev")
    compared = np.searchsorted(problem.rows["dev"], baselines.neighbour_rows)
    first, last = fitted.lead.snapshots[0], fitted.lead.snapshots[-1]
    return Evidence(
        config=fitted.recipe.config,
        history=fitted.lead.history,
        dev=metrics.score(fitted.held_out, dev_labels, problem.classes),
        linear_dev=metrics.score(linear, dev_labels, problem.classes),
        labels=dev_labels[compared],
        network=fitted.held_out[compared].argmax(axis=1),
        linear=linear[compared].argmax(axis=1),
        neighbours=baselines.neighbour_predictions,
        gradient_sizes=gradient_sizes,
        copied_units=np.minimum(inspection.copied_units(shape, first), inspection.copied_units(shape, last)),
        silent_units=inspection.silent_units(shape, last, problem.inputs[inspection.probe_rows(problem)])
        if shape.hidden
        else [],
    )
