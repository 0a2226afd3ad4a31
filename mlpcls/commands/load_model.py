"""Loads the model that a command names, with the costs that its options ask for."""

import dataclasses
import functools
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mlpcls import metrics
from mlpcls.config.overrides import override, parse_overrides, split_assignment
from mlpcls.config.schema import CostSettings, ReadOptions
from mlpcls.config.validation import validate
from mlpcls.data.load import with_text_encoder
from mlpcls.data.reading.table import Table
from mlpcls.errors import InputError
from mlpcls.model.custom.loading import import_builder
from mlpcls.prediction.classifier import Classifier, per_class
from mlpcls.prediction.labelled_rows import Predicted
from mlpcls.prediction.model_file import load_classifier
from mlpcls.prediction.thresholds import choose_log_odds, precision_and_recall
from mlpcls.report.formatting import quoted
from mlpcls.report.sentences import CLASS_WEIGHT_NOTE
from mlpcls.runs import folders, moved_tables
from mlpcls.runs.records import read_summary
from mlpcls.runs.rows_file import read_rows

TEXT_ENCODER_KEY = "dataset.text_encoder"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelRequest:
    """What a command line says of the saved model to use, and of the rows that it is to flag."""

    named_run: Path | None
    module: str | None  # --model
    sets: Sequence[str] = ()  # each is KEY=VALUE
    threshold: float | None = None
    precision: float | None = None
    recall: float | None = None
    class_name: str | None = None

    @functools.cached_property
    def run(self) -> Path:
        """The run's folder, or a lone model file."""
        return folders.find(self.named_run)

    @property
    def goals(self) -> dict[str, float]:
        """Those of --threshold, --precision and --recall that were given, by their names."""
        goals = {"threshold": self.threshold, "precision": self.precision, "recall": self.recall}
        return {name: value for name, value in goals.items() if value is not None}

    @property
    def cost_sets(self) -> list[str]:
        """The assignments of --set that change the costs."""
        return [assignment for assignment in self.sets if _sets_costs(assignment)]

    @property
    def reading_sets(self) -> list[str]:
        """The other assignments of --set, which say how a file is read."""
        return [
            assignment
            for assignment in self.sets
            if not _sets_costs(assignment) and not _sets_text_encoder(assignment)
        ]

    @property
    def text_encoder(self) -> str | None:
        """The folder or name that --set gives for the model's text encoder, if any."""
        changes = parse_overrides(list(filter(_sets_text_encoder, self.sets)))
        name = changes.get(TEXT_ENCODER_KEY)
        if name is None:
            return None
        return os.path.expanduser(str(name))  # noqa: PTH111 (Path would rewrite a Hub name's slash)

    def reading_for(self, table: Path) -> ReadOptions:
        """Return the options to read a table with: the run's own, changed by --set.

        Training's options describe its own file. Another file inherits only what a missing label
        means.
        """
        changes = parse_overrides(self.reading_sets)
        inherited_keys = {"gap_labels"}
        if moved_tables.was_trained_on(self.run, table):
            inherited_keys = set(ReadOptions.model_fields)
        settings: dict[str, Any] = {}
        if (self.run / folders.RECORD).exists():
            settings = folders.read_config(self.run).dataset.model_dump(include=inherited_keys)
        for key, value in changes.items():
            settings[key.removeprefix("dataset.")] = value
        return validate(ReadOptions, settings, "--set")

    def positive_class(self, classifier: Classifier, needed_by: str) -> int:
        """Return the class that --class names, or else the rarer of two."""
        classes = classifier.classes
        if self.class_name is not None:
            # This finds the class as a key of `costs` is found. All other classes get 1.
            marks = per_class({self.class_name: 2}, classes, None, "--class")
            return int(marks.argmax())
        if len(classes) > 2:
            raise InputError(
                f"{needed_by} is about one class of {len(classes)}. Name it with --class."
            )
        if classifier.class_sizes is None:
            return 1
        return metrics.rarer_class(classifier.class_sizes)


def load_model(request: ModelRequest) -> Classifier:
    """Load the requested model, and give it the requested costs."""
    run = request.run
    classifier = load_classifier(folders.model_path(run), import_builder(request.module))
    _log_caveats(run)
    if request.text_encoder is not None:
        encoder = with_text_encoder(classifier.encoder, request.text_encoder)
        classifier = dataclasses.replace(classifier, encoder=encoder)
    if classifier.class_sizes is None and (run / folders.METRICS).exists():
        confusion = np.array(read_summary(run).train["confusion"])
        classifier = dataclasses.replace(classifier, class_sizes=confusion.sum(axis=1))

    cost_changes = parse_overrides(request.cost_sets)
    if len(request.goals) + bool(cost_changes) > 1:
        raise InputError(
            "--threshold, --precision, --recall and --set costs all set the costs, "
            "so give only one."
        )
    if cost_changes:
        return _with_changed_costs(classifier, cost_changes)
    if request.goals:
        return _at_operating_point(classifier, request)
    return classifier


