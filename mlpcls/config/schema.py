"""Every setting of a run, as one typed and frozen config, with the `textbook` preset's defaults."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from mlpcls import limits

GENERATED = ("moons", "circles", "xor", "spirals", "blobs")
# What a user's own module takes the place of.
NETWORK_KEYS = frozenset(
    {"hidden_size", "activation", "init", "init_std", "bias_init", "bias", "dropout", "norm"}
    | {"embedding", "frequencies", "steps", "step_kind", "token_fdr", "input_scale", "layer_rates"}
)
# What a recipe of the portfolio is made of. Whoever sets one of these describes a network, and
# gets just that. Keys of length, batch and schedule suit every recipe, so they are not among them.
RECIPE_KEYS = (
    NETWORK_KEYS
    | {"optimizer", "lr", "momentum", "nesterov", "beta2", "clip"}
    | {"weight_decay", "l1", "label_smoothing"}
)

DEFAULT_SPLIT = (0.64, 0.16, 0.2)
DEFAULT_SPLIT_WITH_TEST_PATH = (0.8, 0.2, 0.0)
SPLIT_SUM_TOLERANCE = 0.011  # so that three times 0.33 will do
MAX_FRACTION_SUM = 1.5  # a split that adds up to more is one of counts
DEFAULT_N_SAMPLES = 1000
DEFAULT_NOISE = 0.1
NOISE_BY_NAME = {"blobs": 1.0, "spirals": 0.03}
DEFAULT_N_BLOBS = 3


def _lower(value: Any) -> Any:
    """Return a named value as the schema spells it, as `leaky_relu` for `Leaky-ReLU`."""
    if not isinstance(value, str):
        return value
    return value.strip().lower().replace("-", "_")


def _usual_name(activation: Any) -> Any:
    name = _lower(activation)
    if name == "swish":
        return "silu"
    return name


def _by_label(value: Any) -> Any:
    """YAML reads `{yes:5}`, typed without its space, as a key with no value."""
    if not isinstance(value, dict):
        return _lower(value)
    numbers = {}
    for label, number in value.items():
        if number is None and ":" in str(label):
            label, number = label.rsplit(":", 1)
        numbers[label] = number
    return numbers


def _as_list(value: Any) -> Any:
    """Let one value stand for a list of it, and `null` for an empty list."""
    if isinstance(value, list | tuple):
        return value
    if value is None:
        return []
    return [value]


def _whole(value: Any) -> Any:
    """Let `1e3` stand for 1000."""
    if isinstance(value, str) and re.fullmatch(r"\d+(\.\d+)?[eE]\+?\d+", value):
        return float(value)
    return _lower(value)


def dataset_mapping(value: Any) -> Any:
    """`dataset: moons` and `dataset: data.csv` are short for a mapping."""
    if not isinstance(value, str):
        return value
    if "." in value or "/" in value:
        return {"path": value}
    return {"name": value}


Lower = BeforeValidator(_lower)
Whole = BeforeValidator(_whole)
Count = Annotated[int, Field(ge=1, le=10**12), Whole]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Positive = Annotated[float, Field(gt=0, le=1e30)]
Amount = Annotated[float, Field(ge=0, le=1e30)]
Share = Annotated[float, Field(ge=0, lt=1)]
Names = Annotated[
    tuple[str, ...], BeforeValidator(_as_list, json_schema_input_type=list[str | int] | str | int)
]
Widths = Annotated[
    tuple[Count, ...], BeforeValidator(_as_list, json_schema_input_type=list[Count] | Count)
]
Builtin = Literal[
    "moons", "circles", "xor", "spirals", "blobs", "iris", "wine", "digits", "breast_cancer"
]
Activation = Literal[
    "sigmoid", "tanh", "relu", "leaky_relu", "selu", "gelu", "silu", "elu", "softplus", "identity"
]
Optimizer = Literal["sgd", "adam", "adamw", "rmsprop", "adagrad", "muon"]
Schedule = Literal["constant", "step", "exponential", "cosine", "plateau"]
PerClass = Annotated[Literal["balanced"] | dict[str, Positive] | None, BeforeValidator(_by_label)]


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )


class CostSettings(Settings):
    """The one config key that can change without training again."""

    costs: PerClass


class ReadOptions(Settings):
    """Overrides for what is detected in a table file."""

    sheet: str | None = None
    """The Excel sheet's name. Default: the one that holds the target."""
    encoding: str | None = None
    """The text encoding, such as `utf-8`, `gbk` or `cp1252`. Default: detected."""
    separator: Annotated[str, Field(pattern=r'^(tab|space|[^"\r\n])$')] | None = None
    """One character, `tab` or `space`. Default: detected."""
    header: bool | None = None
    """Whether the first row names the columns. Default: detected."""
    decimal: Annotated[Literal["point", "comma"], Lower] | None = None
    """The decimal mark. Default: detected."""
    dayfirst: bool | None = None
    """Whether 03/04/2020 is in April. Default: detected."""
    gap_labels: Annotated[Literal["skip", "keep"], Lower] | None = None
    """What `NA`, `?` and the like mean among text labels: rows to skip, or a class to keep.
    Default: stop and ask."""


