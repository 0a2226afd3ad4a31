"""The shapes in which a user's module may want the rows, if they are images."""

import math
from typing import NamedTuple

from mlpcls.data.encoding import Encoder, pixel_columns

CHANNEL_COUNTS = (1, 3)


class ImageLayout(NamedTuple):
    shape: tuple[int, ...] = ()  # of one image, as its pixels lie in a row. Empty for a flat row.
    moves_channels_first: bool = False  # from [height, width, channels], as `nn.Conv2d` needs

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one image as the module gets it."""
        if self.moves_channels_first:
            return (self.shape[-1], *self.shape[:-1])
        return self.shape


def image_layouts(encoder: Encoder) -> list[ImageLayout]:
    """The layouts to try if a row is one image and nothing else, the likeliest first."""
    shape = _stored_shape(encoder)
    if len(shape) == 1:
        return _square_layouts(n_values=shape[0])
    if len(shape) == 2:
        return [ImageLayout((1, *shape)), ImageLayout(shape)]
    if len(shape) == 3:
        return [ImageLayout(shape), ImageLayout(shape, moves_channels_first=True)]
    return []


def _stored_shape(encoder: Encoder) -> tuple[int, ...]:
    """The shape of the array or of the pixel columns that make up a whole row, or ()."""
    n_values = len(encoder.sources)
    for vector in encoder.vectors:
        if len(vector.center) == n_values:
            return tuple(vector.format.shape)
    if encoder.sources == pixel_columns(encoder.layout, encoder.target):
        return (n_values,)
    return ()


def _square_layouts(n_values: int) -> list[ImageLayout]:
    """The layouts of a flat row as a square image, with one channel after another."""
    for n_channels in CHANNEL_COUNTS:
        side = math.isqrt(n_values // n_channels)
        if n_channels * side**2 == n_values:
            layouts = [ImageLayout((n_channels, side, side))]
            if n_channels == 1:
                layouts.append(ImageLayout((side, side)))
            return layouts
    return []