def find_training_columns(
    run: Path, classifier: Classifier, names: Sequence[str], option: str
) -> list[str]:
    """Return the columns that an option names, each once, as the training table spells them."""
    header = Table(str(run), classifier.encoder.layout, iter([]))
    return list(dict.fromkeys(header.find(name, option) for name in names))


def has_class_weights(run: Path) -> bool:
    """Return whether a run is known to have been trained with `class_weight`."""
    if not (run / folders.RECORD).exists():
        return False
    return bool(folders.read_record(run)["config"].get("class_weight"))


def _sets_costs(assignment: str) -> bool:
    """Return whether an assignment is like `costs=balanced` or `costs.yes=5`."""
    key, _ = split_assignment(assignment, "--set")
    return key == "costs" or key.startswith("costs.")


def _sets_text_encoder(assignment: str) -> bool:
    """Return whether an assignment says where the model's text encoder is."""
    key, _ = split_assignment(assignment, "--set")
    return key == TEXT_ENCODER_KEY


def _log_caveats(run: Path) -> None:
    """Say if the run is unfinished, or if class weights have biased its probabilities."""
    folder = run if run.is_dir() else run.parent
    if (folder / folders.RECORD).exists() and not (folder / folders.METRICS).exists():
        log.warning(
            f"{folder} is unfinished, so its model is only the best so far. "
            f"{folders.resume_hint(folder)}"
        )
    if has_class_weights(run):
        log.info(CLASS_WEIGHT_NOTE)


def _with_changed_costs(classifier: Classifier, changes: dict[str, Any]) -> Classifier:
    """Apply the changes of --set to the costs that the model has stored."""
    stored_costs = {}
    if classifier.costs is not None:
        stored_costs = dict(zip(classifier.classes, classifier.costs.tolist(), strict=True))
    settings = override({"costs": stored_costs}, changes)
    return classifier.with_costs(validate(CostSettings, settings, "--set").costs)


def _at_operating_point(classifier: Classifier, request: ModelRequest) -> Classifier:
    """Give the positive class the cost that has the requested threshold, precision or recall.

    A class of cost c is predicted where its odds against the next likeliest class exceed 1 / c.
    """
    goal, value = next(iter(request.goals.items()))
    if not 0 < value < 1:
        raise InputError(f"--{goal} {value:g}: must be above 0 and below 1.")
    positive_class = request.positive_class(classifier, f"--{goal}")
    name = classifier.classes[positive_class]
    if goal == "threshold":
        log.info(_threshold_sentence(classifier, name, value))
        return classifier.with_costs({name: (1 - value) / value})

    dev = _dev_rows(request.run, f"--{goal}")
    log_odds = choose_log_odds(dev, positive_class, goal, value)
    cost = float(np.exp(-log_odds))
    precision, recall = precision_and_recall(dev, positive_class, log_odds)
    if goal == "precision":
        outlook = (
            f"a recall of about {recall:.2f}: it finds {recall:.0%} of the {quoted(name)} rows"
        )
    else:
        outlook = (
            f"a precision of about {precision:.2f}: "
            f"{precision:.0%} of the flagged rows are {quoted(name)}"
        )
    log.info(
        f"{_threshold_sentence(classifier, name, 1 / (1 + cost))}\n"
        f"That gives a {goal} of at least {value:g}. Expect {outlook}."
    )
    return classifier.with_costs({name: cost})


def _threshold_sentence(classifier: Classifier, name: str, threshold: float) -> str:
    """Say which rows are flagged as the class of this name."""
    probability = f"its probability of {quoted(name)}"
    if len(classifier.classes) > 2:
        probability += ", against the likeliest other class alone,"
    return f"A row is flagged if {probability} is above the threshold {threshold:.4g}."


def _dev_rows(run: Path, needed_by: str) -> Predicted:
    """Return the run's predictions for its dev rows. Raise if it has none."""
    if run.is_dir():
        _, dev = read_rows(run, ["dev"])
        if len(dev) > 0:
            return dev
    raise InputError(f"{run}: {needed_by} needs a run's folder with dev rows. Use --threshold.")
