"""The description of a user's module, which stands wherever our MLP's does."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from mlpcls.config.schema import NETWORK_KEYS
from mlpcls.model.architecture import Architecture, Shapes
from mlpcls.model.custom.images import ImageLayout
from mlpcls.model.custom.loading import Builder

NamedShapes = tuple[tuple[str, tuple[int, ...]], ...]


class BackwardConvention(NamedTuple):
    """How a backward pass that is written by hand departs from autograd's, and is still right."""

    # Each layer divides its weights' gradients by the number of rows, so the loss must not.
    averages_over_rows: bool = False
    # The last softmax or sigmoid passes on what it gets, so that must be the logits' gradient.
    skips_last_activation: bool = False


@dataclass(frozen=True)
class CustomArchitecture(Architecture):
    runs_in_numpy: bool = False
    learnt: NamedShapes = ()  # the parameters that train
    carried: NamedShapes = ()  # buffers and frozen parameters
    builder: Builder | None = field(default=None, compare=False, metadata={"is_stored": False})
    # The builder's keyword arguments. With None, it gets both sizes by position.
    arguments: tuple[tuple[str, Any], ...] | None = None
    takes_inputs_first: bool = True  # whether the number of inputs goes before those keywords
    is_ready_made: bool = False  # whether the user gave the model itself, and not what makes it
    layers: str = ""  # a summary, to tell modules apart

    # What running the model has shown.
    image_layout: ImageLayout = field(default_factory=ImageLayout)
    is_by_hand: bool = False  # whether any of its layers has a backward pass of its own
    last_activation: str = "identity"  # or "sigmoid", "softmax" or "log_softmax"
    convention: BackwardConvention = field(default_factory=BackwardConvention)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        architecture = super().from_dict(stored)
        return replace(
            architecture,
            image_layout=ImageLayout(*architecture.image_layout),
            convention=BackwardConvention(*architecture.convention),
        )

    def describe(self) -> str:
        """The call that makes the module, such as "Net(2, n_outputs=1)"."""
        if self.is_ready_made:
            return self.name
        arguments = [str(size) for size in self.positional_arguments]
        arguments += [f"{name}={value!r}" for name, value in self.keywords.items()]
        return f"{self.name}({', '.join(arguments)})"

    @property
    def replaced_keys(self) -> frozenset[str]:
        return NETWORK_KEYS

    @property
    def has_code(self) -> bool:
        return self.builder is not None

    @property
    def command_options(self) -> list[str]:
        return ["--model", self.name]

    def engine_name(self, engine: str) -> str:
        if self.is_by_hand:
            return "your backward passes"
        return engine

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one row as the module gets it."""
        return self.image_layout.input_shape or self.widths[:1]

    @property
    def positional_arguments(self) -> tuple[int, ...]:
        """The sizes that the builder gets before its keyword arguments."""
        if self.arguments is None:
            return self.widths
        if self.takes_inputs_first:
            return self.widths[:1]
        return ()

    @property
    def keywords(self) -> dict[str, Any]:
        """The builder's keyword arguments, with lists as the config has them."""
        keywords = dict(self.arguments or ())
        for name, value in keywords.items():
            if isinstance(value, tuple):
                keywords[name] = list(value)
        return keywords

    @property
    def widths(self) -> tuple[int, ...]:
        """The module gets the numbers, every category one-hot, and every token multi-hot."""
        return (self.n_numbers + sum(self.levels) + self.n_tokens, self.n_outputs)

    def embedding_shapes(self) -> Shapes:
        return {}

    def parameter_shapes(self) -> Shapes:
        return dict(self.learnt + self.carried)

    @property
    def flops_per_row(self) -> int:
        return 6 * self.n_parameters

    @property
    def values_per_row(self) -> int:
        n_units = sum(shape[0] for _, shape in self.learnt if len(shape) > 1)
        return sum(self.widths) + 2 * n_units  # each before and after its activation
