"""From a run folder to a Scene."""

from pathlib import Path

import numpy as np

from mlpcls.analysis.importance import importances
from mlpcls.config import loading
from mlpcls.data.encoding import Encoder
from mlpcls.data.splits import DEV
from mlpcls.errors import brief
from mlpcls.model import forward, storage
from mlpcls.model.classifier import Classifier
from mlpcls.model.own import Builder
from mlpcls.report.plane import Plane, affordable_resolution
from mlpcls.report.scene import Map, Regions, Scene
from mlpcls.runs import folders

MOST_UNITS = 16


class Stage:
    def __init__(self, folder: Path, builder: Builder | None = None) -> None:
        self.summary, self.config = folders.read_metrics(folder), folders.read_config(folder)
        self.classifier = Classifier.load(folders.model_path(folder), builder)
        with storage.loading(folder / folders.VIEW, "view") as (self.view, _):
            self.plane = Plane(
                self.classifier.encoder, self.view["inputs"], affordable_resolution(self.classifier, 160)
            )

    def map(self) -> Map:
        return self.plane.map(self.classifier.classes, self.view["labels"], self.view["splits"])

    def scene(self) -> Scene:
        view, first = self.view, self.classifier.member(0)
        dev_rows = (view[name][view["splits"] == DEV] for name in ("inputs", "labels", "folds"))
        return Scene(
            name=str(self.config.name),
            summary=self.summary,
            config_yaml=loading.to_yaml(self.config),
            columns=_describe_columns(self.classifier.encoder),
            history=view["history"],
            map=self.map(),
            regions=self.plane.regions(self.classifier),
            log_probabilities=view["log_probabilities"],
            units=self._units(first) if self.plane.is_whole and first.parts[0].shape.hidden else None,
            snapshot_epochs=view["snapshot_epochs"],
            gradient_sizes=view["gradient_sizes"],
            importances=importances(self.classifier, *dev_rows) if self.summary["dev"] else {},
        )

    def frames(self) -> list[Regions]:
        """The first member's regions at each snapshot."""
        plane = Plane(self.classifier.encoder, self.view["inputs"], max(24, self.plane.resolution // 2))
        return [plane.regions(self.classifier.with_weights(weights[None])) for weights in self.view["snapshots"]]

    def _units(self, member: Classifier) -> np.ndarray:
        """Those that the next layer leans on most: the spread of a unit's output times its outgoing weights."""
        plane = Plane(self.classifier.encoder, self.view["inputs"], 48)
        shape, weights = member.parts[0].shape, member.parts[0].weights
        outputs = forward.layer_outputs(shape, weights, plane.grid)[0][0]
        outgoing = weights[0, shape.spans()["weight1"]].reshape(shape.hidden[0], -1)
        influence = outputs.std(axis=0) * np.linalg.norm(outgoing, axis=1)
        chosen = np.argsort(-influence, kind="stable")[:MOST_UNITS]
        return outputs[:, chosen].T.reshape(len(chosen), plane.resolution, -1)


def _describe_columns(encoder: Encoder) -> list[tuple[str, str]]:
    described = {encoder.target: "the target"} | {name: f"dropped: {why}" for name, why in encoder.dropped.items()}
    for number in encoder.numbers:
        what = "date" if number.format.kind == "date" else f"number, median {number.median:g} {number.format.unit}"
        described[number.name] = what.strip() + (", with gaps" if number.flags_gaps else "")
    for category in encoder.categories:
        described[category.name] = f"category: {brief(category.level_names)}"
    return [(name, described[name]) for name in encoder.layout if name in described]
