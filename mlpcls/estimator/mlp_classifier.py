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
from mlpcls.data.reading.torch_datasets import examples_of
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
MAX_NAMED_COLUMNS = 12
# The reasons for dropping a column that the user gave, and so needn't be told.
REQUESTED_DROPS = ("listed in drop", "group", "order", "weight")

log = logging.getLogger(__name__)


class MLPClassifier(ClassifierMixin, BaseEstimator):
    """An MLP classifier for arrays and data frames, with text, dates and missing values.

    `preset`, `hidden_size`, `lr`, `epochs`, `device` and `costs` are the config keys of those
    names, and None leaves one to the preset. `random_state` is `seed`, and `n_jobs` is `threads`.
    `settings` holds any other keys, such as `{"dropout": 0.2, "dataset.drop": "id"}`. `costs` and
    `n_jobs` may be changed without fitting again.

    `fit` sets no rows aside for a test. Afterwards `config_` is the resolved config, `history_` has
    each epoch's loss and accuracy, and `module_` is the `nn.Module`.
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
        """Train on all rows of X, and return the estimator.

        `sample_weight` weighs each row in the loss and in the dev scores. Rows with a weight of 0
        are left out.
        """
        from mlpcls.ensemble.fit import fit
        from mlpcls.planning.encoded_dataset import encode_dataset
        from mlpcls.planning.experiment import build_experiment

        X = _checked(X)
        classes, codes = _classes_and_codes(y)
        weights = _checked_weights(sample_weight, codes)
        config = self._config()

        class_names = [str(label) for label in classes]
        labels = (class_names, codes)
        data = call_with_polars(conversion.training_data, X, labels, weights, config.dataset)
        encoded = encode_dataset(config, data)
        if data.repeats:
            log.warning(f"X: {data.repeats}.")
        _warn_of_dropped_columns(encoded.encoder.dropped)

        (fitted,) = fit([build_experiment(config, encoded)], encoded)
        fitted.raise_if_diverged()
        self.config_ = fitted.experiment.config
        self.history_ = fitted.main_result.history.to_dict()
        classifier = dataclasses.replace(fitted.classifier, label_type=_label_type(classes))
        return self._set_fitted(classifier)

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class: the one with the largest cost × probability."""
        log_probabilities = self.predict_log_proba(X)
        codes = self._with_current_costs().decide(log_probabilities)
        return self.classes_[codes]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities `[rows, classes]`, in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the natural logarithms of the probabilities."""
        inputs = self.encode(X)
        return self._with_current_threads().log_probabilities(inputs)

    def explain(self, X: Any) -> np.ndarray:
        """Return each column's Shapley value for each probability, as `[rows, columns, classes]`.

        The columns are in X's order. A row's values add up to its probabilities minus
        `typical_proba_`.
        """
        inputs, columns = self._read(X)
        return shapley.shapley_values(self._with_current_threads(), inputs, columns)

    def encode(self, X: Any) -> np.ndarray:
        """Return the rows as `module_` takes them.

        The columns of frames and dicts are matched by name, and those of arrays by position.
        """
        inputs, _ = self._read(X)
        return inputs

    @property
    def typical_proba_(self) -> np.ndarray:
        """The mean probabilities of typical rows, which `explain` compares a row's with."""
        check_is_fitted(self)
        return shapley.base_probabilities(self.classifier_)

    @property
    def module_(self) -> "nn.Module":
        """The trained `nn.Module`, which is built when first asked for."""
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
        """Return a fitted estimator from a model file or a run's folder.

        `model` is your own module, if the run trained one.
        """
        found = folders.find(Path(path))
        classifier = load_classifier(folders.model_path(found), model)
        parameters = classifier.parameters or {}
        estimator = cls(**parameters)
        if classifier.costs is not None and estimator.costs != "balanced":
            labels = _typed_classes(classifier).tolist()
            costs = zip(labels, classifier.costs.tolist(), strict=True)
            estimator.costs = {label: cost for label, cost in costs if cost != 1}
        is_finished_run = (found / folders.METRICS).exists() and (found / folders.VIEW).exists()
        if is_finished_run:
            estimator._take_run_settings(found)
        return estimator._set_fitted(classifier)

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
        """Leave out two slow properties, since a notebook's display evaluates all listed here."""
        return [name for name in super().__dir__() if name not in ("module_", "typical_proba_")]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classifier_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    def _take_run_settings(self, folder: Path) -> None:
        """Take a run's config and history, so that fitting again trains as the run did."""
        self.config_ = folders.read_config(folder)
        self.history_ = PlotInputs.load(folder).history.to_dict()
        settings = self.config_.model_dump(mode="json", exclude={"dataset", "costs", "device"})
        self.preset = settings.pop("preset")
        self.random_state = settings.pop("seed")
        self.settings = settings

    def _set_fitted(self, classifier: Classifier) -> Self:
        """Set the attributes that a fitted estimator has."""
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
        """Return the encoded rows, and the names of X's columns."""
        check_is_fitted(self)
        examples = examples_of(X)
        if examples:
            X = examples[0]
        if not self.classifier_.encoder.vectors:  # the checks would refuse a stack of images
            X = _checked(X)
        # Encoding may happen in another process, which needn't be sent the weights.
        without_weights = dataclasses.replace(self.classifier_, ensembles=[])
        return call_with_polars(conversion.encoded_rows, X, without_weights)

    def _with_current_costs(self) -> Classifier:
        """Return the classifier, with the `costs` parameter if that has changed since fitting."""
        costs = by_label_name(self.costs)
        if costs == self._fitted_costs:
            return self.classifier_
        validated = validate(CostSettings, {"costs": costs}, "MLPClassifier")
        return self.classifier_.with_costs(validated.costs)

    def _with_current_threads(self) -> Classifier:
        """Return the classifier, with as many threads as `n_jobs` now asks for."""
        return dataclasses.replace(self.classifier_, threads=self._threads())

    def _threads(self) -> int | None:
        """Turn `n_jobs` into `threads`. As in scikit-learn, −1 is all cores and −2 all but one."""
        if self.n_jobs is None or self.n_jobs == -1:
            return None
        if self.n_jobs >= 0:
            return self.n_jobs
        return max(1, usable_cores(None) + 1 + self.n_jobs)

    def _seed(self) -> int | np.integer:
        """Return `random_state` if it is a number, and otherwise draw a seed from it."""
        if isinstance(self.random_state, int | np.integer):
            return self.random_state
        return check_random_state(self.random_state).randint(2**31)

    def _config(self) -> Config:
        """Return the config that the parameters describe."""
        defaults = {
            "dataset": {"path": "X", "target": "target", "split": [0.8, 0.2, 0]},
            "seed": self._seed(),
        }
        parameters = {
            "preset": self.preset,
            "hidden_size": self.hidden_size,
            "lr": self.lr,
            "epochs": self.epochs,
            "device": self.device,
            "costs": self.costs,
            "threads": self._threads(),
        }
        changes = dict(self.settings or {})
        for key, value in parameters.items():
            if value is not None:
                changes[key] = value
        settings = override(defaults, as_changes(changes))
        return loading.make_config(settings, "MLPClassifier")


