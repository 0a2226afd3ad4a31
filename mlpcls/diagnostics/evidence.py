"""What findings are judged on. All of it comes from train and dev rows."""

import math
from dataclasses import dataclass

import numpy as np

from mlpcls import metrics
from mlpcls.config.schema import ResolvedConfig
from mlpcls.diagnostics import layer_statistics
from mlpcls.diagnostics.baselines import Baselines
from mlpcls.diagnostics.layer_statistics import Layer
from mlpcls.metrics import History
from mlpcls.training.encoded_dataset import EncodedDataset
from mlpcls.training.fit import FitResult


@dataclass(frozen=True)
class Contest:
    """The network against a simpler model, on the same dev rows. A mistake weighs what the user said that it does."""

    rival: str
    network_mistakes: np.ndarray  # per row: its weight if it is wrong, or else 0
    rival_mistakes: np.ndarray
    total_weight: float

    @property
    def is_lost(self) -> bool:
        return _clearly_fewer(self.rival_mistakes, self.network_mistakes, self.total_weight)

    @property
    def is_won(self) -> bool:
        return _clearly_fewer(self.network_mistakes, self.rival_mistakes, self.total_weight)

    @property
    def share_avoided(self) -> float:
        """How much less the rival's mistakes come to."""
        return float(1 - self.rival_mistakes.sum() / self.network_mistakes.sum())


@dataclass(frozen=True)
class Dev:
    """How the network does on the dev rows."""

    labels: np.ndarray
    predictions: np.ndarray  # as the user gets them
    cost: float | None  # per row, where `costs` is set
    majority_accuracy: float
    ranks_by_chance: bool  # whether its probabilities order the rows no better than luck would
    majority: Contest
    linear: Contest
    neighbours: Contest
    agreement: float  # the share of rows on which it says what the linear model says

    @property
    def accuracy(self) -> float:
        return float((self.predictions == self.labels).mean())

    @property
    def lost(self) -> Contest | None:
        """The contest that the network clearly lost, or lost by most."""
        lost = [contest for contest in (self.neighbours, self.linear) if contest.is_lost]
        return max(lost, key=lambda contest: contest.share_avoided, default=None)


@dataclass(frozen=True)
class Evidence:
    config: ResolvedConfig
    classes: list[str]
    is_own: bool
    is_portfolio: bool  # then the config, the history and the layers are only those of one recipe
    history: History
    guessing_loss: float  # of a model that knows only the classes' sizes
    input_size: float  # the largest root mean square of a number that the network is given
    gradient_epochs: np.ndarray
    gradient_sizes: np.ndarray  # [those epochs, weight matrices]
    layers: list[Layer]
    dev: Dev | None

    @property
    def has_room(self) -> bool:
        """Whether the network is plainly worse than it could be. Without dev rows, the train loss must tell."""
        if self.dev is None:
            return bool(self.history.train_loss[-1] > self.guessing_loss / 2)
        return self.dev.lost is not None


def gather_evidence(
    fitted: FitResult,
    encoded: EncodedDataset,
    baselines: Baselines | None,
    gradient_sizes: np.ndarray,
    is_portfolio: bool,
) -> Evidence:
    shares = encoded.class_sizes[encoded.class_sizes > 0] / encoded.class_sizes.sum()
    numbers = encoded.inputs[encoded.rows["train"][:10_000], : encoded.encoder.n_numbers].astype(float)
    is_sound = not fitted.lead.diverged
    return Evidence(
        config=fitted.recipe.config,
        classes=encoded.classes,
        is_own=fitted.classifier.is_own,
        is_portfolio=is_portfolio,
        history=fitted.lead.history,
        guessing_loss=float(-shares @ np.log(shares)),
        input_size=float(np.sqrt((numbers**2).mean(axis=0)).max(initial=0)),
        gradient_epochs=fitted.lead.snapshot_epochs,
        gradient_sizes=gradient_sizes,
        layers=layer_statistics.hidden_layers(fitted, encoded) if is_sound and not is_portfolio else [],
        dev=_dev(fitted, encoded, baselines) if is_sound and baselines and len(fitted.held_out) else None,
    )


