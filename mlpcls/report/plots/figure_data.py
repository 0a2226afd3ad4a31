"""From a run folder to a Scene: which figures a run has, and all that the model must work out for them."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mlpcls import metrics
from mlpcls.config import loading
from mlpcls.data.encoding import Encoder
from mlpcls.data.splits import DEV, SPLITS, TEST, subsample
from mlpcls.errors import InputError, brief, count, suggest
from mlpcls.explain.explanation import MOST_RANKED_COLUMNS, Explanation, explain
from mlpcls.model import storage
from mlpcls.model.classifier import Classifier
from mlpcls.model.custom import Builder, missing_module
from mlpcls.report.plots import first_layer
from mlpcls.report.plots.axes import Rows
from mlpcls.report.plots.pixels import find_pixels
from mlpcls.report.plots.plane import Plane, affordable_resolution, two_columns
from mlpcls.report.plots.projection import Line, MulticlassProjection
from mlpcls.report.plots.scene import Map, Panel, Regions, Scene, ScoredRows, TwoColumns
from mlpcls.runs import folders
from mlpcls.runs.records import View, read_summary

REGIONS = "regions.safetensors"  # of a user's own module, which can't be asked again unless its code is named
RESOLUTION = 160
MOST_GRID_VALUES = 1_000_000  # points × classes
UNIT_RESOLUTION = 48
MOST_MOVING_ROWS = 1_000
N_EFFECTS = 6
ON_REQUEST = {"last_epoch"}
NOT_IN_A_LAB = {"importance", "effects", "two_columns", "precision_recall", "roc", "calibration"}


class FigureData:
    def __init__(self, folder: Path, builder: Builder | None = None) -> None:
        self.folder = folder
        self.summary = read_summary(folder)
        self.has_diverged = self.summary.divergence is not None
        self.config = folders.read_config(folder)
        self.classifier = Classifier.load(folders.model_path(folder), builder)
        self.has_code = builder is not None or not self.classifier.is_own
        resolution = min(RESOLUTION, math.isqrt(MOST_GRID_VALUES // len(self.classifier.classes)))
        self.view = View.load(folder)
        self.rows = Rows(self.classifier.encoder, self.view.inputs, resolution, self.view.labels)
        self.plane = self._plane(affordable_resolution(self.classifier, RESOLUTION))
        self.pixels = find_pixels(self.classifier.encoder, self.view.inputs)
        self.scored = self._scored_rows()
        self.is_lab = bool(self.config.dataset.name or self.config.preset == "textbook" or self.pixels)

    def figure_names(self) -> list[str]:
        """All that this run has."""
        classifier = self.classifier
        can_explain = len(classifier.encoder.formats) <= MOST_RANKED_COLUMNS and not self.has_diverged
        has_both_kinds = len(np.unique(self.scored.labels)) > 1
        has = {
            "boundary": True,
            "loss": True,
            "accuracy": True,
            "confusion": True,
            "data": bool(self.rows.drawable),
            "units": self.plane.is_whole and bool(classifier.parts[0].shape.hidden),
            "weights": self.pixels is not None and not classifier.is_own,
            "mistakes": self.pixels is not None and (self.scored.predictions != self.scored.labels).any(),
            "gradients": not classifier.is_own,
            "last_epoch": True,
            "importance": can_explain,
            "effects": can_explain,
            "two_columns": can_explain and not self.plane.is_exact and len(self.rows.drawable) > 1,
            "precision_recall": has_both_kinds,
            "roc": has_both_kinds,
            "calibration": True,
        }
        return [name for name, is_there in has.items() if is_there]

    def report_names(self) -> list[str]:
        """Those that its report shows."""
        left_out = ON_REQUEST | NOT_IN_A_LAB if self.is_lab else ON_REQUEST
        return [name for name in self.figure_names() if name not in left_out]

    def scene(self, figures: Sequence[str] | None = None) -> Scene:
        """For the named figures, or else for the report's."""
        figures = self.report_names() if figures is None else list(figures)
        known = self.figure_names()
        for name in figures:
            if name not in known:
                raise InputError(f"This run has no figure {name!r}.{suggest(name, known)} It has: {', '.join(known)}.")
        explanation = self._explanation if {"importance", "effects"} & set(figures) else None
        if explanation and not explanation.partial_dependence:
            figures = [name for name in figures if name != "effects"]
        first_part = self.classifier.parts[0]
        encoder = self.classifier.encoder
        pixels = self.pixels
        return Scene(
            figures=figures,
            name=str(self.config.name),
            is_lab=self.is_lab,
            summary=self.summary,
            config_yaml=loading.to_yaml(self.config),
            target=encoder.target,
            columns=_describe_columns(encoder),
            rarer_class=self._rarer_class,
            has_class_weight=self.config.class_weight is not None,
            has_diverged=self.has_diverged,
            history=self.view.history,
            snapshot_epochs=self.view.snapshot_epochs,
            gradient_sizes=self.view.gradient_sizes,
            scored=self.scored,
            data=self._data(),
            boundary=self._boundary() if "boundary" in figures else None,
            best_and_last=self._best_and_last() if "last_epoch" in figures else None,
            two_columns=self._two_columns() if "two_columns" in figures else None,
            explanation=explanation,
            units=first_layer.units(first_part, self._plane(UNIT_RESOLUTION)) if "units" in figures else None,
            weights=first_layer.weights(first_part, pixels, self.rows.inputs)
            if pixels and "weights" in figures
            else None,
            mistakes=first_layer.mistakes(encoder, pixels, self.scored) if pixels and "mistakes" in figures else None,
        )

    def require_code(self) -> None:
        if not self.has_code:
            raise missing_module(folders.read_record(self.folder)["own_module"])

    def map(self) -> Map:
        return self.plane.map(self.classifier.classes, self.view.labels, self.view.splits)

    def regions(self) -> Regions | None:
        """On the plane. Without its code, an own module has those that an earlier drawing left, if there was one."""
        if self.has_code:
            return self.plane.regions(self.classifier)
        if not (self.folder / REGIONS).exists():
            return None
        with storage.loading(self.folder / REGIONS, "regions") as (arrays, _):
            return Regions(arrays["classes"], arrays["probabilities"])

    def frames(self) -> list[Panel]:
        """The first member at each snapshot."""
        titles = [f"Epoch {epoch:,}" for epoch in self.view.snapshot_epochs]
        return self._panels(titles, self.view.snapshots, max(24, self.plane.resolution // 2))

    @functools.cached_property
    def _explanation(self) -> Explanation:
        return explain(self.classifier, self.view.sample(), N_EFFECTS)

    @property
    def _rarer_class(self) -> int | None:
        sizes = np.sum(self.summary.train["confusion"], axis=1)
        return metrics.rarer_class(sizes) if len(sizes) == 2 else None

    def _plane(self, resolution: int) -> Plane:
        return Plane(self.classifier.encoder, self.view.inputs, resolution, self.view.labels)

    def _scored_rows(self) -> ScoredRows:
        split = self.summary.main_split
        is_scored = self.view.splits == SPLITS.index(split)
        log_probabilities = self.view.log_probabilities[is_scored].astype(float)
        predictions = self.classifier.decide(log_probabilities)
        return ScoredRows(
            split, self.view.inputs[is_scored], self.view.labels[is_scored], log_probabilities, predictions
        )

    def _data(self) -> Map:
        encoder = self.classifier.encoder
        if len(encoder.numbers) > 2 and len(self.view.labels) > 2:
            x, y = self.rows.principal_axes()
            note = f"The first two principal components of the {len(encoder.numbers):,} scaled numeric columns."
            return dataclasses.replace(self.map(), x=x, y=y, note=note)
        if len(encoder.formats) > 2:
            return dataclasses.replace(self.map(), note=f"Two of the {len(encoder.formats):,} columns.")
        return self.map()

    def _boundary(self) -> Panel:
        split = self.scored.split
        score = self.summary.scores[split]
        title = (
            f"Decision boundary ({split} accuracy {score['accuracy']:.3f}, majority {score['majority_accuracy']:.3f})"
        )
        log_probabilities = self.view.log_probabilities
        if not self.plane.is_exact:
            return self._by_outputs([title], [log_probabilities], np.arange(len(log_probabilities)))[0]
        regions = self.plane.regions(self.classifier)
        if self.classifier.is_own:
            with contextlib.suppress(OSError):  # a figure may be asked of a folder that can't be written to
                arrays = {"classes": regions.classes, "probabilities": regions.probabilities}
                storage.save(self.folder / REGIONS, "regions", arrays, {})
        return Panel(title, self.map(), regions, self.classifier.decide(log_probabilities))

    def _by_outputs(self, titles: list[str], predicted: list[np.ndarray], shown: np.ndarray) -> list[Panel]:
        """A panel for each set of log-probabilities of the rows `shown`. The last set fixes the axes for all."""
        classifier = self.classifier
        labels = self.view.labels[shown]
        rows = Rows(classifier.encoder, self.view.inputs[shown], RESOLUTION, labels)
        if (rarer := self._rarer_class) is None:
            placing: Line | MulticlassProjection = MulticlassProjection(rows, predicted[-1], classifier.costs)
        else:
            placing = Line(rows, predicted[-1], classifier.costs, rarer, classifier.classes[rarer])
        panels = []
        for title, log_probabilities in zip(titles, predicted, strict=True):
            x, y = placing.axes(log_probabilities)
            plane = Map(x, y, placing.note, classifier.classes, labels, self.view.splits[shown])
            panels.append(Panel(title, plane, placing.regions, classifier.decide(log_probabilities)))
        return panels

    def _panels(self, titles: list[str], weights: Sequence[np.ndarray] | np.ndarray, resolution: int) -> list[Panel]:
        """The first member's boundary with each of these weights."""
        members = [self.classifier.with_weights(each[None]) for each in weights]
        if self.plane.is_exact:
            plane = self._plane(resolution)
            pairs = zip(titles, members, strict=True)
            return [Panel(title, self.map(), plane.regions(member)) for title, member in pairs]
        shown = subsample(len(self.view.labels), MOST_MOVING_ROWS)
        with np.errstate(all="ignore"):  # a diverged network overflows
            predicted = [member.log_probabilities(self.view.inputs[shown]) for member in members]
        return self._by_outputs(titles, predicted, shown)

    def _best_and_last(self) -> list[Panel]:
        weights = [self.classifier.parts[0].weights[0], self.view.snapshots[-1]]
        best = self.summary.best_epochs[0]
        headings = [f"Best epoch, {best:,}", f"Last epoch, {self.view.snapshot_epochs[-1]:,}"]
        titles = [f"{heading}\n{self._member_scores(own)}" for heading, own in zip(headings, weights, strict=True)]
        return self._panels(titles, weights, self.plane.resolution)

    def _member_scores(self, weights: np.ndarray) -> str:
        """Of the first member, on the rows that it learnt from and on its own dev rows."""
        member = self.classifier.with_weights(weights[None])
        is_dev = (self.view.splits == DEV) & (self.view.folds == 0)
        is_train = (self.view.splits != TEST) & ~is_dev
        with np.errstate(all="ignore"):
            is_right = member.decide(member.log_probabilities(self.view.inputs)) == self.view.labels
        splits = {"train": is_train, "dev": is_dev}
        return ", ".join(f"{name} accuracy {is_right[own].mean():.3f}" for name, own in splits.items() if own.any())

    def _two_columns(self) -> TwoColumns:
        drawable = self.rows.drawable
        names = [name for name in self._explanation.importances if name in drawable]
        return two_columns(self.classifier, self.rows, self.view, names[:2])


def _describe_columns(encoder: Encoder) -> list[tuple[str, str]]:
    described = {encoder.target: "the target"} | {name: f"dropped: {why}" for name, why in encoder.dropped.items()}
    for number in encoder.numbers:
        if number.format.kind == "date":
            traits = ["date", *(f"its place in the {cycle}" for cycle in number.cycles)]
        else:
            traits = ["number", f"median {number.median:g} {number.format.unit}".strip()]
        if number.flags_gaps:
            traits.append("with gaps")
        described[number.name] = ", ".join(traits)
    for category in encoder.categories:
        described[category.name] = f"category: {brief(category.level_names)}"
    for words in encoder.texts:
        described[words.name] = f"text, with {count(len(words.tokens), 'token')}"
    return [(name, described[name]) for name in encoder.layout if name in described]