class DataSpec(ReadOptions):
    """Where the rows come from, and how they are split."""

    name: Annotated[Builtin, Lower] | None = None
    """A built-in data set."""
    path: str | None = None
    """A table, an `.npz` file or a folder, relative to the YAML file."""
    split: tuple[Amount, Amount, Amount] | None = None
    """Train, dev and test rows, as counts or fractions. Default: 0.64, 0.16, 0.2, or 0.8, 0.2, 0
    with `test_path`."""
    seed: Seed = 0
    """Moves generated points, the split and the folds."""
    n_samples: Annotated[int, Field(ge=4, le=limits.ROWS), Whole] | None = None
    """How many points to generate. Default: the sum of the split's counts, or 1,000."""
    noise: Annotated[float, Field(ge=0, le=1e6)] | None = None
    """The spread of the noise on generated points. Default: 0.1, but 1 for `blobs` and 0.03 for
    `spirals`."""
    centers: (
        Annotated[int, Field(ge=2, le=limits.CLASSES)] | tuple[tuple[float, ...], ...] | None
    ) = None
    """For `blobs`: how many, or a point for each. Default: 3."""
    target: str | int | None = None
    """The column of labels: a name, or a position from 0 (negative counts from the end). `a,b,c`
    names a column of 0 and 1 for each class."""
    drop: Names = ()
    """Columns to leave out."""
    categorical: Names = ()
    """Columns to use as categories, whatever they look like. List the target to have it taken as
    classes."""
    numeric: Names = ()
    """Columns to use as numbers, whatever they look like. Other text in them is a missing value."""
    text: Names = ()
    """Columns to use as text, whatever they look like."""
    text_encoder: str | None = None
    """A sentence-transformers model's name or folder. Each text column then also gives a vector."""
    missing: Names | dict[str, Names] = ()
    """Further values that mean missing in the features, such as `[-999]`, or a mapping from column
    to such a list."""
    test_path: str | None = None
    """A second table that holds the test rows."""
    group: str | None = None
    """A column, not a feature, whose equal values stay together in every split and fold."""
    order: str | None = None
    """A column of numbers or dates: the oldest rows train and the newest test. Only a date's
    cycles, such as its weekday, are features."""
    weight: str | None = None
    """A column, not a feature, of row weights for the loss and the scores."""
    repeats: Annotated[Literal["auto", "apart", "together"], Lower] = "auto"
    """Which rows share a split and a fold: dependent ones (`auto`), none (`apart`) or equal ones
    (`together`). `auto` also splits in time where that matters."""
    spellings: Annotated[Literal["auto", "merge", "keep"], Lower] = "auto"
    """Whether labels and categories that differ only in letter case are one."""

    @field_serializer("split", when_used="json-unless-none")
    def _counts_as_integers(self, split: tuple[float, ...]) -> list[int | float]:
        return [int(size) if size.is_integer() else size for size in split]

    def foreign_keys(self) -> set[str]:
        """The keys that mean nothing for this kind of data set."""
        if self.path is not None:
            return {"name", "n_samples", "noise", "centers"}
        own = {"name", "split", "seed"}
        if self.name in GENERATED:
            own |= {"n_samples", "noise"}
        if self.name == "blobs":
            own.add("centers")
        return set(DataSpec.model_fields) - own

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.name is None) == (self.path is None):
            raise ValueError("give either `name` or `path`")
        foreign = sorted(self.foreign_keys().intersection(self.model_dump(exclude_defaults=True)))
        if foreign:
            raise ValueError(f"{', '.join(foreign)} can't be set for {self.name or 'a file'}")
        if isinstance(self.centers, tuple):
            _check_centers(self.centers)
        if self.split is not None:
            _check_split(self.split, has_test_path=self.test_path is not None)
        return self

    def with_defaults(self) -> "DataSpec":
        """Fill in the defaults that depend on other keys."""
        defaults: dict[str, Any] = {"split": DEFAULT_SPLIT}
        if self.test_path is not None:
            defaults["split"] = DEFAULT_SPLIT_WITH_TEST_PATH
        if self.name in GENERATED:
            defaults["noise"] = NOISE_BY_NAME.get(str(self.name), DEFAULT_NOISE)
            defaults["n_samples"] = DEFAULT_N_SAMPLES
            if self.split is not None and sum(self.split) > MAX_FRACTION_SUM:
                defaults["n_samples"] = int(sum(self.split))
        if self.name == "blobs":
            defaults["centers"] = DEFAULT_N_BLOBS
        unset = {key: value for key, value in defaults.items() if getattr(self, key) is None}
        return DataSpec.model_validate(self.model_dump() | unset)


