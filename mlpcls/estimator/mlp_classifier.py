"""`MLPClassifier`. Only `fit` and `module_` import PyTorch."""

import dataclasses
import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
from pydantic_core import to_jsonable_python
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_array, check_is_fitted

from mlpcls import limits
from mlpcls.config import loading
from mlpcls.config.overrides import as_changes, by_label_name, override
from mlpcls.config.schema import Config, CostSettings, ResolvedConfig
from mlpcls.config.validation import validate
from mlpcls.cores import usable_cores
from mlpcls.data import arrays
from mlpcls.errors import InputError
from mlpcls.estimator import conversion
from mlpcls.estimator.polars_process import call_with_polars
from mlpcls.explain import shapley
from mlpcls.messages import brief
from mlpcls.migrations import pickles
from mlpcls.model.custom.loading import Builder
from mlpcls.prediction import model_file
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.model_file import load_classifier, save_classifier
from mlpcls.runs import folders
from mlpcls.runs.records import PlotInputs

if TYPE_CHECKING:
    from torch import nn

WHOLE_NUMBER = re.compile(r"([-+]?(?:0|[1-9][0-9]{0,17}))(?:\.0+)?")  # 007 is a code, and no number

log = logging.getLogger(__name__)


class MLPClassifier(ClassifierMixin, BaseEstimator):
    """An MLP classifier for arrays and data frames, with text, dates and missing values.

    `preset`, `hidden_size`, `lr`, `epochs`, `device` and `costs` are the config keys of those names; None leaves one to
    the preset. `random_state` is `seed`, and `n_jobs` is `threads`. `settings` holds any other keys, such as
    `{"dropout": 0.2, "dataset.drop": "id"}`. `costs` and `n_jobs` may be changed without fitting again.

    `fit` sets no rows aside for a test. Afterwards `config_` is the resolved config, `history_` has each epoch's loss
    and accuracy, and `module_` is the `nn.Module`.
    """

    config_: Config
    _module: "nn.Module | None"

    def __init__(
        self,
        preset: str = "tabular",
        hidden_size: int | list[int] | tuple[int, ...] | None = None,
        lr: float | None = None,
        epochs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
        device: str = "auto",
        settings: Mapping[str, Any] | None = None,
        costs: Mapping[Any, float] | str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.preset = preset
        self.hidden_size = hidden_size
        self.lr = lr
        self.epochs = epochs
        self.random_state = random_state
        self.device = device
        self.settings = settings
        self.costs = costs
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`sample_weight` weighs each row in the loss and in the dev scores. A row with weight 0 is left out."""
        from mlpcls.ensemble.fit import fit
        from mlpcls.planning.encoded_dataset import encode_dataset
        from mlpcls.planning.experiment import build_experiment

        X = _checked(X)
        classes, codes = _classes_and_codes(y)
        weights = _checked_weights(sample_weight, codes)
        config = self._config()
        names = [str(label) for label in classes]
        data = call_with_polars(
            conversion.training_data, X, (names, codes), weights, config.dataset
        )
        encoded = encode_dataset(config, data)
        if data.repeats:
            log.warning(f"X: {data.repeats}.")
        asked = ("listed in drop", "group", "order", "weight")
        if unasked := [
            f"{name} ({why})" for name, why in encoded.encoder.dropped.items() if why not in asked
        ]:
            log.warning(f"X: dropped {brief(unasked, 12)}.")
        (fitted,) = fit([build_experiment(config, encoded)], encoded)
        fitted.raise_if_diverged()
        self.config_ = fitted.experiment.config
        self.history_ = fitted.main_result.history.to_dict()
        return self._set_fitted(
            dataclasses.replace(fitted.classifier, label_type=_label_type(classes))
        )

    def predict(self, X: Any) -> np.ndarray:
        """The class with the largest cost × probability."""
        log_probabilities = self.predict_log_proba(X)
        return self.classes_[self._with_current_costs().decide(log_probabilities)]

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        inputs = self.encode(X)
        return self._with_current_threads().log_probabilities(inputs)

    def explain(self, X: Any) -> np.ndarray:
        """Each column's Shapley value for each probability, `[rows, columns, classes]`, with the columns in X's order.

        Over a row's columns, the values add up to its probabilities minus `typical_proba_`.
        """
        inputs, columns = self._read(X)
        return shapley.shapley_values(self._with_current_threads(), inputs, columns)

    def encode(self, X: Any) -> np.ndarray:
        """The rows as `module_` takes them. Frames and dicts are matched by name, and arrays by position."""
        return self._read(X)[0]

    @property
    def typical_proba_(self) -> np.ndarray:
        check_is_fitted(self)
        return shapley.base_probabilities(self.classifier_)

    @property
    def module_(self) -> "nn.Module":
        """Built when first asked for."""
        check_is_fitted(self)
        if self._module is None:
            self._module = self.classifier_.module
        return self._module

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file that the command line reads."""
        check_is_fitted(self)
        parameters = self.get_params()
        if isinstance(self.random_state, np.random.RandomState):
            parameters["random_state"] = self.config_.seed
        plain = to_jsonable_python(parameters, fallback=lambda value: np.asarray(value).tolist())
        classifier = dataclasses.replace(self._with_current_costs(), parameters=plain)
        save_classifier(classifier, Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str], model: Builder | None = None) -> Self:
        """A fitted estimator from a model file or a run's folder. `model` is your own module, if it trained one."""
        found = folders.find(Path(path))
        classifier = load_classifier(folders.model_path(found), model)
        loaded = cls(**classifier.parameters or {})
        if classifier.costs is not None and loaded.costs != "balanced":
            costs = zip(_typed_classes(classifier).tolist(), classifier.costs.tolist(), strict=True)
            loaded.costs = {label: cost for label, cost in costs if cost != 1}
        if (found / folders.METRICS).exists() and (found / folders.VIEW).exists():
            loaded.config_ = folders.read_config(found)
            loaded.history_ = PlotInputs.load(found).history.to_dict()
            loaded.settings = loaded.config_.model_dump(
                mode="json", exclude={"dataset", "costs", "device"}
            )
            loaded.set_params(
                preset=loaded.settings.pop("preset"), random_state=loaded.settings.pop("seed")
            )
        return loaded._set_fitted(classifier)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model as its file does, so that later releases can read it."""
        state = dict(super().__getstate__())
        if "config_" in state:
            state["config_"] = self.config_.to_dict()
        if "classifier_" in state:
            state["classifier_"] = model_file.to_stored(self.classifier_)
            state["_builder"] = getattr(self.classifier_.architecture, "builder", None)
            state["_module"] = None
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = pickles.migrate_estimator(state)
        if "config_" in state:
            state["config_"] = ResolvedConfig.model_validate(state["config_"])
        if "classifier_" in state:
            arrays, details = state["classifier_"]
            state["classifier_"] = model_file.from_stored(arrays, details, state.pop("_builder"))
        super().__setstate__(state)

    def __dir__(self) -> list[str]:
        """A notebook's display evaluates every name listed here, and these two are slow or may raise."""
        return [name for name in super().__dir__() if name not in ("module_", "typical_proba_")]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classifier_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    def _set_fitted(self, classifier: Classifier) -> Self:
        self.classifier_ = classifier
        self.classes_ = _typed_classes(classifier)
        names = conversion.feature_names(classifier.encoder)
        self.n_features_in_ = len(names)
        if conversion.was_given_names(classifier.encoder):
            self.feature_names_in_ = np.array(names, object)
        elif hasattr(self, "feature_names_in_"):  # of an earlier fit
            del self.feature_names_in_
        self._module = None
        self._fitted_costs = by_label_name(self.costs)
        return self

    def _read(self, X: Any) -> tuple[np.ndarray, list[str]]:
        check_is_fitted(self)
        without_weights = dataclasses.replace(
            self.classifier_, ensembles=[]
        )  # which another process needn't be sent
        X, *_ = arrays.examples_of(X) or [X]
        X = (
            X if self.classifier_.encoder.vectors else _checked(X)
        )  # which would refuse a stack of images
        return call_with_polars(conversion.encoded_rows, X, without_weights)

    def _with_current_costs(self) -> Classifier:
        """The model's own costs hold until the parameter is changed."""
        if (costs := by_label_name(self.costs)) == self._fitted_costs:
            return self.classifier_
        return self.classifier_.with_costs(
            validate(CostSettings, {"costs": costs}, "MLPClassifier").costs
        )

    def _with_current_threads(self) -> Classifier:
        return dataclasses.replace(self.classifier_, threads=self._threads())

    def _threads(self) -> int | None:
        """As in scikit-learn, −1 is all cores and −2 all but one."""
        if self.n_jobs is None or self.n_jobs == -1:
            return None
        return self.n_jobs if self.n_jobs >= 0 else max(1, usable_cores(None) + 1 + self.n_jobs)

    def _config(self) -> Config:
        is_seed = isinstance(self.random_state, int | np.integer)
        seed = (
            self.random_state if is_seed else check_random_state(self.random_state).randint(2**31)
        )
        named = {
            key: getattr(self, key)
            for key in ("preset", "hidden_size", "lr", "epochs", "device", "costs")
        }
        named["threads"] = self._threads()
        changes = dict(self.settings or {}) | {
            key: value for key, value in named.items() if value is not None
        }
        usual = {"dataset": {"path": "X", "target": "target", "split": [0.8, 0.2, 0]}, "seed": seed}
        return loading.make_config(override(usual, as_changes(changes)), "MLPClassifier")


