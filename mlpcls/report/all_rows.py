"""The command that trains a table's model again, with the rows that were kept for the test."""

from pathlib import Path
from typing import NamedTuple

from mlpcls.config.loading import Request
from mlpcls.config.overrides import split_assignment
from mlpcls.messages import shell_word
from mlpcls.runs import folders
from mlpcls.runs.records import Summary

SPLIT_KEY = "dataset.split"
SPLIT_WITH_FOLDS = "[1,0,0]"
SPLIT_WITHOUT_FOLDS = "[0.8,0.2,0]"  # a single network needs dev rows to pick its checkpoint


class Advice(NamedTuple):
    purpose: str
    command: str


def all_rows_advice(
    folder: Path, summary: Summary, request: Request | None = None
) -> Advice | None:
    """Return how to train without test rows, or None if the run has none to gain.

    The command repeats `request`, which is what the user typed, or else the stored config.
    """
    config = folders.read_config(folder)
    record = folders.read_record(folder)
    if config.is_lab or summary.divergence or not summary.test or record.get("has_test_file"):
        return None

    rows, split = "all rows", SPLIT_WITH_FOLDS
    if not summary.dev_is_held_out:
        rows, split = "the test rows too", SPLIT_WITHOUT_FOLDS

    words = ["mlpcls", "train", *_arguments(request or Request(str(folder / folders.CONFIG)))]
    own_module = record.get("own_module")
    if own_module:
        words += ["--model", own_module]
    words += ["--set", f"{SPLIT_KEY}={split}"]
    purpose = f"To train the final model on {rows}:"
    return Advice(purpose, " ".join(map(shell_word, words)))


def _arguments(request: Request) -> list[str]:
    """Return the words of the command line that made this request, without its split."""
    source = request.source
    if source.startswith("-"):  # which would be read as an option
        source = f"./{source}"
    words = [source]
    options = {"--target": request.target, "--minutes": request.minutes, "--device": request.device}
    for option, value in options.items():
        if value is not None:
            words += [option, str(value)]
    for assignment in request.sets:
        key, _ = split_assignment(assignment, "--set")
        if key != SPLIT_KEY:
            words += ["--set", assignment]
    return words
