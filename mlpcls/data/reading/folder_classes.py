"""Finds the class and the split of each image or text file from the names of its folders."""

import collections
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from mlpcls.data.reading.listing import Kind, Listing, divide, split_of_name
from mlpcls.messages import brief

# A folder with fewer files is too small for a class, if the one beside it holds class folders.
MIN_CLASS_FILES = 5
OTHER_WAY = {  # to give the labels
    "images": "train on a CSV file with a column of the images' paths and one of their labels",
    "texts": "train on a CSV file with a column of the texts and one of their labels",
}

# For each file, the names of those folders on its path that are not yet explained.
Folders = Mapping[str, tuple[str, ...]]


def list_classes(path: Path, kind: Kind, files: list[str]) -> Listing:
    """Return the listing of files that lie in a folder for each class, and perhaps each split."""
    folders = _without_wrappers({file: tuple(file.split("/")[:-1]) for file in files})
    by_split = _by_split(folders)
    labels: dict[str, str] = {}
    for in_split in by_split.values():
        labels |= _labels(in_split)

    classes = set(_labels(by_split["train"]).values())
    labelled_splits = set()
    splits: dict[str, str] = {}
    for split, in_split in by_split.items():
        splits |= dict.fromkeys(in_split, split)
        if not classes.isdisjoint(_labels(in_split).values()):
            labelled_splits.add(split)
        else:  # such as test/unknown/1.png
            labels = {file: label for file, label in labels.items() if file not in in_split}

    listing = divide(path, kind, splits, labelled_splits)
    ambiguity = _find_ambiguity(by_split["train"], classes, kind)
    if ambiguity:
        return replace(listing, problem=ambiguity)
    if len(classes) < 2:
        problem = (
            f"its {kind} are not in a subfolder for each class. Put each class in a folder of its "
            f"own, or {OTHER_WAY[kind]}."
        )
        listing = replace(listing, problem=problem)
    return replace(listing, labels=labels)


def _labels(folders: Folders) -> dict[str, str]:
    """Return the class of each file that has one, which is the first of its folders."""
    return {file: names[0] for file, names in folders.items() if names}


def _without_wrappers(folders: Folders) -> Folders:
    """Remove the folders that only hold all the others, as unpacking an archive leaves them.

    A stray file beside such a folder is left with no folders, and so with no class.
    """
    while True:
        sizes = collections.Counter(_labels(folders).values())
        if not sizes:
            return folders
        (largest, _), *others = sizes.most_common()
        inside = {file: names[1:] for file, names in folders.items() if names[:1] == (largest,)}
        holds_folders = len(_labels(inside)) > len(inside) / 2
        has_rival = any(size >= MIN_CLASS_FILES or split_of_name(name) for name, size in others)
        if has_rival or not holds_folders:
            return folders
        folders = dict.fromkeys(folders, ()) | inside


def _by_split(folders: Folders) -> dict[str, Folders]:
    """Group the files by the splits that their folders name, and leave out those in no split.

    Without such folders all files are for training. A class may be called "train" or "valid" too,
    so the training folder counts only beside another split, or if it holds classes itself.
    """
    by_split: dict[str, dict[str, tuple[str, ...]]] = collections.defaultdict(dict)
    split_by_name = {name: split_of_name(name) for name in set().union(*folders.values())}
    for file, names in folders.items():
        for depth, name in enumerate(names):
            split = split_by_name[name]
            if split is not None:
                by_split[split][file] = names[:depth] + names[depth + 1 :]
                break

    unwrapped = {split: _without_wrappers(in_split) for split, in_split in by_split.items()}
    if "train" in unwrapped:
        n_classes = len(set(_labels(unwrapped["train"]).values()))
        if len(unwrapped) > 1 or n_classes > 1:
            return unwrapped
    return {"train": folders}


def _find_ambiguity(folders: Folders, classes: set[str], kind: Kind) -> str:
    """Say which other folders could be the classes, or return "".

    Names that recur in two places could, such as cat and dog under both north and south.
    """
    parents_by_name = collections.defaultdict(set)
    for names in set(folders.values()):
        for depth, name in enumerate(names[:2]):
            parents_by_name[name].add(names[:depth])
    recurring = sorted(name for name, parents in parents_by_name.items() if len(parents) > 1)
    if len(recurring) > 1:
        return (
            f"the classes could be {brief(sorted(classes))}, or the folders that recur in them: "
            f"{brief(recurring)}. Name the one folder that holds the classes, and give any "
            f"test folder as dataset.test_path. Or {OTHER_WAY[kind]}."
        )
    return ""
