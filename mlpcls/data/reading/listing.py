"""Data that comes in pieces: the files of a folder, or the arrays of an `.npz` file."""

import logging
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from mlpcls import limits
from mlpcls.messages import brief, count

# The columns that a table of files or arrays gets.
FILE = "file"
LABEL = "label"

SPLIT_BY_WORD = {
    **dict.fromkeys(["train", "training", "trainset"], "train"),
    **dict.fromkeys(["dev", "val", "valid", "validation"], "dev"),
    **dict.fromkeys(["test", "testing", "testset"], "test"),
}
WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")  # also in seg_train, train2017 and XTrain
HIDDEN_FOLDER_PREFIXES = (".", "__")
HIDDEN_FILE_PREFIXES = (".", "~$")  # the latter marks a workbook that is open in Excel
MAX_LISTED_FILES = 3  # in a message

Kind = Literal["arrays", "images", "texts", "tables"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Listing:
    """The pieces of a data set, each with its split and any label. None has been read yet."""

    path: Path
    kind: Kind
    train: list[str]  # paths within the folder, or the names of arrays
    test: list[str]
    has_test_labels: bool
    labels: dict[str, str] = field(default_factory=dict)  # image or text file -> its class
    columns: dict[str, list[str]] = field(default_factory=dict)  # table -> its columns
    images: list[str] = field(default_factory=list)  # many beside tables, which may name them
    skipped: dict[str, list[str]] = field(default_factory=dict)  # reason -> files
    problem: str = ""  # why it can't be trained on, and what to do

    @property
    def folder(self) -> Path:
        """The folder that the files' paths start from."""
        if self.path.is_dir():
            return self.path
        return self.path.parent


def files_in(folder: Path) -> list[str]:
    """Return the sorted paths of the files in a folder and its subfolders, relative to it.

    Hidden files are left out, and so are the folders of runs and other models.
    """
    files: list[str] = []
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        holds_model = here != folder and any(name.endswith(".safetensors") for name in names)
        if holds_model or _links_upwards(here):
            subfolders.clear()
            continue
        subfolders[:] = [name for name in subfolders if not name.startswith(HIDDEN_FOLDER_PREFIXES)]
        prefix = "".join(f"{name}/" for name in here.relative_to(folder).parts)
        files += [prefix + name for name in names if not name.startswith(HIDDEN_FILE_PREFIXES)]
        limits.require_at_most(len(files), limits.FILES, f"{folder}: files in a folder")
    return sorted(files)


def _links_upwards(folder: Path) -> bool:
    """Return whether this is a link to a folder that contains it, which would be a loop."""
    return folder.is_symlink() and folder.parent.resolve().is_relative_to(folder.resolve())


def split_of_name(name: str) -> str | None:
    """Return "train", "dev" or "test" if a word of a file's or a folder's name says so.

    The last such word counts, so `blood_test_train.csv` is a training file.
    """
    for word in reversed(WORD.findall(name)):
        if word.lower() in SPLIT_BY_WORD:
            return SPLIT_BY_WORD[word.lower()]
    return None


def split_of_path(path: str) -> str | None:
    """Return the split that the outermost name in a relative path says, if any does."""
    for name in path.split("/"):
        split = split_of_name(name)
        if split is not None:
            return split
    return None


def divide(
    path: Path, kind: Kind, splits: Mapping[str, str | None], labelled: Collection[str | None]
) -> Listing:
    """Divide pieces into training and test by their splits, of which those `labelled` have labels.

    A dev split tests if no test split can, and otherwise joins the training rows.
    """
    tested = "test"
    if "dev" in labelled and "test" not in labelled:
        tested = "dev"
    train = [name for name, split in splits.items() if split not in ("test", tested)]
    test = [name for name, split in splits.items() if split == tested]
    return Listing(path, kind, train, test, has_test_labels=tested in labelled)


def report_training_files(listing: Listing, uses_test: bool) -> None:
    """Tell the user which of a folder's files are skipped, and then in the plan which are used."""
    report_skipped(listing.path, listing.skipped)
    if listing.kind != "tables":
        strays = [file for file in listing.train if file not in listing.labels]
        report_skipped(listing.path, {"outside the classes' folders": strays})
    found = _describe(listing, listing.train)
    if uses_test and listing.test:
        found += f" to train on, and {_describe(listing, listing.test)} to test"
    elif not listing.has_test_labels:
        report_skipped(listing.path, {"for testing, but without labels": listing.test})
    log.info(f"{'Folder':12}{found}")


def _describe(listing: Listing, files: list[str]) -> str:
    """Name some tables, or count some images or texts and name their folders."""
    if listing.kind == "tables":
        return brief(files, MAX_LISTED_FILES)
    files = [file for file in files if file in listing.labels]
    patterns = sorted({_with_any_class(file, listing.labels[file]) for file in files})
    noun = listing.kind.removesuffix("s")
    return f"{count(len(files), noun)} in {brief(patterns, MAX_LISTED_FILES)}"


def _with_any_class(file: str, label: str) -> str:
    """Return a file's folder with a star for its class: train/*/ for train/cat/1.png."""
    before, _, after = f"/{file}".rpartition(f"/{label}/")
    subfolders, slash, _ = after.rpartition("/")
    return f"{before}/*/{subfolders}{slash}".removeprefix("/")


def report_skipped(origin: Path | str, skipped: Mapping[str, list[str]]) -> None:
    """Warn of the files that are not used, with the reason for each."""
    for reason, files in skipped.items():
        if files:
            log.warning(
                f"{origin}: skipped {count(len(files), 'file')} {reason}: "
                f"{brief(files, MAX_LISTED_FILES)}."
            )