def _check_centers(centers: tuple[tuple[float, ...], ...]) -> None:
    lengths = {len(center) for center in centers}
    if not 2 <= len(centers) <= limits.CLASSES or len(lengths) > 1 or 0 in lengths:
        raise ValueError("centers must be two or more points of one length")


def _check_split(split: tuple[float, float, float], has_test_path: bool) -> None:
    train_size, _, test_size = split
    if not train_size:
        raise ValueError("split needs train rows")
    are_fractions = abs(sum(split) - 1) <= SPLIT_SUM_TOLERANCE
    are_counts = all(size.is_integer() for size in split)
    if not are_fractions and not are_counts:
        raise ValueError("split must be three whole counts, or three fractions that add up to 1")
    if has_test_path and test_size:
        raise ValueError("test_path holds the test rows, so the last part of split must be 0")


class Config(Settings):
    """What the user asked for. Unset keys hold the `textbook` values, and some may be `auto`."""

    dataset: Annotated[
        DataSpec,
        BeforeValidator(dataset_mapping, json_schema_input_type=Builtin | DataSpec | str),
        AfterValidator(DataSpec.with_defaults),
    ]
    """A built-in's name, or a mapping of the keys below."""
    preset: Annotated[Literal["textbook", "tabular"], Lower] | None = Field(
        None, validate_default=True
    )
    """Fills in the keys that are not set. Default: `textbook` for built-ins, `tabular` for
    files."""
    name: Annotated[str, Field(min_length=1, max_length=200)] | None = Field(
        None, validate_default=True
    )
    """Names the run folder. Default: the file's stem."""
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda|cuda:\d{1,3})$"), Lower] = "auto"
    """`auto`, `cpu`, `cuda` or `cuda:N`. `auto` takes a GPU for large jobs only."""
    engine: Annotated[Literal["auto", "autograd", "backprop"], Lower] = "auto"
    """What takes the steps. `auto` takes the compiled `backprop` unless the job is tiny or runs on
    a GPU."""
    threads: Annotated[int, Field(ge=1, le=4096)] | None = None
    """The most cores to use. Default: what the process's affinity, its CPU quota and
    `OMP_NUM_THREADS` allow."""
    seed: Seed = 0
    """Moves the initial weights, batch order and dropout, never the data."""
    hidden_size: Annotated[Widths, Field(max_length=limits.LAYERS)] = (16,)
    """A width or a list of widths. `[]` is logistic or softmax regression."""
    module_keys: Names = ()
    """Keys that replace the defaults of your own module's arguments. `--set` and `--vary` add
    theirs."""
    activation: Annotated[
        Activation,
        BeforeValidator(_usual_name, json_schema_input_type=Activation | Literal["swish"]),
    ] = "tanh"
    """The hidden layers' activation."""
    norm: Annotated[Literal["none", "batch", "layer"], Lower] = "none"
    """Normalises each hidden layer before its activation: over the `batch`, or over the `layer`."""
    init: Annotated[Literal["torch", "normal", "xavier", "he", "zeros", "tabular"], Lower] = "torch"
    """The initial weights. `tabular` is N(0, 1/fan_in) with N(0, 1) biases and a last layer of
    zeros."""
    init_std: Positive = 1.0
    """The spread of `init: normal`."""
    bias_init: Annotated[float, Field(ge=-1e30, le=1e30)] | None = None
    """A constant for the biases. Default: 0, but random under `init: torch` and `init: tabular`."""
    bias: bool = True
    """`false` drops the biases."""
    loss: Annotated[Literal["auto", "bce", "cross_entropy"], Lower] = "auto"
    """`auto` is BCEWithLogits on one logit for two classes, and CrossEntropy otherwise."""
    optimizer: Annotated[Optimizer, Lower] = "sgd"
    """The update rule, as PyTorch defines it."""
    lr: Positive = 0.2
    """The learning rate. Its default follows the optimizer."""
    momentum: Share = 0.9
    """The momentum of SGD and RMSprop, or the first beta of Adam and AdamW."""
    nesterov: bool = False
    """Gives SGD Nesterov's momentum, which looks one step ahead."""
    beta2: Share = 0.999
    """The second beta of Adam and AdamW, or RMSprop's alpha."""
    weight_decay: Amount = 0.0
    """An L2 penalty. Under AdamW and Muon it is decoupled from the gradient."""
    l1: Amount = 0.0
    """An L1 penalty: this times the sum of the weights' absolute values. Biases are left out."""
    clip: Positive | None = None
    """The largest norm of a step's gradient. A larger gradient is scaled down to it."""
    schedule: Annotated[Schedule, Lower] = "constant"
    """How the learning rate moves from step to step. `cosine` and `plateau` end at 0."""
    warmup: Share = 0.0
    """The share of the steps over which the learning rate first rises from 0."""
    layer_rates: bool = False
    """Gives each kind of parameter its own multiple of `lr` and `weight_decay`. Made for AdamW."""
    epochs: Annotated[int, Field(ge=1, le=limits.EPOCHS), Whole] = 1000
    """Passes over the training rows."""
    batch_size: Annotated[Count | Literal["full", "auto"], Whole] = "auto"
    """Rows per step. Under `textbook`, `auto` is `full` up to 5,000 training rows."""
    shuffle: bool = True
    """`false` takes the batches in the data's order."""
    patience: Count | None = None
    """Stops training after this many epochs without a better checkpoint."""
    dropout: Share = 0.0
    """The chance that a hidden unit is dropped in a training step."""
    label_smoothing: Share = 0.0
    """The share of each label that is spread evenly over all classes."""
    class_weight: PerClass = None
    """Weighs classes in the loss, which biases the probabilities. `balanced`, or a mapping from
    label to weight."""
    costs: PerClass = None
    """What missing a row of each class costs, which moves predictions but no probability. A
    mapping, or `balanced`."""
    monitor: Annotated[Literal["accuracy", "balanced_accuracy", "loss", "roc_auc"], Lower] = (
        "accuracy"
    )
    """What picks the checkpoint on the dev rows. Ties go to the lower dev loss."""
    folds: Annotated[int, Field(ge=1, le=limits.FOLDS)] = 1
    """Splits the train and dev rows into this many folds, trains a member for each, and averages
    them."""
    fold_size: Annotated[float, Field(ge=0.001, le=0.5)] | None = None
    """A share of those rows for each fold, if less than 1 / `folds`. All members train on the
    rest."""
    recipes: Annotated[int, Field(ge=1, le=limits.RECIPES)] | None = None
    """How many of the portfolio's recipes train. Default: up to 9, or 1 if you describe the
    network."""
    minutes: Annotated[float, Field(gt=0, le=1e6)] | None = None
    """A time budget, which decides `recipes` where that is not set."""
    scaling: Annotated[Literal["none", "standard", "robust", "ranked"], Lower] = "standard"
    """How numbers are scaled: `none` (generated points), `standard`, `robust`, or `ranked`, which
    mixes in ranks."""
    embedding: Annotated[int, Field(ge=0, le=1024)] = 0
    """The number of cosines in each numeric column's periodic embedding. 0 turns the embedding
    off."""
    frequencies: tuple[Positive, Positive] | None = None
    """The lowest and highest initial frequency of those cosines. Default: random ones near 0."""
    steps: Annotated[int, Field(ge=0, le=64)] = 0
    """Bins per numeric column: further inputs, cut where the training rows' classes change along
    the column."""
    step_kind: Annotated[Literal["sure", "all", "ramps"], Lower] = "sure"
    """Bins at the `sure` cuts only, or at `all` of them. `ramps` is the piecewise-linear encoding
    between them."""
    token_fdr: Annotated[float, Field(gt=0, le=1)] = 0.1
    """The false discovery rate at which a text's tokens are selected. 1 keeps them all."""
    input_scale: bool = False
    """Learns a factor for each input of the first layer."""
    calibrate: bool = False
    """Fits one temperature to the dev rows, so that probabilities match frequencies."""

    @field_validator("preset", "name")
    @classmethod
    def _follow_the_dataset(cls, given: str | None, field: ValidationInfo) -> str | None:
        spec = field.data.get("dataset")  # which is missing if it failed its own checks
        if given is not None or spec is None:
            return given
        if field.field_name == "name":
            return spec.name or "run"
        return "textbook" if spec.path is None else "tabular"

    @property
    def is_lab(self) -> bool:
        """Whether a run is an exercise in training a network, and not a model for a table."""
        return bool(self.dataset.name) or self.preset == "textbook"

    def to_dict(self) -> dict[str, Any]:
        """Plain values that validate back to this config."""
        return self.model_dump(
            mode="json", exclude={"dataset": self.dataset.foreign_keys(), "module_keys": True}
        )


class ResolvedConfig(Config):
    """A config with nothing left to decide, as `planning.presets` makes it and runs record it."""

    preset: Literal["textbook", "tabular"]
    name: str
    device: Annotated[str, Field(pattern=r"^(cpu|cuda|cuda:\d+)$")]
    engine: Literal["autograd", "backprop"]
    loss: Literal["bce", "cross_entropy"]
    batch_size: int | Literal["full"]

    def to_dict(self) -> dict[str, Any]:
        settings = super().to_dict()
        if self.module_keys:
            settings["module_keys"] = list(self.module_keys)
        return settings


def json_schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **Config.model_json_schema(),
        "title": "mlpcls config",
    }
