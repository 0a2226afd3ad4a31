"""The run folder: making one, finding one, and reading what it holds."""

import contextlib
import errno
import itertools
import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mlpcls import files
from mlpcls.config import loading
from mlpcls.config.schema import Config
from mlpcls.config.yaml_text import to_yaml
from mlpcls.errors import InputError
from mlpcls.messages import shell_word, suggest

OUTPUTS = Path("outputs")
CONFIG, MODEL, HISTORY, ROWS = "config.yaml", "model.safetensors", "history.csv", "rows.csv"
METRICS = "metrics.json"  # written last, so it marks a finished run
RECORD = "run.json"  # the format version, and fingerprints of the data
SPLITS = "splits.safetensors"  # each row's split and fold
STATE = "state.safetensors"  # only while unfinished
VIEW = "view.safetensors"  # what figures need
TABLE = "data.parquet"  # only where the run was trained on a data frame
SWEEP = "sweep.json"  # only in the folder of an unfinished sweep
LOCK = ".lock"
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet")
NO_LOCKS_HERE = (
    errno.ENOSYS,
    errno.ENOLCK,
    errno.EOPNOTSUPP,
    errno.ENOTSUP,
    errno.EINVAL,
)  # as on some network drives

log = logging.getLogger(__name__)


def require_unused(out: Path | None) -> None:
    if out is not None and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(
            f"--out {out}: must be a new or empty folder, so that nothing is overwritten."
        )


@contextlib.contextmanager
def new_folder(name: str, out: Path | None) -> Iterator[Path]:
    """A folder that is this command's alone. Making it, or its lock file, is the atomic step that claims it."""
    require_unused(out)
    was_there = out is not None and out.exists()
    try:
        folder = out or _next_free_folder(name)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / LOCK).touch(exist_ok=False)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(
            f"Can't make the run's folder: {error.strerror}: {error.filename}"
        ) from None
    try:
        with locked(folder):
            yield folder
    finally:
        if not was_there and not any(folder.iterdir()):
            folder.rmdir()


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system frees the lock when its process ends, however that happens. Where it has none, work goes on."""
    import filelock

    lock = filelock.FileLock(
        folder / LOCK, timeout=0, fallback_to_soft=False
    )  # a soft lock would outlive a crash
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"{folder}: another mlpcls is training this run right now.") from None
    except OSError as error:
        if error.errno not in NO_LOCKS_HERE:
            raise
    try:
        yield
    finally:
        lock.release()
        if not (folder / STATE).exists():
            with contextlib.suppress(OSError):
                (folder / LOCK).unlink()


def _next_free_folder(name: str) -> Path:
    safe = re.sub(r'[\x00-\x1f/\\:*?"<>|]', "_", name).strip(". ")[:60] or "run"
    OUTPUTS.mkdir(exist_ok=True)
    for number in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            (folder := OUTPUTS / (safe if number == 1 else f"{safe}-{number}")).mkdir()
            break
    return folder


def finished_runs() -> list[Path]:
    """Under ./outputs, the newest first."""
    marks = [*OUTPUTS.glob(f"*/{METRICS}"), *OUTPUTS.glob(f"*/best/{METRICS}")]
    return [mark.parent for mark in sorted(marks, key=lambda mark: -mark.stat().st_mtime_ns)]


def find(run: Path | None, warns: bool = True) -> Path:
    """The folder or model file that a command's RUN argument means."""
    if run is None:
        if not (runs := finished_runs()):
            raise InputError(
                f"There is no finished run under ./{OUTPUTS}. Train one, or name a run's folder."
            )
        run = runs[0]
        log.info(f"Using {run}, the newest run.")
    if run.is_file() and run.suffix.lower() in TABLE_SUFFIXES:
        raise InputError(f"{run} is a table, where a run is expected. A table goes after --data.")
    if (found := next(filter(Path.exists, (run / "best", run, OUTPUTS / run)), None)) is None:
        raise InputError(f"{run}: no such run.{suggest(str(run), map(str, finished_runs()))}")
    if (found / SWEEP).exists():
        raise InputError(f"{found}: this is an unfinished sweep. {resume_hint(found)}")
    with contextlib.suppress(
        InputError
    ):  # a model file, or an unfinished run: whoever needs more of it will say so
        if warns and divergence(read_metrics(found)["findings"]):
            log.warning(
                f"{found}: its training diverged, so its model is the best from before then, and may be poor."
            )
    return found


def divergence(findings: Sequence[Mapping[str, Any]]) -> str | None:
    """From `metrics.json`: what the run says of how it diverged, if it did."""
    return next((finding["message"] for finding in findings if finding["code"] == "diverged"), None)


def resume_hint(folder: Path) -> str:
    command = "sweep" if (folder / SWEEP).exists() else "train"
    return f"Go on with: mlpcls {command} --resume {shell_word(folder)}"


def model_path(run: Path) -> Path:
    if run.is_dir() and not (run / MODEL).exists():
        resume = f" {resume_hint(run)}" if (run / RECORD).exists() else ""
        raise InputError(f"{run}: this run has no checkpoint ({MODEL}).{resume}")
    return run / MODEL if run.is_dir() else run


def write_record(folder: Path, config: Config, facts: Mapping[str, Any]) -> None:
    own = facts.get("own_module")
    remark = (
        f"# Trained with --model {own!r}, which takes the place of the network described here.\n"
        if own
        else ""
    )
    files.write_bytes(folder / CONFIG, (remark + to_yaml(config)).encode())
    files.write_json(
        folder / RECORD,
        {**facts, "format_version": files.FORMAT_VERSION, "config": config.to_dict()},
    )


def read_record(folder: Path) -> dict[str, Any]:
    return read_json(folder / RECORD, {"format_version", "config", "data", "dev", "test"})


def read_config(folder: Path) -> Config:
    """From the record, because people edit config.yaml to start their next run."""
    return loading.make_config(read_record(folder)["config"], str(folder / RECORD), folder)


def read_metrics(folder: Path) -> dict[str, Any]:
    read_record(folder)
    if not (folder / METRICS).exists():
        raise InputError(f"{folder}: this run is unfinished. {resume_hint(folder)}")
    return read_json(
        folder / METRICS, {"classes", "best_epoch", "findings", "train", "dev", "test", "baseline"}
    )


def was_trained_on(run: Path, table: Path) -> bool:
    path = read_config(run).dataset.path if (run / RECORD).exists() else None
    return path is not None and Path(path).resolve() == table.resolve()


def read_json(path: Path, keys: set[str]) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(
            f"{path.parent}: this needs a run's folder, and there is no {path.name} here."
        )
    try:
        content = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        content = {}
    files.require_known_version(content.get("format_version", files.FORMAT_VERSION), path)
    if keys <= content.keys():
        return content
    raise InputError(f"{path}: the file is cut short, damaged or not from mlpcls.")
