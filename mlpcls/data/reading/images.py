"""Reads image files as arrays of pixels that all have one size, one depth and one background.

Pixels keep the values that the files hold, also in 16 bits and as floats. The encoder then scales
them by the training images, as it does any vector.
"""

import functools
import logging
import math
import re
import statistics
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mlpcls import limits
from mlpcls.data.reading.columns import Format, ImageFormat
from mlpcls.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGE_FILE = re.compile(r"(?i)\.(png|jpe?g|jpe|jfif|avif|bmp|gif|tiff?|webp|p[bgnp]m)$")
# Pillow knows more formats, but starts other programs for some of them.
PILLOW_FORMATS = ("PNG", "JPEG", "AVIF", "BMP", "GIF", "TIFF", "WEBP", "PPM")

MAX_KEPT_SIDE = 64  # images with more pixels than such a square are shrunk
SHRUNK_SIDE = 32
N_EXAMINED_IMAGES = 200  # to choose the format

WHITE_IN_8_BITS = 255.0
WHITE_IN_16_BITS = 65_535.0
WHITE_IN_FLOATS = 1.0

BACKGROUNDS = (255, 0, 128)  # white, black and grey, in order of preference
MIN_CONTRAST = 64  # a quarter of the range, between a background and what is drawn on it
MIN_VISIBLE_FRACTION = 0.95  # of the images, which must have that contrast

log = logging.getLogger(__name__)


