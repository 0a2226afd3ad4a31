"""The run folder: making one, finding one, and reading what it holds."""

import contextlib
import errno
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
from mlpcls.model.custom.own_functions import keys_replaced_in

OUTPUTS = Path("outputs")
CONFIG = "config.yaml"
MODEL = "model.safetensors"
HISTORY = "history.csv"
ROWS = "rows.csv"
METRICS = "metrics.json"  # written last, so it marks a finished run
RECORD = "run.json"  # the format version, and fingerprints of the data
SPLITS = "splits.safetensors"  # each row's split and fold
STATE = "state.safetensors"  # only while unfinished
VIEW = "view.safetensors"  # what figures need
TABLE = "data.parquet"  # only where the run was trained on a data frame
REPORT = "report.html"  # of a run or a sweep
SWEEP = "sweep.json"  # only in the folder of an unfinished sweep
LOCK = ".lock"
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet")
# What a file system without locks reports, as on some network drives.
NO_LOCKS_HERE = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL)
FORBIDDEN_IN_NAMES = re.compile(r'[\x00-\x1f/\\:*?"<>|]')  # by Windows, which is the strictest
MAX_NAME_LENGTH = 60

RECORD_KEYS = {"format_version", "config", "data", "dev", "test"}
METRICS_KEYS = {"classes", "best_epoch", "findings", "train", "dev", "test", "baseline"}

log = logging.getLogger(__name__)


def require_unused(out: Path | None) -> None:
    """Refuse an `--out` that is a file, or a folder with something in it."""
    if out is None or not out.exists():
        return
    if not out.is_dir() or any(out.iterdir()):
        raise InputError(
            f"--out {out}: must be a new or empty folder, so that nothing is overwritten."
        )


@contextlib.contextmanager
def new_folder(name: str, out: Path | None) -> Iterator[Path]:
    """Make a folder that is this command's alone, and remove it again if it stays empty.

    Making it, or its lock file, is the atomic step that claims it.
    """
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
    """Lock a run's folder during the block, where the file system has locks.

    The system frees the lock when its process ends, however that happens.
    """
    import filelock

    # A soft lock would outlive a crash.
    lock = filelock.FileLock(folder / LOCK, timeout=0, fallback_to_soft=False)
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
    """Make the first of outputs/name, outputs/name-2 and so on that doesn't exist yet."""
    safe_name = FORBIDDEN_IN_NAMES.sub("_", name).strip(". ")[:MAX_NAME_LENGTH] or "run"
    OUTPUTS.mkdir(exist_ok=True)
    folder = OUTPUTS / safe_name
    number = 1
    while True:
        try:
            folder.mkdir()
            return folder
        except FileExistsError:
            number += 1
            folder = OUTPUTS / f"{safe_name}-{number}"


def finished_runs() -> list[Path]:
    """The finished runs under ./outputs, the newest first."""
    metrics_files = [*OUTPUTS.glob(f"*/{METRICS}"), *OUTPUTS.glob(f"*/best/{METRICS}")]
    metrics_files.sort(key=lambda path: path.stat().st_mtime_ns, reverse=True)
    return [path.parent for path in metrics_files]


def find(run: Path | None, warns: bool = True) -> Path:
    """The folder or model file that a command's RUN argument means."""
    if run is None:
        run = _newest_run()
    if run.is_file() and run.suffix.lower() in TABLE_SUFFIXES:
        raise InputError(f"{run} is a table, where a run is expected. A table goes after --data.")
    existing = [path for path in (run / "best", run, OUTPUTS / run) if path.exists()]
    if not existing:
        hint = suggest(str(run), map(str, finished_runs()))
        raise InputError(f"{run}: no such run.{hint}")
    found = existing[0]
    if (found / SWEEP).exists():
        raise InputError(f"{found}: this is an unfinished sweep. {resume_hint(found)}")
    if warns:
        _warn_if_diverged(found)
    return found


def _newest_run() -> Path:
    runs = finished_runs()
    if not runs:
        raise InputError(
            f"There is no finished run under ./{OUTPUTS}. Train one, or name a run's folder."
        )
    log.info(f"Using {runs[0]}, the newest run.")
    return runs[0]


def _warn_if_diverged(run: Path) -> None:
    try:
        findings = read_metrics(run)["findings"]
    except InputError:  # a model file, or an unfinished run: whoever needs more of it will say so
        return
    if divergence(findings):
        log.warning(
            f"{run}: its training diverged, so its model is the best from before then, "
            "and may be poor."
        )


def divergence(findings: Sequence[Mapping[str, Any]]) -> str | None:
    """What the findings in `metrics.json` say of how the run diverged, if it did."""
    for finding in findings:
        if finding["code"] == "diverged":
            return finding["message"]
    return None


def resume_hint(folder: Path) -> str:
    """A sentence with the command that finishes an interrupted run or sweep."""
    command = "sweep" if (folder / SWEEP).exists() else "train"
    return f"Go on with: mlpcls {command} --resume {shell_word(folder)}"


def model_path(run: Path) -> Path:
    """The model file in a run's folder. `run` may also be that file itself."""
    if not run.is_dir():
        return run
    if not (run / MODEL).exists():
        message = f"{run}: this run has no checkpoint ({MODEL})."
        if (run / RECORD).exists():
            message += f" {resume_hint(run)}"
        raise InputError(message)
    return run / MODEL


def write_record(folder: Path, config: Config, facts: Mapping[str, Any]) -> None:
    """Write `config.yaml` for people, and `run.json` with the config and further facts."""
    remarks = ""
    if facts.get("own_module"):
        remarks += (
            f"# Trained with --model {facts['own_module']!r}, "
            "which takes the place of the network described here.\n"
        )
    left_out = keys_replaced_in(facts.get("own_functions", ""))
    if left_out:
        remarks += f"# Trained with {facts['own_functions']!r}, whose keys are left out here.\n"
    settings = {key: value for key, value in config.to_dict().items() if key not in left_out}
    files.write_bytes(folder / CONFIG, (remarks + to_yaml(config, left_out)).encode())
    record = {**facts, "format_version": files.FORMAT_VERSION, "config": settings}
    files.write_json(folder / RECORD, record)


def read_record(folder: Path) -> dict[str, Any]:
    return read_json(folder / RECORD, RECORD_KEYS)


def read_config(folder: Path) -> Config:
    """The run's config from its record, because people edit config.yaml to start their next run."""
    return loading.make_config(read_record(folder)["config"], str(folder / RECORD), folder)


def replaced_keys(folder: Path) -> frozenset[str]:
    """The keys that the user's loss or optimizer replaced. `read_config` gives them defaults."""
    return keys_replaced_in(read_record(folder).get("own_functions", ""))


def read_metrics(folder: Path) -> dict[str, Any]:
    """The contents of a finished run's `metrics.json`."""
    read_record(folder)  # which refuses a folder that is no run
    if not (folder / METRICS).exists():
        raise InputError(f"{folder}: this run is unfinished. {resume_hint(folder)}")
    return read_json(folder / METRICS, METRICS_KEYS)


def read_json(path: Path, keys: set[str]) -> dict[str, Any]:
    """Read one of a run's JSON files, and refuse it unless it has these keys."""
    if not path.is_file():
        raise InputError(
            f"{path.parent}: this needs a run's folder, and there is no {path.name} here."
        )
    try:
        content = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        content = {}
    files.require_known_version(content.get("format_version", files.FORMAT_VERSION), path)
    if not keys <= content.keys():
        raise InputError(f"{path}: the file is cut short, damaged or not from mlpcls.")
    return content
