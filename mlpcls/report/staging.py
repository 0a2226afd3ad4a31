"""From a run folder to a Scene."""

from pathlib import Path

import numpy as np
import torch

from mlpcls import storage
from mlpcls.analysis import inspection
from mlpcls.config import loading
from mlpcls.data.encoding import Encoder
from mlpcls.data.splits import DEV
from mlpcls.errors import brief
from mlpcls.model.classifier import Classifier
from mlpcls.report.plane import Plane, affordable_resolution
from mlpcls.report.scene import Map, Regions, Scene
from mlpcls.runs import folder as run

MOST_UNITS = 16


class Stage:
    def __init__(self, folder: Path) -> None:
        self.summary, self.config = run.read_metrics(folder), run.read_config(folder)
        self.classifier = Classifier.load(run.model_path(folder))
        with storage.loading(folder / run.VIEW, "view") as (self.view, _):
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
            units=self._units(first) if self.plane.is_whole and first.module.shape.hidden else None,
            snapshot_epochs=view["snapshot_epochs"],
            gradient_sizes=view["gradient_sizes"],
            importances=inspection.importances(self.classifier, *dev_rows),
        )

    def frames(self) -> list[Regions]:
        """The first member's regions at each snapshot."""
        plane = Plane(self.classifier.encoder, self.view["inputs"], max(24, self.plane.resolution // 2))
        return [
            plane.regions(self.classifier.with_weights(torch.tensor(weights[None])))
            for weights in self.view["snapshots"]
        ]

    @torch.no_grad()
    def _units(self, member: Classifier) -> np.ndarray:
        """Those that the next layer leans on most: the spread of a unit's output times its outgoing weights."""
        plane = Plane(self.classifier.encoder, self.view["inputs"], 48)
        outputs = member.module.layer_outputs(torch.from_numpy(plane.grid))[0][0]
        influence = outputs.std(dim=0) * member.module.get_parameter("weight1")[0].norm(dim=1)
        chosen = influence.argsort(descending=True, stable=True)[:MOST_UNITS]
        return outputs[:, chosen].T.reshape(len(chosen), plane.resolution, -1).numpy()


def _describe_columns(encoder: Encoder) -> list[tuple[str, str]]:
    described = {encoder.target: "the target"} | {name: f"dropped: {why}" for name, why in encoder.dropped.items()}
    for number in encoder.numbers:
        what = "date" if number.format.kind == "date" else f"number, median {number.median:g} {number.format.unit}"
        described[number.name] = what.strip() + (", with gaps" if number.flags_gaps else "")
    for category in encoder.categories:
        described[category.name] = f"category: {brief(category.level_names)}"
    return [(name, described[name]) for name in encoder.layout if name in described]