def _dev(fitted: FitResult, encoded: EncodedDataset, baselines: Baselines) -> Dev:
    labels = encoded.labels[encoded.rows["dev"]]
    weights = _mistake_weights(fitted, encoded)
    network = _decide(fitted, np.exp(fitted.held_out))
    linear = _decide(fitted, np.exp(baselines.linear_log_probabilities(encoded, "dev")))
    neighbours = _decide(fitted, baselines.neighbour_votes * fitted.experiment.class_weights)  # as the others learnt
    majority = np.full(len(labels), (encoded.class_sizes * weights).argmax())

    def contest(rival: str, predictions: np.ndarray, rows: np.ndarray | slice = slice(None)) -> Contest:
        row_weights = weights[labels[rows]]
        return Contest(
            rival=rival,
            network_mistakes=row_weights * (network[rows] != labels[rows]),
            rival_mistakes=row_weights * (predictions != labels[rows]),
            total_weight=float(row_weights.sum()),
        )

    predictions = fitted.classifier.decide(fitted.held_out)
    costs = fitted.classifier.costs
    asked = np.searchsorted(encoded.rows["dev"], baselines.neighbour_rows)
    return Dev(
        labels=labels,
        predictions=predictions,
        cost=None if costs is None else float((costs[labels] * (predictions != labels)).mean()),
        majority_accuracy=float((labels == encoded.class_sizes.argmax()).mean()),
        ranks_by_chance=_ranks_by_chance(fitted.held_out, labels),
        majority=contest("always naming one class", majority),
        linear=contest("a linear model", linear),
        neighbours=contest("a vote of the five nearest training rows", neighbours, asked),
        agreement=float((network == linear).mean()),
    )


def _mistake_weights(fitted: FitResult, encoded: EncodedDataset) -> np.ndarray:
    """What a mistake on a row of each class weighs."""
    config = fitted.recipe.config
    if config.costs is None and config.class_weight is None and config.monitor in ("balanced_accuracy", "roc_auc"):
        return 1 / np.maximum(encoded.class_sizes, 1)
    costs = fitted.classifier.costs
    return fitted.experiment.class_weights * (1 if costs is None else costs)


def _decide(fitted: FitResult, probabilities: np.ndarray) -> np.ndarray:
    """Under `roc_auc` only the order of the rows matters, so each model is cut at its own mean probabilities."""
    config = fitted.recipe.config
    if config.costs is None and config.class_weight is None and config.monitor == "roc_auc":
        return (probabilities / np.maximum(probabilities.mean(axis=0), 1e-12)).argmax(axis=1)
    costs = fitted.classifier.costs
    return (probabilities * (1 if costs is None else costs)).argmax(axis=1)


def _clearly_fewer(mistakes: np.ndarray, others: np.ndarray, total_weight: float) -> bool:
    """By four points, and by McNemar's test."""
    differences = others - mistakes
    standard_error = math.sqrt(differences @ differences)
    return bool(differences.sum() > 0 and differences.sum() >= max(0.04 * total_weight, 2.5 * standard_error))


def _ranks_by_chance(log_probabilities: np.ndarray, labels: np.ndarray) -> bool:
    """The ROC AUC is low, and within three standard errors of a half or else too near it to matter."""
    sizes = np.unique(labels, return_counts=True)[1]
    if len(sizes) < 2:
        return False
    variances = (len(labels) + 1) / (12 * sizes * (len(labels) - sizes))  # Mann and Whitney's, for each class
    standard_error = math.sqrt(variances.mean() / (len(sizes) - 1))
    return metrics.roc_auc(log_probabilities, labels) < np.clip(0.5 + 3 * standard_error, 0.53, 0.68)
