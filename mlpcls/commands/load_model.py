"""What `evaluate`, `predict` and `explain` start with: a run's model, under the costs that `--set` gives."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mlpcls.config import loading
from mlpcls.config.schema import CostSettings
from mlpcls.model.classifier import Classifier
from mlpcls.model.custom import import_builder
from mlpcls.report.tables import CLASS_WEIGHT_NOTE
from mlpcls.runs import folders
from mlpcls.runs.records import read_summary

log = logging.getLogger(__name__)


def load_model(run: Path, module: str | None, sets: Sequence[str] = ()) -> Classifier:
    """`run` is a folder or a lone model file."""
    classifier = Classifier.load(folders.model_path(run), import_builder(module))
    if classifier.class_sizes is None and (run / folders.METRICS).exists():
        confusion = np.array(read_summary(run).train["confusion"])
        classifier = dataclasses.replace(classifier, class_sizes=confusion.sum(axis=1))
    if (run / folders.RECORD).exists() and folders.read_record(run)["config"].get("class_weight"):
        log.info(CLASS_WEIGHT_NOTE)
    changes = loading.parse_overrides(list(filter(_sets_costs, sets)))
    return _with_costs(classifier, changes) if changes else classifier


def reading_sets(sets: Sequence[str]) -> list[str]:
    """Those that say how a file is read."""
    return [each for each in sets if not _sets_costs(each)]


def _sets_costs(assignment: str) -> bool:
    key, _ = loading.split_assignment(assignment, "--set")
    return key.partition(".")[0] == "costs"


def _with_costs(classifier: Classifier, changes: dict[str, object]) -> Classifier:
    stored = {} if classifier.costs is None else dict(zip(classifier.classes, classifier.costs.tolist(), strict=True))
    settings = loading.override({"costs": stored}, changes)
    return classifier.with_costs(loading.validate(CostSettings, settings, "--set").costs)
