"""A scikit-learn estimator over the same path as the command line."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_array, check_is_fitted, validate_data

from mlpcls import limits
from mlpcls.config import loading
from mlpcls.config.schema import Config, Reading
from mlpcls.data import load
from mlpcls.data.reading.table import Table, frame_table
from mlpcls.errors import InputError
from mlpcls.model.classifier import Classifier
from mlpcls.model.predicting import predict_chunks
from mlpcls.runs import folders
from mlpcls.training.experiment import design
from mlpcls.training.fit import fit
from mlpcls.training.problem import prepare


class MLPClassifier(ClassifierMixin, BaseEstimator):
    """An MLP classifier for arrays and data frames, text columns and gaps included.

    `preset`, `hidden_size`, `lr`, `epochs` and `device` are the config keys of those names; None leaves one to the
    preset. `random_state` is `seed`. `settings` holds any other keys, such as `{"dropout": 0.2, "dataset.drop": "id"}`.
    `fit` sets no rows aside for a test. Afterwards `module_` is the `nn.Module`, and `config_` the resolved config.
    """

    def __init__(
        self,
        preset: str = "tabular",
        hidden_size: int | list[int] | tuple[int, ...] | None = None,
        lr: float | None = None,
        epochs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        device: str = "auto",
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.preset = preset
        self.hidden_size = hidden_size
        self.lr = lr
        self.epochs = epochs
        self.random_state = random_state
        self.device = device
        self.settings = settings

    def fit(self, X: Any, y: Any) -> "MLPClassifier":
        validate_data(self, X := _checked(X), y, skip_check_array=True)
        assert_all_finite(y := column_or_1d(y, warn=True), input_name="y")
        check_consistent_length(X, y)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        limits.require_at_most(len(classes), limits.CLASSES, "y: classes")
        if len(classes) < 2:
            raise InputError("y has only one class. A classifier needs two or more.")

        frame = _as_frame(X)
        target = "target"
        while target in frame.columns:
            target += "_"
        config, frame = self._config(target), frame.with_columns(pl.Series(target, codes))
        labels = [str(label) for label in classes], codes
        data = load.load_table(lambda: _table(frame), config.dataset, target, labels)
        if not hasattr(X, "columns"):  # an array's columns are all features: there are no names to show otherwise
            data = dataclasses.replace(data, declared=frozenset(data.columns))
        problem = prepare(config, data)
        experiment = design(config, problem)
        (fitted,) = fit([experiment], problem)
        fitted.raise_if_diverged()
        self.config_ = experiment.config
        return self._adopt(dataclasses.replace(fitted.classifier, label_type=np.array(classes.tolist()).dtype.kind))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """A data frame's columns are matched by name, and an array's by position."""
        check_is_fitted(self)
        frame, encoder = _as_frame(X := _checked(X)), self.classifier_.encoder
        by_name = hasattr(X, "columns") and hasattr(self, "feature_names_in_")
        if not by_name:
            if frame.width != self.n_features_in_:
                raise InputError(
                    f"X has {frame.width} features, but MLPClassifier is expecting {self.n_features_in_} features as "
                    "input."
                )
            frame.columns = [name for name in encoder.layout if name != encoder.target]
        # In doubles, so that a row's result doesn't depend on its batch even in the last digits of a float.
        parts = [dataclasses.replace(part, weights=part.weights.astype(float)) for part in self.classifier_.parts]
        exact = dataclasses.replace(self.classifier_, parts=parts)
        return np.concatenate([part for _, part in predict_chunks(exact, _table(frame), Reading())])

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def encode(self, X: Any) -> np.ndarray:
        """A data frame's rows as `module_` takes them."""
        check_is_fitted(self)
        encoder = self.classifier_.encoder
        chunks = load.read_like(_table(_as_frame(_checked(X))), encoder.formats, Reading())
        return np.concatenate([encoder.encode(columns) for _, columns in chunks])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file that the command line reads."""
        check_is_fitted(self)
        self.classifier_.save(Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "MLPClassifier":
        """A fitted estimator from a model file or a run's folder."""
        loaded = cls()._adopt(Classifier.load(folders.model_path(Path(path))))
        names = [name for name in loaded.classifier_.encoder.layout if name != loaded.classifier_.encoder.target]
        loaded.n_features_in_ = len(names)
        if not names[0].startswith("column_") or not names[-1].startswith("column_"):
            loaded.feature_names_in_ = np.array(names, object)
        return loaded

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _adopt(self, classifier: Classifier) -> "MLPClassifier":
        self.classifier_ = classifier
        self.module_ = classifier.module
        parse: Any = {"i": int, "u": int, "f": float, "b": lambda text: text == "True"}.get(classifier.label_type, str)
        self.classes_ = np.array([parse(text) for text in classifier.classes])
        return self

    def _config(self, target: str) -> Config:
        is_seed = isinstance(self.random_state, int | np.integer)
        seed = self.random_state if is_seed else check_random_state(self.random_state).randint(2**31)
        named = {key: getattr(self, key) for key in ("preset", "hidden_size", "lr", "epochs", "device")}
        settings = {"dataset": {"path": "X", "target": target, "split": [0.8, 0.2, 0]}, "seed": seed}
        changes = dict(self.settings or {}) | {key: value for key, value in named.items() if value is not None}
        changes |= {f"dataset.{key}": value for key, value in changes.pop("dataset", {}).items()}
        if isinstance(weights := changes.get("class_weight"), Mapping):
            changes["class_weight"] = {str(label): weight for label, weight in weights.items()}
        return loading.make_config(loading.override(settings, changes), "MLPClassifier")


def _checked(X: Any) -> Any:
    if hasattr(X, "columns"):
        return X
    return check_array(
        np.array(X, object) if isinstance(X, list) else X, dtype=None, ensure_all_finite=False, input_name="X"
    )


def _as_frame(X: Any) -> pl.DataFrame:
    """Column by column, which needs no pyarrow."""
    if isinstance(X, pl.DataFrame):
        return X.clone()
    if not hasattr(X, "columns"):
        return pl.DataFrame([_series(f"column_{j}", column, None) for j, column in enumerate(X.T)])
    names = [name if isinstance(name, str) else f"column_{j}" for j, name in enumerate(X.columns)]
    columns = (X.iloc[:, j] for j in range(len(names)))
    return pl.DataFrame(
        [_series(name, each.to_numpy(), each.isna().to_numpy()) for name, each in zip(names, columns, strict=True)]
    )


def _series(name: str, values: np.ndarray, is_gap: np.ndarray | None) -> pl.Series:
    if values.dtype.kind in "iuf":
        return pl.Series(name, values.astype(float) if values.dtype.kind == "f" else values)
    texts = pl.Series(name, ["" if value is None else str(value) for value in values], pl.String)
    return texts if is_gap is None else texts.scatter(np.flatnonzero(is_gap), "")


def _table(frame: pl.DataFrame) -> Table:
    return frame_table([frame], frame.columns, "X")