def choose_format(files: Sequence[Path], column: str) -> ImageFormat:
    """Return the format that suits a sample of these files, whose names are in `column`."""
    sizes = set()
    is_colour = False
    deep_whites = []
    brightnesses = []
    for file in files[:: 1 + len(files) // N_EXAMINED_IMAGES]:
        image = _open_upright(file, min_side=2 * MAX_KEPT_SIDE)
        if image is None:
            continue  # it is reported when all are read
        sizes.add(image.size)
        is_colour |= _is_colour(image)
        if _white_of(image) != WHITE_IN_8_BITS:
            deep_whites.append(_white_of(image))
        brightnesses += _brightness_of_drawing(image)

    width, height = _choose_size(sizes)
    white = statistics.mode(deep_whites or [WHITE_IN_8_BITS])
    background = _choose_background(brightnesses) if brightnesses else None
    return ImageFormat(column, width, height, is_colour, white, background)


def _choose_size(sizes: set[tuple[int, int]]) -> tuple[int, int]:
    """Return the images' own width and height if all have one small size, or else a small one."""
    if len(sizes) == 1 and math.prod(min(sizes)) <= MAX_KEPT_SIDE**2:
        return min(sizes)
    if sizes:
        log.warning(
            "The images are large or differ in size, so they are resized to "
            f"{SHRUNK_SIDE} x {SHRUNK_SIDE} pixels. For photographs, vectors from a pretrained "
            "image model would do far better than pixels."
        )
    return SHRUNK_SIDE, SHRUNK_SIDE


def _choose_background(brightnesses: Sequence[float]) -> int:
    """Return the first background on which nearly all drawings of these brightnesses show."""
    if not brightnesses:
        return BACKGROUNDS[0]
    for background in BACKGROUNDS:
        is_visible = np.abs(np.array(brightnesses) - background) >= MIN_CONTRAST
        if is_visible.mean() >= MIN_VISIBLE_FRACTION:
            return background
    return BACKGROUNDS[0]


def _brightness_of_drawing(image: "Image") -> list[float]:
    """Return the mean brightness of what is drawn on a transparent background, if anything is."""
    if not image.has_transparency_data:
        return []
    grey, opacity = np.asarray(image.convert("RGBA").convert("LA")).T
    if opacity.max() == 0 or opacity.min() == 255:
        return []
    return [float(np.average(grey, weights=opacity))]


def format_of_model(fmt: Format, column: str) -> ImageFormat:
    """Return how to read image files for a model's column, which may have come from arrays.

    A model that saw flat vectors is taken to have seen square grey images.
    """
    if fmt.image is not None:
        return fmt.image
    shape = [length for length in fmt.shape if length > 1]
    if len(shape) == 1:
        shape = [math.isqrt(shape[0])] * 2
    if len(shape) < 2 or shape[2:] not in ([], [3]) or not fmt.is_whole:
        raise InputError(
            "This model wasn't trained on pixels as image files hold them: an array of 0 to 255, "
            "with colours last. Prepare the images as you did for training, and pass them in an "
            ".npz file."
        )
    white = WHITE_IN_8_BITS if fmt.span[-1] <= WHITE_IN_8_BITS else WHITE_IN_16_BITS
    return ImageFormat(column, shape[1], shape[0], is_colour=len(shape) == 3, white=white)


def read_image(file: Path, fmt: ImageFormat) -> np.ndarray | None:
    """Return a file's pixels in the format's shape, or None if it is damaged or no image."""
    size = (fmt.width, fmt.height)
    image = _open_upright(file, min_side=max(size))
    if image is None:
        return None
    white = _white_of(image)
    if white == WHITE_IN_8_BITS:
        image = _on_background(image, fmt.background)
        pixels = np.asarray(image.convert("RGB" if fmt.is_colour else "L").resize(size))
    else:
        pixels = _resize_deep(image, size)
        if fmt.is_colour:
            pixels = np.dstack([pixels] * 3)

    if white == fmt.white:
        return pixels
    pixels = pixels.astype(np.float32) * (fmt.white / white)
    if fmt.white == WHITE_IN_8_BITS:
        return np.nan_to_num(pixels).round().clip(0, WHITE_IN_8_BITS).astype(np.uint8)
    return pixels


def _resize_deep(image: "Image", size: tuple[int, int]) -> np.ndarray:
    """Resize a grey image of more than 8 bits as floats, since Pillow's conversions clip."""
    from PIL import Image

    as_floats = Image.fromarray(np.asarray(image).astype(np.float32))
    return np.asarray(as_floats.resize(size))


def _on_background(image: "Image", background: int | None) -> "Image":
    """Fill in what is transparent. Without a given background, one is chosen for this image."""
    from PIL import Image

    if not image.has_transparency_data:
        return image
    if background is None:
        background = _choose_background(_brightness_of_drawing(image))
    canvas = Image.new("RGBA", image.size, (background, background, background, 255))
    return Image.alpha_composite(canvas, image.convert("RGBA"))


def _white_of(image: "Image") -> float:
    """Return the value that stands for white at an image's depth."""
    if image.mode == "F":
        return WHITE_IN_FLOATS
    if image.mode.startswith("I"):
        return WHITE_IN_16_BITS
    return WHITE_IN_8_BITS


def _is_colour(image: "Image") -> bool:
    """Return whether an image's mode can hold colours."""
    from PIL import Image

    return Image.getmodebase(image.mode) != "L"


def _open_upright(file: Path, min_side: int) -> "Image | None":
    """Decode an image and turn it as its EXIF data says. Return None if that fails.

    A large JPEG is decoded at a fraction of its size, but no less than `min_side`, which is faster.
    """
    from PIL import Image, ImageOps

    if not file.is_file():
        return None
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(file, formats=_available_formats()) as stored,
        ):
            n_pixels = math.prod(stored.size)
            limits.require_at_most(n_pixels, limits.IMAGE_PIXELS, f"{file}: pixels in an image")
            stored.draft(None, (min_side, min_side))
            image = ImageOps.exif_transpose(stored)
            if image.mode == "LAB":  # which Pillow can't make grey
                return image.convert("RGB")
            return image
    except InputError:
        raise
    except Exception:  # each of Pillow's decoders has its own errors for a damaged file
        return None


@functools.cache
def _available_formats() -> tuple[str, ...]:
    """Return those of our formats that the installed Pillow reads. AVIF needs a recent one."""
    from PIL import Image

    known = set(Image.registered_extensions().values())
    return tuple(name for name in PILLOW_FORMATS if name in known)
