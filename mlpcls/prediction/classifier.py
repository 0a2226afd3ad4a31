"""A trained model, whole: its preprocessing, networks, calibration and classes."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mlpcls import metrics
from mlpcls.data.encoding import Encoder
from mlpcls.data.reading import spelling
from mlpcls.errors import InputError
from mlpcls.messages import brief, suggest
from mlpcls.model.architecture import Architecture, Weights
from mlpcls.prediction.ensemble import Ensemble

if TYPE_CHECKING:
    from torch import nn

CHUNK_VALUES = 2**19  # logits held at a time


@dataclass(frozen=True)
class Classifier:
    ensembles: list[Ensemble]  # one for each recipe that has a share, the largest first
    encoder: Encoder
    classes: list[str]
    label_type: str = "U"  # NumPy's kind of the labels that the estimator was given
    temperature: float = 1.0  # divides the log of the ensembles' mixture
    costs: np.ndarray | None = None  # of missing a row of each class
    class_sizes: np.ndarray | None = None  # among the training rows, if the model file has them
    mean_prediction: np.ndarray | None = None  # of each class on the dev rows, to detect drift
    parameters: dict[str, Any] | None = None  # of the estimator that saved it
    threads: int | None = None  # the most cores to predict on, which is not stored

    @property
    def architecture(self) -> Architecture:
        """That of the ensemble with the largest share."""
        return self.ensembles[0].architecture

    @property
    def module(self) -> "nn.Module":
        """All members as one PyTorch module."""
        from mlpcls.model.modules import StackedMembers

        members = []
        for ensemble in self.ensembles:
            members += ensemble.modules()
        return StackedMembers(members)

    @property
    def needs_users_code(self) -> bool:
        """Whether it is a user's module, which runs only where the user names its code again."""
        return bool(self.architecture.name)

    @property
    def cost_per_row(self) -> int:
        return sum(
            len(ensemble.members) * ensemble.architecture.cost_per_row
            for ensemble in self.ensembles
        )

    @property
    def member_shares(self) -> np.ndarray:
        """Each member's weight in the mean of the probabilities."""
        shares = []
        for ensemble in self.ensembles:
            n_members = len(ensemble.members)
            shares += [ensemble.share / n_members] * n_members
        return np.array(shares)

    def decide(self, log_probabilities: np.ndarray) -> np.ndarray:
        """Each row's predicted class: that with the largest cost × probability."""
        return metrics.decide(log_probabilities, self.costs)

    def log_probabilities(self, inputs: np.ndarray) -> np.ndarray:
        """The log of the members' mean probabilities for encoded rows, `[rows, classes]`."""
        shares = self.member_shares
        mixture = np.empty((len(inputs), len(self.classes)))
        chunk_size = max(1, CHUNK_VALUES // (len(shares) * len(self.classes)))
        for start in range(0, len(inputs), chunk_size):
            rows = slice(start, start + chunk_size)
            by_ensemble = []
            for ensemble in self.ensembles:
                logits = ensemble.logits(inputs[rows], self.threads).astype(float)
                by_ensemble.append(metrics.log_softmax(logits / ensemble.temperature))
            mixture[rows] = metrics.log_mixture(np.concatenate(by_ensemble), shares)
        if self.temperature == 1:
            return mixture
        return metrics.log_softmax(mixture / self.temperature)

    def out_of_fold(self, inputs: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """Log-probabilities, each row's from the members that didn't train on its fold."""
        result = np.empty((len(inputs), len(self.classes)))
        for fold in np.unique(folds):
            rows = folds == fold
            result[rows] = self.member(fold).log_probabilities(inputs[rows])
        return result

    def member(self, fold: int) -> "Classifier":
        """The classifier that has only this fold's member of each ensemble."""
        ensembles = [
            dataclasses.replace(ensemble, members=[ensemble.members[fold]])
            for ensemble in self.ensembles
        ]
        return dataclasses.replace(self, ensembles=ensembles)

    def with_weights(self, weights: Weights) -> "Classifier":
        """One network of the first ensemble's architecture, such as a snapshot from training."""
        ensemble = dataclasses.replace(self.ensembles[0], members=[weights], share=1.0)
        return dataclasses.replace(self, ensembles=[ensemble])

    def with_costs(self, setting: str | Mapping[str, float] | None) -> "Classifier":
        costs = None
        if setting is not None:
            costs = per_class(setting, self.classes, self.class_sizes, "costs")
        return dataclasses.replace(self, costs=costs)


def per_class(
    setting: str | Mapping[str, float] | None,
    classes: Sequence[str],
    class_sizes: np.ndarray | None,
    key: str,
) -> np.ndarray:
    """A number for each class, from the value of `costs` or `class_weight`, which `key` names.

    A class that a mapping leaves out gets 1, as does the largest class under `balanced`.
    """
    if isinstance(setting, str):
        if class_sizes is None:
            raise InputError(
                f"{key}: this model doesn't know its classes' sizes. Give a number for each class."
            )
        return class_sizes.max() / np.where(class_sizes, class_sizes, 1)
    values = np.ones(len(classes))
    index_of = spelling.Matcher({name: index for index, name in enumerate(classes)})
    for label, value in (setting or {}).items():
        index = index_of(label)
        if index is None:
            raise InputError(
                f"{key}: no class {label!r}.{suggest(label, classes)} "
                f"The classes are {brief(classes)}."
            )
        values[index] = value
    return values