def _checked(X: Any) -> Any:
    """Give arrays scikit-learn's own checks, whose messages its users know. Tables pass as is."""
    is_frame = isinstance(X, pl.DataFrame) or hasattr(X, "iloc")
    is_records = isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], Mapping)
    is_dict = isinstance(X, Mapping) and not sparse.issparse(X)  # a DOK matrix is a dict too
    if is_frame or is_records or is_dict:
        return X
    if isinstance(X, list):
        X = np.array(X, object)  # or numbers beside text would become text
    return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")


def _warn_of_dropped_columns(dropped: Mapping[str, str]) -> None:
    """Name the columns that were dropped without the user's asking, each with its reason."""
    notes = [f"{name} ({why})" for name, why in dropped.items() if why not in REQUESTED_DROPS]
    if notes:
        log.warning(f"X: dropped {brief(notes, MAX_NAMED_COLUMNS)}.")


def _classes_and_codes(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Check the labels. Return the sorted classes, and each row's index among them."""
    is_series = hasattr(y, "isna") and y.ndim == 1
    if is_series and not y.isna().any():
        y = y.tolist()  # scikit-learn would turn pandas' own types into floats
    y = column_or_1d(y, warn=True)
    assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    limits.require_at_most(len(classes), limits.CLASSES, "y: classes")
    if len(classes) < 2:
        raise InputError("y has only one class. A classifier needs two or more.")
    return classes, codes


def _label_type(classes: np.ndarray) -> str:
    """Return NumPy's letter for the classes' type. A model file holds the classes as text."""
    kind = np.array(classes.tolist()).dtype.kind
    if kind in "iufb":
        return kind
    return "O"


def _typed_classes(classifier: Classifier) -> np.ndarray:
    """Return the classes in the type that the labels had in training."""
    classes = classifier.classes
    if classifier.label_type == "b":
        return np.array([text.lower() == "true" for text in classes])
    if classifier.label_type in ("i", "u"):
        return np.array([int(text) for text in classes])
    if classifier.label_type == "f":
        return np.array([float(text) for text in classes])
    if classifier.label_type == "U":
        # The command line knows no type. Its labels are integers if all look like different ones.
        matches = [WHOLE_NUMBER.fullmatch(text) for text in classes]
        numbers = [int(match[1]) for match in matches if match]
        if len(set(numbers)) == len(classes):
            return np.array(numbers)
    return np.array(classes)


def _checked_weights(sample_weight: Any, codes: np.ndarray) -> np.ndarray | None:
    """Return a weight for each row, or None if none were given."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, float)
    if weights.ndim == 0:
        weights = np.full(len(codes), weights)
    if weights.shape != codes.shape:
        raise InputError(
            f"sample_weight must have a number for each of the {len(codes):,} rows, "
            f"not {weights.shape}."
        )
    return weights
