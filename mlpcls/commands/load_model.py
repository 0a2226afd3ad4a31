"""What a command starts with: a run's model, under the costs that `--set` or an operating point gives."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mlpcls import metrics
from mlpcls.config.overrides import override, parse_overrides, split_assignment
from mlpcls.config.schema import CostSettings, ReadOptions
from mlpcls.config.validation import validate
from mlpcls.errors import InputError
from mlpcls.messages import count
from mlpcls.model.custom.loading import import_builder
from mlpcls.prediction.classifier import Classifier, per_class
from mlpcls.prediction.inference import Predicted
from mlpcls.prediction.model_file import load_classifier
from mlpcls.report.tables import CLASS_WEIGHT_NOTE, costs_setting
from mlpcls.runs import folders
from mlpcls.runs.records import read_rows, read_summary

Z = 1.645  # of a one-sided 95% confidence bound
MAX_TRIED = 2_000  # thresholds

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelRequest:
    """What a command line says of the saved model to use, and of the rows that it is to flag."""

    named_run: Path | None
    module: str | None
    sets: Sequence[str] = ()
    threshold: float | None = None
    precision: float | None = None
    recall: float | None = None
    class_name: str | None = None

    @functools.cached_property
    def run(self) -> Path:
        """A folder, or a lone model file."""
        return folders.find(self.named_run)

    @property
    def goals(self) -> dict[str, float]:
        given = {"threshold": self.threshold, "precision": self.precision, "recall": self.recall}
        return {name: value for name, value in given.items() if value is not None}

    @property
    def reading_sets(self) -> list[str]:
        """Those that say how a file is read. The others set costs."""
        return [
            each
            for each in self.sets
            if split_assignment(each, "--set")[0].partition(".")[0] != "costs"
        ]

    def reading_for(self, table: Path) -> ReadOptions:
        """Training's overrides describe its own file. Another file inherits only what a missing label means."""
        run, given = self.run, parse_overrides(self.reading_sets)
        keys = (
            set(ReadOptions.model_fields) if folders.was_trained_on(run, table) else {"gap_labels"}
        )
        settings = (
            folders.read_config(run).dataset.model_dump(include=keys)
            if (run / folders.RECORD).exists()
            else {}
        )
        settings |= {key.removeprefix("dataset."): value for key, value in given.items()}
        return validate(ReadOptions, settings, "--set")

    def positive_class(self, classifier: Classifier, needed_by: str) -> int:
        """The class that `--class` names, or else the rarer of two."""
        if self.class_name is not None:
            return int(
                per_class({self.class_name: 2}, classifier.classes, None, "--class").argmax()
            )
        if len(classifier.classes) > 2:
            raise InputError(
                f"{needed_by} is about one class of {len(classifier.classes)}. Name it with --class."
            )
        return 1 if classifier.class_sizes is None else metrics.rarer_class(classifier.class_sizes)


def load_model(request: ModelRequest) -> Classifier:
    run = request.run
    classifier = load_classifier(folders.model_path(run), import_builder(request.module))
    folder = run if run.is_dir() else run.parent
    if (folder / folders.RECORD).exists() and not (folder / folders.METRICS).exists():
        log.warning(
            f"{folder} is unfinished, so its model is only the best so far. {folders.resume_hint(folder)}"
        )
    if classifier.class_sizes is None and (run / folders.METRICS).exists():
        confusion = np.array(read_summary(run).train["confusion"])
        classifier = dataclasses.replace(classifier, class_sizes=confusion.sum(axis=1))
    if (run / folders.RECORD).exists() and folders.read_record(run)["config"].get("class_weight"):
        log.info(CLASS_WEIGHT_NOTE)
    changes = parse_overrides([each for each in request.sets if each not in request.reading_sets])
    if len(request.goals) + bool(changes) > 1:
        raise InputError(
            "--threshold, --precision, --recall and --set costs all set the costs, so give only one."
        )
    if not changes:
        return _at_operating_point(classifier, request) if request.goals else classifier
    stored = (
        {}
        if classifier.costs is None
        else dict(zip(classifier.classes, classifier.costs.tolist(), strict=True))
    )
    settings = override({"costs": stored}, changes)
    return classifier.with_costs(validate(CostSettings, settings, "--set").costs)


def _at_operating_point(classifier: Classifier, request: ModelRequest) -> Classifier:
    """A class with a cost of c is predicted where its odds against the next likeliest class are above 1 / c."""
    ((goal, value),) = request.goals.items()
    if not 0 < value < 1:
        raise InputError(f"--{goal} {value:g}: must be above 0 and below 1.")
    positive = request.positive_class(classifier, f"--{goal}")
    cost = (1 - value) / value
    if goal != "threshold":
        if not request.run.is_dir() or not len((dev := read_rows(request.run, ["dev"])[1]).labels):
            raise InputError(
                f"{request.run}: --{goal} needs a run's folder with dev rows. Use --threshold."
            )
        cost = float(np.exp(-choose_log_odds(dev, positive, goal, value)))
    costs = {classifier.classes[positive]: cost}
    log.info(f"The threshold is {1 / (1 + cost):.4g}, as with the costs {costs_setting(costs)}.")
    return classifier.with_costs(costs)


def choose_log_odds(dev: Predicted, positive: int, goal: str, value: float) -> float:
    """The lowest threshold at which precision's lower confidence bound reaches `value`, or the highest for recall."""
    log_odds = dev.log_probabilities[:, positive] - np.delete(
        dev.log_probabilities, positive, 1
    ).max(axis=1)
    is_positive = dev.labels == positive
    weights = np.ones(len(log_odds)) if dev.weights is None else dev.weights
    levels, ranks = np.unique(log_odds, return_inverse=True)
    thresholds = (
        np.append(levels[0] - 1, levels[:-1]) + levels
    ) / 2  # each flags one level, and all above it
    caught, flagged = (
        np.bincount(ranks, each)[::-1].cumsum()[::-1] for each in (weights * is_positive, weights)
    )
    # The bound is below the observed value, so only these can pass.
    candidates = thresholds[caught > value * (flagged if goal == "precision" else caught[0])]
    step = 1 + len(candidates) // MAX_TRIED
    for threshold in candidates[:: step if goal == "precision" else -step]:
        is_flagged = log_odds > threshold
        rows = is_flagged if goal == "precision" else is_positive
        groups = None if dev.groups is None else dev.groups[rows]
        interval = metrics.proportion_interval(
            (is_flagged & is_positive)[rows], weights[rows], groups, Z
        )
        if interval and interval[0] > value:
            return float(threshold)
    raise InputError(
        f"The dev rows can't support a {goal} of {value:g} with 95% confidence: they hold "
        f"{count(int(is_positive.sum()), 'row')} of that class. Ask for less, or train on more rows."
    )
