"""The description of a user's module, which stands wherever our MLP's does."""

from dataclasses import dataclass, field
from typing import Any

from mlpcls.model.architecture import Architecture, Shapes
from mlpcls.model.custom.loading import Builder

NamedShapes = tuple[tuple[str, tuple[int, ...]], ...]


@dataclass(frozen=True)
class CustomArchitecture(Architecture):
    runs_in_numpy: bool = False
    learnt: NamedShapes = ()  # the parameters that train
    carried: NamedShapes = ()  # buffers and frozen parameters
    builder: Builder | None = field(default=None, compare=False, metadata={"is_stored": False})
    # The builder's keyword arguments. With None, it gets both sizes by position.
    arguments: tuple[tuple[str, Any], ...] | None = None
    layers: str = ""  # a summary, to tell modules apart

    def describe(self) -> str:
        """The call that makes the module, such as "Net(2, n_outputs=1)"."""
        arguments = [str(self.widths[0])]
        arguments += [f"{name}={value!r}" for name, value in self.keywords.items()]
        return f"{self.name}({', '.join(arguments)})"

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
