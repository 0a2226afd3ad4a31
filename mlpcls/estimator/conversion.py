"""The estimator's `X` as mlpcls's tables. polars reads it, in a subprocess if a fork has broken it here."""

import functools
import logging
import logging.handlers
import multiprocessing
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

from mlpcls.config.schema import DataSpec, ReadOptions
from mlpcls.data import arrays, load
from mlpcls.data.dataset import Data
from mlpcls.data.encoding import Encoder
from mlpcls.data.reading.frames import frame_table
from mlpcls.data.reading.table import Table
from mlpcls.errors import InputError
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.inference import encode_chunks

IMPORTING_PID = os.getpid()
PROBE_SECONDS = 1.0

Value = TypeVar("Value")


def training_data(
    X: Any, labels: tuple[list[str], np.ndarray], weights: np.ndarray | None, spec: DataSpec
) -> Data:
    table = frame_table(X)
    frame = next(table.chunks, pl.DataFrame())
    if len(frame) != len(labels[1]):
        raise InputError(
            f"X and y have inconsistent numbers of samples: {len(frame):,} and {len(labels[1]):,}."
        )
    target = "target"
    while target in table.names:
        target += "_"
    data = load.load_table(
        lambda: replace(table, chunks=iter([frame])), spec, target, labels, weights=weights
    )
    # An array's columns are all features: there are no names to show otherwise. So is a lone column of numbers.
    is_lone_number = [type(column) for column in data.columns.values()] == [np.ndarray]
    return (
        replace(data, declared=frozenset(data.columns))
        if is_lone_number or not table.has_header
        else data
    )


def encoded_rows(X: Any, classifier: Classifier) -> tuple[np.ndarray, list[str]]:
    """With X's columns in order, each under the name that the encoder has for it."""
    encoder = classifier.encoder
    if classifier.class_sizes is None and hasattr(X, "select_dtypes"):
        X = _format_1_durations(X, encoder)
    if (
        encoder.vectors
        and len(encoder.formats) == 1
        and getattr(X, "ndim", 0) > 1
        and not hasattr(X, "columns")
    ):
        X = arrays.as_frame(X, None, encoder.target, list(encoder.formats))
    table = _with_training_names(frame_table(X), encoder)
    inputs = np.concatenate(
        [inputs for _, inputs in encode_chunks(classifier, table, ReadOptions())]
    )
    trained_names = {own: name for name, own in table.lookup_all(encoder.formats).items()}
    return inputs, [trained_names.get(own, own) for own in table.names]


def _format_1_durations(frame: Any, encoder: Encoder) -> Any:
    """Such a model learnt pandas' durations as categories, under NumPy's words for them, such as "86400 seconds"."""
    names = [
        each.name
        for each in encoder.categories
        if each.name in frame and frame[each.name].dtype.kind == "m"
    ]
    texts = {
        name: np.where(frame[name].isna(), "", list(map(str, frame[name].to_numpy())))
        for name in names
    }
    return frame.assign(**texts)


def feature_names(encoder: Encoder) -> list[str]:
    return [name for name in encoder.layout if name != encoder.target]


def was_given_names(encoder: Encoder) -> bool:
    return any(
        name not in (f"column_{place}", encoder.target) for place, name in enumerate(encoder.layout)
    )


def _with_training_names(table: Table, encoder: Encoder) -> Table:
    """Columns are matched by name where both sides have names, and otherwise by position."""
    if table.has_header and (was_given_names(encoder) or table.lookup_all(encoder.formats)):
        return table
    names = feature_names(encoder)
    if len(table.names) != len(names):
        raise InputError(
            f"X has {len(table.names)} features, but MLPClassifier is expecting {len(names)} features as input."
        )
    by_number = {str(place): name for place, name in enumerate(names)}
    if by_number.keys() == set(
        table.names
    ):  # a frame that was made from an array, and perhaps reordered since
        names = [by_number[number] for number in table.names]
    return table if names == table.names else table.renamed(names)


@functools.cache
def polars_works(pid: int) -> bool:
    """Its threads don't survive a fork, so it deadlocks in the child if the parent has used it. Only a try can tell."""
    if pid == IMPORTING_PID and multiprocessing.parent_process() is None:
        return True
    probe = threading.Thread(
        target=lambda: pl.DataFrame({"x": [1, 1]}).group_by("x").len(), daemon=True
    )
    probe.start()
    probe.join(PROBE_SECONDS)
    return not probe.is_alive()


def call_with_polars(function: Callable[..., Value], X: Any, *arguments: Any) -> Value:
    """Call it here if polars works here, and otherwise in a subprocess that lasts as long as this process."""
    if polars_works(os.getpid()):
        return function(X, *arguments)
    is_polars = isinstance(X, pl.DataFrame)  # which would need its threads to pickle itself
    request = (
        function,
        X.to_dict(as_series=False) if is_polars else X,
        dict(X.schema) if is_polars else None,
    )
    process, lock = _subprocess(os.getpid())
    with lock:
        try:
            pickle.dump((*request, arguments), process.stdin)
            process.stdin.flush()
            result, records = pickle.load(process.stdout)
        except BaseException:  # the next call must not get this one's answer
            process.kill()
            _subprocess.cache_clear()
            raise
    for record in records:
        if (logger := logging.getLogger(record.name)).isEnabledFor(record.levelno):
            logger.handle(record)
    if isinstance(result, Exception):
        raise result
    return result


@functools.cache
def _subprocess(pid: int) -> tuple[Any, threading.Lock]:
    """`multiprocessing` would not let a pool's worker have children."""
    command = [sys.executable, "-c", f"from {__name__} import serve; serve()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
    ), threading.Lock()


def serve() -> None:
    """The subprocess: it answers each call with the result and the log records, until its input is closed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the worker handles Ctrl-C
    records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    logging.getLogger("mlpcls").addHandler(logging.handlers.QueueHandler(records))
    logging.getLogger("mlpcls").setLevel(logging.INFO)
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        function, X, schema, arguments = pickle.load(sys.stdin.buffer)
        try:
            result = function(X if schema is None else pl.DataFrame(X, schema), *arguments)
        except Exception as error:
            result = error
        pickle.dump((result, [records.get() for _ in range(records.qsize())]), sys.stdout.buffer)
        sys.stdout.buffer.flush()
