"""How version 3 of the reader gave an image's pixels: in 8 bits, and on a white background."""

import math
import warnings
from pathlib import Path

import numpy as np

from mlpcls import limits
from mlpcls.data.reading.columns import ImageFormat
from mlpcls.errors import InputError

PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
MAX_PIXELS_IN_FULL = 64 * 64  # a larger JPEG was decoded at a fraction of its size


def read_image(file: Path, fmt: ImageFormat) -> np.ndarray | None:
    """Return a file's pixels as bytes, or None if it is damaged or no image."""
    from PIL import Image, ImageOps

    size = (fmt.width, fmt.height)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(file, formats=PILLOW_FORMATS) as stored,
        ):
            n_pixels = math.prod(stored.size)
            limits.require_at_most(n_pixels, limits.IMAGE_PIXELS, f"{file}: pixels in an image")
            if n_pixels > MAX_PIXELS_IN_FULL:
                stored.draft(None, (max(size), max(size)))
            image = ImageOps.exif_transpose(stored)
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None

    own_mode = "L" if Image.getmodebase(image.mode) == "L" else "RGB"
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert(own_mode).resize(size)
    return np.asarray(image.convert("RGB" if fmt.is_colour else "L"))
