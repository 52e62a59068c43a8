"""Turns a photo into the input of an ImageNet classifier."""

from pathlib import Path

import numpy as np
import skimage.data
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from library import DemoError

SIZE = 224
#: ImageNet models are evaluated on the central 224 of 256 pixels.
CROP_SHARE = 224 / 256
CHANNEL_MEANS = (0.485, 0.456, 0.406)
CHANNEL_DEVIATIONS = (0.229, 0.224, 0.225)


def sample_photo() -> Image.Image:
    """Chelsea the cat, who ships with scikit-image."""
    return Image.fromarray(skimage.data.chelsea())


def open_photo(path: Path) -> Image.Image:
    """The photo as a viewer shows it: upright, in RGB, and on white where it is transparent."""
    try:
        with Image.open(path) as stored:
            upright = ImageOps.exif_transpose(stored)
            if upright.mode.startswith("I"):
                # Pillow clips 16-bit greys to 8 bits, where it should scale them.
                upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            layer = upright.convert("RGBA")
    except UnidentifiedImageError:
        raise DemoError(f"{path} is not an image in a known format, such as JPEG or PNG.") from None
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise DemoError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    return Image.alpha_composite(Image.new("RGBA", layer.size, "white"), layer).convert("RGB")


def as_batch(photo: Image.Image) -> NDArray[np.float32]:
    """The central square, resized and normalised, with shape (1, 3, 224, 224)."""
    side = CROP_SHARE * min(photo.size)
    left, top = (photo.width - side) / 2, (photo.height - side) / 2
    square = photo.resize((SIZE, SIZE), Image.Resampling.BILINEAR, (left, top, left + side, top + side))
    normalised = (np.asarray(square) / 255 - CHANNEL_MEANS) / CHANNEL_DEVIATIONS
    return np.ascontiguousarray(normalised.transpose(2, 0, 1)[np.newaxis], dtype=np.float32)