def _checked(X: Any) -> Any:
    """Arrays get scikit-learn's own checks, whose messages its users know."""
    is_records = isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], Mapping)
    is_dict = isinstance(X, Mapping) and not sparse.issparse(
        X
    )  # one kind of sparse matrix is a dict
    if isinstance(X, pl.DataFrame) or hasattr(X, "iloc") or is_dict or is_records:
        return X
    array = np.array(X, object) if isinstance(X, list) else X
    return check_array(array, dtype=None, ensure_all_finite=False, input_name="X")


def _classes_and_codes(y: Any) -> tuple[np.ndarray, np.ndarray]:
    if (
        hasattr(y, "isna") and y.ndim == 1 and not y.isna().any()
    ):  # scikit-learn would turn pandas' types into floats
        y = y.tolist()
    y = column_or_1d(y, warn=True)
    assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    limits.require_at_most(len(classes), limits.CLASSES, "y: classes")
    if len(classes) < 2:
        raise InputError("y has only one class. A classifier needs two or more.")
    return classes, codes


def _label_type(classes: np.ndarray) -> str:
    """A model file holds its classes as text, with NumPy's letter for their type."""
    kind = np.array(classes.tolist()).dtype.kind
    return kind if kind in "iufb" else "O"


def _typed_classes(classifier: Classifier) -> np.ndarray:
    """The command line knows no type, and writes "U". Its labels are integers if they all look like them."""
    classes = classifier.classes
    if classifier.label_type == "b":
        return np.array([text.lower() == "true" for text in classes])
    if classifier.label_type == "U":
        numbers = [int(match[1]) for text in classes if (match := WHOLE_NUMBER.fullmatch(text))]
        return np.array(numbers if len(set(numbers)) == len(classes) else classes)
    parse = {"i": int, "u": int, "f": float}.get(classifier.label_type, str)
    return np.array([parse(text) for text in classes])


def _checked_weights(sample_weight: Any, codes: np.ndarray) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, float)
    weights = weights if weights.ndim else np.full(len(codes), weights)
    if weights.shape != codes.shape:
        raise InputError(
            f"sample_weight must have a number for each of the {len(codes):,} rows, not {weights.shape}."
        )
    return weights
