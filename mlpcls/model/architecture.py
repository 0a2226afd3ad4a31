"""A network's sizes, and where each parameter lies in a member's flat vector. Every engine reads this layout."""

import functools
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from mlpcls.data.categories import MAX_ONE_HOT
from mlpcls.data.text import TextSize

D_EMBEDDING = 3  # values that a number's periodic embedding is mixed down to
D_LOOKUP = 8  # values learnt for each category of a many-valued column
LEAK = 0.01  # leaky ReLU's slope below 0
SELU_SCALE = 1.0507009873554805
SELU_ALPHA = 1.6732632423543772
FROZEN = ("edge", "slope", "token_weight")  # set from a member's training rows, and never trained

Array = TypeVar("Array", bound=Any)  # NumPy's or PyTorch's


@dataclass(frozen=True)
class Architecture:
    """An encoded row is `n_numbers` numbers, a code for each entry of `levels`, and a run of ids for each text."""

    n_numbers: int
    levels: tuple[int, ...]
    hidden: tuple[int, ...]
    n_outputs: int
    activation: str
    bias: bool = True
    n_frequencies: int = 0  # cosines in each number's periodic embedding
    input_scale: bool = False
    n_steps: int = 0  # bins for each number, each an input clip((x − edge)·slope, 0, 1)
    texts: tuple[TextSize, ...] = ()
    name: str = ""  # of a user's own module. Ours has none.
    n_vector_entries: int = (
        0  # the last of the numbers, which get no periodic embedding and no bins
    )

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Architecture":
        """From `dataclasses.asdict` by way of JSON, which turns tuples into lists."""
        fields = {name: _as_tuples(value) for name, value in stored.items()}
        fields["n_frequencies"] = fields.pop("n_waves", fields.get("n_frequencies", 0))
        fields["texts"] = tuple(TextSize(*text) for text in stored.get("texts", ()))
        return cls(**fields)

    @property
    def n_embedded(self) -> int:
        return self.n_numbers - self.n_vector_entries

    @functools.cached_property
    def widths(self) -> tuple[int, ...]:
        d_numbers = self.n_numbers + self.n_embedded * (
            (D_EMBEDDING if self.n_frequencies else 0) + self.n_steps
        )
        d_categories = sum(n if n <= MAX_ONE_HOT else D_LOOKUP for n in self.levels)
        d_texts = len(self.texts) * self.d_text
        return (d_numbers + d_categories + d_texts, *self.hidden, self.n_outputs)

    @property
    def has_embedding(self) -> bool:
        return bool(
            self.levels or self.texts or self.n_frequencies or self.n_steps or self.input_scale
        )

    @functools.cached_property
    def one_hot(self) -> tuple[np.ndarray, np.ndarray]:
        """For each one-hot input: which entry of `levels` it looks at, and the code that turns it on."""
        pairs = [
            (j, code) for j, n in enumerate(self.levels) if n <= MAX_ONE_HOT for code in range(n)
        ]
        columns, codes = np.array(pairs, np.int32).reshape(-1, 2).T
        return columns, codes

    @functools.cached_property
    def input_places(self) -> np.ndarray:
        """For each input of the first layer, the place in an encoded row that it is made from. Of a run, the first."""
        numbers = np.arange(self.n_numbers)
        looked_up = np.flatnonzero(np.array(self.levels) > MAX_ONE_HOT)
        in_order = [
            numbers,
            numbers[: self.n_embedded].repeat(D_EMBEDDING if self.n_frequencies else 0),
            numbers[: self.n_embedded].repeat(self.n_steps),
            self.n_numbers + self.one_hot[0],
            self.n_numbers + looked_up.repeat(D_LOOKUP),
            *(np.full(self.d_text, run.start) for run, _ in self.text_slices()),
        ]
        return np.concatenate(in_order)

    @property
    def d_text(self) -> int:
        """Values learnt for each token. Telling more classes apart takes more of them."""
        return min(16 * math.ceil(self.n_outputs / 16), 64)

    @property
    def n_tokens(self) -> int:
        return sum(text.n_tokens for text in self.texts)

    def text_slices(self) -> list[tuple[slice, slice]]:
        """For each text, its run within an encoded row, and its tokens among all tokens."""
        places = []
        run_start = self.n_numbers + len(self.levels)
        token_start = 0
        for text in self.texts:
            run = slice(run_start, run_start + text.run_length)
            tokens = slice(token_start, token_start + text.n_tokens)
            places.append((run, tokens))
            run_start, token_start = run.stop, tokens.stop
        return places

    @property
    def n_looked_up(self) -> int:
        return sum(n for n in self.levels if n > MAX_ONE_HOT)

    @property
    def n_parameters(self) -> int:
        return sum(map(math.prod, self.parameters().values()))

    @property
    def values_per_row(self) -> int:
        """What a forward pass of one member holds for each row."""
        return (
            sum(self.widths)
            + self.n_embedded * self.n_frequencies
            + sum(text.run_length for text in self.texts)
        )

    @property
    def flops_per_row(self) -> int:
        """Of a training step: three matrix products per layer."""
        return 6 * sum(d_in * d_out for d_in, d_out in itertools.pairwise(self.widths))

    @property
    def cost_per_row(self) -> int:
        """In flops, with an allowance for the elementwise work that dominates a narrow network's time."""
        token_updates = (
            self.n_tokens * self.d_text // 2
        )  # each step goes over the whole table, for all its rows
        return self.flops_per_row + 200 * self.values_per_row + token_updates

    def rows_per_chunk(self, n_values: int) -> int:
        """For a forward pass in PyTorch that holds about so many values."""
        return max(64, n_values // (self.values_per_row + self.n_tokens))

    def describe(self) -> str:
        widths = "-".join(map(str, self.widths))
        return f"{widths} {self.activation}" if self.hidden else widths

    def parameters(self) -> dict[str, tuple[int, ...]]:
        """Their names and sizes in the model file."""
        sizes: dict[str, tuple[int, ...]] = {}
        if self.n_frequencies:
            sizes["frequency"] = sizes["phase"] = (self.n_embedded, self.n_frequencies)
            sizes["mix"] = (self.n_embedded, self.n_frequencies, D_EMBEDDING)
        if self.n_looked_up:
            sizes["lookup"] = (self.n_looked_up, D_LOOKUP)
        if self.texts:
            sizes["token"] = (self.n_tokens, self.d_text)
        if self.input_scale:
            sizes["scale"] = (self.widths[0],)
        for layer, (d_in, d_out) in enumerate(itertools.pairwise(self.widths)):
            sizes[f"weight{layer}"] = (d_in, d_out)
            if self.bias:
                sizes[f"bias{layer}"] = (d_out,)
        if self.n_steps and self.n_embedded:
            sizes["edge"] = sizes["slope"] = (self.n_embedded, self.n_steps)
        if self.texts:
            sizes["token_weight"] = (self.n_tokens,)
        return sizes

    @property
    def frozen(self) -> tuple[str, ...]:
        return FROZEN

    def trained(self) -> dict[str, slice]:
        """The spans of the parameters that optimizers update. They come first in a member's vector."""
        return {name: span for name, span, _ in self._layout if name not in self.frozen}

    def hidden_matrices(self) -> list[str]:
        """The weights of all linear layers but the last."""
        sizes = self.parameters()
        names = [
            name for name in self.trained() if not self.module_path(name).startswith("embedding.")
        ]
        return [name for name in names if len(sizes[name]) == 2][:-1]

    def spans(self) -> dict[str, slice]:
        return {name: span for name, span, _ in self._layout}

    def unpack(self, weights: Array) -> dict[str, Array]:
        """Each parameter as a view of flat `weights`: one member's vector, or several, `[members, parameters]`."""
        return {
            name: weights[..., span].reshape((*weights.shape[:-1], *size))
            for name, span, size in self._layout
        }

    def module_path(self, name: str) -> str:
        """Where a parameter lies in the `nn.Module`."""
        kind = name.rstrip("0123456789")
        return (
            f"linears.{name.removeprefix(kind)}.{kind}"
            if kind in ("weight", "bias")
            else f"embedding.{name}"
        )

    def module_tensors(self, weights: Array) -> dict[str, Array]:
        """As `unpack`, but as the module has them. `nn.Linear` keeps `[out, in]`, and the file keeps `[in, out]`."""
        views = self.unpack(weights)
        return {
            self.module_path(name): each.mT if name.startswith("weight") else each
            for name, each in views.items()
        }

    @functools.cached_property
    def _layout(self) -> list[tuple[str, slice, tuple[int, ...]]]:
        """Kept, since working it out takes longer than predicting a row does."""
        sizes = self.parameters()
        edges = itertools.pairwise([0, *itertools.accumulate(map(math.prod, sizes.values()))])
        return [
            (name, slice(*pair), size)
            for (name, size), pair in zip(sizes.items(), edges, strict=True)
        ]


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value
