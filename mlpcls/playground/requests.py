"""All that a page can ask for. No request has room for a path or for code."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, TypeAdapter

Share = Annotated[float, Field(ge=0, le=1)]
Places = Annotated[list[tuple[Share, Share]], Field(min_length=1, max_length=1_000)]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Plain(_Request):
    do: Literal["look", "step", "pause", "reset", "add class", "save"]


class Advance(_Request):
    """Playing is one of these for each frame, so a tab that draws no frames trains no epochs."""

    do: Literal["advance"]
    speed: Annotated[int, Field(ge=1, le=100_000)] = 1


class Rewind(_Request):
    do: Literal["rewind"]
    epoch: NonNegativeInt


class Point(_Request):
    """At a unit: its layer, counted from the inputs, and its place there."""

    do: Literal["point"]
    unit: tuple[NonNegativeInt, NonNegativeInt] | None


class TurnKnob(_Request):
    """A knob. No value takes a setting back to its default."""

    do: Literal["turn"]
    key: str
    value: str | list[str] | None


class Choose(_Request):
    do: Literal["data", "lab", "apply"]
    name: str  # of a data set, a lab or a finding


class Axes(_Request):
    do: Literal["axes"]
    columns: tuple[str, str]


class Draw(_Request):
    do: Literal["draw"]
    places: Places
    label: NonNegativeInt | None  # None erases


Request = Plain | Advance | Rewind | Point | TurnKnob | Choose | Axes | Draw
REQUEST: TypeAdapter[Request] = TypeAdapter(Annotated[Request, Field(discriminator="do")])
