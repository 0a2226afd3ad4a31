"""A sweep's finished trials. They are kept on the disk as they come, for a resume, and listed in `trials.csv`."""

import contextlib
import itertools
import logging
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from mlpcls import files
from mlpcls.metrics import History
from mlpcls.model import storage
from mlpcls.model.classifier import Classifier
from mlpcls.model.custom import Builder
from mlpcls.runs import folders
from mlpcls.sweep.setup import Sweep
from mlpcls.sweep.trials import Result, Trial

TRIALS = "trials.csv"
KEPT = "finished-trials"  # a folder, only while the sweep is unfinished

log = logging.getLogger(__name__)


class TrialStore:
    def __init__(self, sweep: Sweep, folder: Path, builder: Builder | None) -> None:
        """Starts from whatever the folder holds."""
        self.sweep = sweep
        self.folder = folder
        self.results: dict[tuple[int, int], Result] = {}  # by variant and seed
        self.has_warned = False
        for path in (folder / KEPT).glob("group-*.safetensors"):
            self._load_group(path, builder)

    def open(self) -> None:
        record = {
            "format_version": files.FORMAT_VERSION,
            "request": self.sweep.grid.request.model_dump(mode="json"),
            "data": self.sweep.fingerprint(),
            "own_module": self.sweep.own_module,
        }
        files.write_json(self.folder / folders.SWEEP, record)

    def close(self) -> None:
        """Remove all that only a resume needs."""
        (self.folder / folders.SWEEP).unlink(missing_ok=True)
        shutil.rmtree(self.folder / KEPT, ignore_errors=True)

    def has(self, trial: Trial) -> bool:
        return (trial.variant, trial.seed) in self.results

    def result(self, trial: Trial) -> Result:
        return self.results[trial.variant, trial.seed]

    def add(self, group: Sequence[Trial], results: Sequence[Result]) -> None:
        (self.folder / KEPT).mkdir(exist_ok=True)
        arrays = {}
        entries = []
        for place, (trial, result) in enumerate(zip(group, results, strict=True)):
            if result.classifier is not None:
                result.classifier.save(self._model_path(trial.variant))
            arrays[f"{place}.row_merits"] = result.row_merits
            arrays[f"{place}.history"] = result.history.to_array()
            entry = {"variant": trial.variant, "seed": trial.seed, "has_model": result.classifier is not None}
            entries.append(entry | {"figures": result.figures, "merit": result.merit})
            self.results[trial.variant, trial.seed] = result
        path = self.folder / KEPT / f"group-{group[0].variant}-{group[0].seed}.safetensors"
        storage.save(path, "trials", arrays, {"trials": entries})
        try:
            files.write_csv(self.folder / TRIALS, self._lines())
        except PermissionError:  # Windows doesn't let a file be replaced while Excel has it open
            if not self.has_warned:
                log.warning(f"{TRIALS} is open in another program, so it isn't kept up to date. The sweep goes on.")
            self.has_warned = True

    def write_all_trials(self) -> None:
        """For the last time, so under another name if it must be."""
        path = self.folder / TRIALS
        with contextlib.suppress(PermissionError):
            files.write_csv(path, self._lines())
            return
        spare_paths = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
        spare = next(each for each in spare_paths if not each.exists())
        files.write_csv(spare, self._lines())
        log.warning(f"{TRIALS} is still open in another program, so all the trials are in {spare}.")

    def _lines(self) -> Iterator[str]:
        """Accuracy, loss and status always have the same places. Whatever else was measured follows them."""
        grid = self.sweep.grid
        names = dict.fromkeys(name for result in self.results.values() for name in result.figures)
        others = [name for name in names if name not in ("accuracy", "loss")]
        titles = [f"dev {name}".lower().replace(" ", "_") for name in others]
        rows = [[*grid.axes, "seed", "dev_accuracy", "dev_loss", "status", *titles]]
        for (variant, seed), result in sorted(self.results.items()):
            accuracy, loss, *more = (str(result.figures.get(name, "")) for name in ("accuracy", "loss", *others))
            status = "failed" if result.diverged else "done"
            rows.append([*grid.values[variant], str(seed), accuracy, loss, status, *more])
        return files.csv_lines(rows)

    def _load_group(self, path: Path, builder: Builder | None) -> None:
        with storage.loading(path, "trials") as (arrays, details):
            for place, entry in enumerate(details["trials"]):
                model_path = self._model_path(entry["variant"])
                self.results[entry["variant"], entry["seed"]] = Result(
                    figures=entry["figures"],
                    merit=entry["merit"],
                    row_merits=arrays[f"{place}.row_merits"],
                    history=History.from_array(arrays[f"{place}.history"]),
                    classifier=Classifier.load(model_path, builder) if entry["has_model"] else None,
                )

    def _model_path(self, variant: int) -> Path:
        return self.folder / KEPT / f"model-{variant}.safetensors"
