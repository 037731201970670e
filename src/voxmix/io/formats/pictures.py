"""PNG, TIFF and JPEG, as arrays of rows, columns and, in a stack, pages."""

from pathlib import Path

import numpy as np
import PIL.Image
from PIL import ImageOps, ImageSequence

from voxmix.core.errors import InputError
from voxmix.io.formats.image import COLOUR, Image, require_shape

# Rows run down and columns to the right, so that a viewer shows the outputs upright.
_UPRIGHT = np.array([[0, 1, 0, 0], [-1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]], np.float64)
_GREY_TOLERANCE = 3 / 255  # JPEG tints grey a little


def read_picture(path: Path) -> Image:
    with PIL.Image.open(path, formats=("PNG", "TIFF", "JPEG")) as picture:
        require_shape((*picture.size, getattr(picture, "n_frames", 1)))
        if picture.mode in ("RGB", "RGBA") and ";16" in str(picture.tile[0].args):
            pages = [_grey(page) for page in _deep_colour_pages(path)]
        else:
            pages = [_grey(_pixels(page)) for page in ImageSequence.Iterator(picture)]
    if len({page.shape for page in pages}) > 1:
        raise InputError("has pages of different sizes; save the one to segment on its own.")
    data = np.stack(pages, axis=-1) if len(pages) > 1 else pages[0]
    return Image(data, _UPRIGHT, oriented=False)


def _pixels(page: PIL.Image.Image) -> np.ndarray:
    upright = ImageOps.exif_transpose(page)
    plain = len(upright.getbands()) == 1 and upright.mode != "P"
    return np.asarray(upright if plain else upright.convert("RGBA"))


def _deep_colour_pages(path: Path) -> np.ndarray:
    """Pillow would cut 16-bit channels to 8 bits."""
    import SimpleITK

    pixels = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path))
    return pixels.reshape(-1, *pixels.shape[-3:])


def _grey(pixels: np.ndarray) -> np.ndarray:
    """Grey values that may be stored as RGB. Wholly transparent pixels become 0."""
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] in (2, 4):
        pixels = pixels[..., :-1] * (pixels[..., -1:] > 0)
    if np.ptp(pixels, axis=2).max() > _GREY_TOLERANCE * pixels.max():
        raise InputError(COLOUR)
    return pixels[..., 0].copy()
