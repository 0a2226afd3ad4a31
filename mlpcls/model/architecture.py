"""The description of a network: its inputs, its layers, and what it costs to run.

Nothing here needs PyTorch. `modules.build_module` makes the module that it describes.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from mlpcls.config.schema import Config
from mlpcls.data.categories import MAX_ONE_HOT
from mlpcls.data.encoding import Encoder
from mlpcls.data.text import TextSize

D_PERIODIC = 3  # values that a number's periodic embedding is mixed down to
D_LOOKUP = 8  # values learnt for each category of a many-valued column
MAX_D_TEXT = 64
ELEMENTWISE_FLOPS = 200  # an activation or a cosine takes as long as this many flops of a product
MIN_CHUNK_ROWS = 64

# These are set from a member's training rows, and never trained.
FROZEN = ("embedding.edge", "embedding.slope", "embedding.token_weight")
# Fields that a model file holds under another name.
STORED_NAMES = {"n_frequencies": "n_waves", "n_bins": "n_steps"}

Weights = dict[str, np.ndarray]  # a module's parameters and buffers, as in its `state_dict`
Shapes = dict[str, tuple[int, ...]]  # by the same names


class LayerPass(NamedTuple):
    """What a dense layer takes and gives on some rows."""

    inputs: np.ndarray  # [rows, inputs]
    weights: np.ndarray  # [inputs, units]
    outputs: np.ndarray  # [rows, units], before the activation


@dataclass(frozen=True)
class Architecture:
    """An MLP on encoded rows.

    An encoded row is `n_numbers` numbers, a code for each entry of `levels`, and a sequence of
    token ids for each text.
    """

    n_numbers: int
    levels: tuple[int, ...]  # how many values each code can take
    hidden: tuple[int, ...]
    n_outputs: int
    activation: str
    bias: bool = True
    n_frequencies: int = 0  # cosines in each number's periodic embedding
    input_scale: bool = False
    n_bins: int = 0  # for each number. Each is an input clip((x − edge)·slope, 0, 1).
    texts: tuple[TextSize, ...] = ()
    n_vector_entries: int = 0  # the last of the numbers, which get no embedding and no bins
    dropout: float = 0.0
    norm: str = "none"
    name: str = ""  # what `--model` names. Our MLP needs no name.

    # What running the module has shown, before it trains.
    runs_in_numpy: bool = True  # whether `engines.numpy_forward` gives the module's outputs
    fingerprint: tuple[float, ...] = ()  # changes with any edit of the module's forward pass
    problems: tuple[str, ...] = ()  # likely mistakes in the module's code

    @classmethod
    def from_config(cls, config: Config, encoder: Encoder, n_classes: int) -> "Architecture":
        """The network that a config describes, for the rows that `encoder` makes."""
        return Architecture(
            **encoder.sizes(),
            hidden=config.hidden_size,
            n_outputs=1 if config.loss == "bce" else n_classes,
            activation=config.activation,
            bias=config.bias,
            n_frequencies=config.embedding if encoder.numbers else 0,
            input_scale=config.input_scale,
            n_bins=config.steps,
            dropout=config.dropout,
            norm=config.norm,
        )

    def describe(self) -> str:
        """A short text such as "2-16-1 tanh"."""
        widths = "-".join(map(str, self.widths))
        if not self.hidden:
            return widths
        if self.norm == "none":
            return f"{widths} {self.activation}"
        return f"{widths} {self.activation} with {self.norm} norm"

    @property
    def replaced_keys(self) -> frozenset[str]:
        """The config keys that the module doesn't follow."""
        return frozenset()

    @property
    def has_code(self) -> bool:
        """Whether the module's code is at hand, so that it can be built."""
        return True

    @property
    def command_options(self) -> list[str]:
        """What a command line needs to build the module again."""
        return []

    def engine_name(self, engine: str) -> str:
        """What computes the gradients under this engine, as a message should call it."""
        return engine

    def to_dict(self) -> dict[str, Any]:
        """The fields, as a model file holds them."""
        stored = {}
        for field in dataclasses.fields(self):
            if field.metadata.get("is_stored", True):
                stored[STORED_NAMES.get(field.name, field.name)] = getattr(self, field.name)
        return stored

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`, after JSON has turned the tuples into lists."""
        field_names = {stored_name: name for name, stored_name in STORED_NAMES.items()}
        fields = {field_names.get(key, key): _as_tuples(value) for key, value in stored.items()}
        fields["texts"] = tuple(TextSize(*text) for text in stored.get("texts", ()))
        return cls(**fields)

    # The inputs.

    @property
    def n_embedded(self) -> int:
        """How many numbers get a periodic embedding and bins, where the network has those."""
        return self.n_numbers - self.n_vector_entries

    @property
    def d_periodic(self) -> int:
        return D_PERIODIC if self.n_frequencies else 0

    @property
    def d_text(self) -> int:
        """The values learnt for each token. Telling more classes apart takes more of them."""
        return min(16 * math.ceil(self.n_outputs / 16), MAX_D_TEXT)

    @property
    def n_tokens(self) -> int:
        return sum(text.n_tokens for text in self.texts)

    @property
    def n_looked_up(self) -> int:
        """How many categories get a learnt vector, as their column has too many for one-hot."""
        return sum(n_levels for n_levels in self.levels if n_levels > MAX_ONE_HOT)

    @functools.cached_property
    def one_hot(self) -> tuple[np.ndarray, np.ndarray]:
        """For each one-hot input, the entry of `levels` that it reads and the code that sets it."""
        columns: list[int] = []
        codes: list[int] = []
        for column, n_levels in enumerate(self.levels):
            if n_levels <= MAX_ONE_HOT:
                columns += [column] * n_levels
                codes += range(n_levels)
        return np.array(columns, np.int32), np.array(codes, np.int32)

    def text_slices(self) -> list[tuple[slice, slice]]:
        """For each text, where its ids lie in an encoded row, and its tokens among all tokens."""
        slices = []
        first_column = self.n_numbers + len(self.levels)
        first_token = 0
        for text in self.texts:
            columns = slice(first_column, first_column + text.run_length)
            tokens = slice(first_token, first_token + text.n_tokens)
            slices.append((columns, tokens))
            first_column = columns.stop
            first_token = tokens.stop
        return slices

    # The parameters.

    @functools.cached_property
    def widths(self) -> tuple[int, ...]:
        """The units of each layer, from the first layer's inputs to the outputs."""
        d_numbers = self.n_numbers + self.n_embedded * (self.d_periodic + self.n_bins)
        d_categories = sum(n if n <= MAX_ONE_HOT else D_LOOKUP for n in self.levels)
        d_texts = len(self.texts) * self.d_text
        return (d_numbers + d_categories + d_texts, *self.hidden, self.n_outputs)

    def embedding_shapes(self) -> Shapes:
        """The parameters that turn an encoded row into the first layer's inputs."""
        shapes: Shapes = {}
        if self.n_frequencies:
            shapes["frequency"] = (self.n_embedded, self.n_frequencies)
            shapes["phase"] = (self.n_embedded, self.n_frequencies)
            shapes["mix"] = (self.n_embedded, self.n_frequencies, D_PERIODIC)
        if self.n_looked_up:
            shapes["lookup"] = (self.n_looked_up, D_LOOKUP)
        if self.texts:
            shapes["token"] = (self.n_tokens, self.d_text)
        if self.input_scale:
            shapes["scale"] = (self.widths[0],)
        if self.n_bins and self.n_embedded:
            shapes["edge"] = (self.n_embedded, self.n_bins)
            shapes["slope"] = (self.n_embedded, self.n_bins)
        if self.texts:
            shapes["token_weight"] = (self.n_tokens,)
        return {f"embedding.{name}": shape for name, shape in shapes.items()}

    def parameter_shapes(self) -> Shapes:
        """The parameters of the embedding and of the linear layers."""
        shapes = self.embedding_shapes()
        for layer, (d_in, d_out) in enumerate(itertools.pairwise(self.widths)):
            shapes[f"linears.{layer}.weight"] = (d_out, d_in)
            if self.bias:
                shapes[f"linears.{layer}.bias"] = (d_out,)
        return shapes

    def weight_matrices(self, trained: Shapes) -> list[str]:
        """The names of the layers' weights among the `trained` parameters, first layer first.

        Biases and the embedding are left out.
        """
        embedding = self.embedding_shapes()
        return [
            name
            for name, shape in trained.items()
            if name not in embedding and _is_weight_matrix(name, shape)
        ]

    # The costs, which are estimates for choosing an engine and for bounding work and memory.

    @functools.cached_property
    def n_parameters(self) -> int:
        return sum(math.prod(shape) for shape in self.parameter_shapes().values())

    @property
    def values_per_row(self) -> int:
        """How many values a forward pass holds for each row."""
        n_cosines = self.n_embedded * self.n_frequencies
        n_ids = sum(text.run_length for text in self.texts)
        return sum(self.widths) + n_cosines + n_ids

    @property
    def flops_per_row(self) -> int:
        """The flops of a training step, which takes three matrix products in each layer."""
        return 6 * sum(d_in * d_out for d_in, d_out in itertools.pairwise(self.widths))

    @property
    def cost_per_row(self) -> int:
        """`flops_per_row`, plus the elementwise work that takes most of a narrow network's time."""
        token_updates = self.n_tokens * self.d_text // 2  # a step updates all tokens' vectors
        return self.flops_per_row + ELEMENTWISE_FLOPS * self.values_per_row + token_updates

    def rows_per_chunk(self, n_values: int) -> int:
        """How many rows a forward pass in PyTorch can take, to hold about `n_values` values."""
        return max(MIN_CHUNK_ROWS, n_values // (self.values_per_row + self.n_tokens))


def _is_weight_matrix(name: str, shape: tuple[int, ...]) -> bool:
    if len(shape) < 2:
        return False
    if math.prod(shape) > max(shape):
        return True
    # A single row or column may be a bias or a layer with one unit. Only its name can tell.
    short_name = name.rpartition(".")[2].lower().rstrip("0123456789_")
    return short_name != "b" and "bias" not in short_name


def _as_tuples(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_as_tuples, value))
    return value
