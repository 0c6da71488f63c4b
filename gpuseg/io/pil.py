"""Convert a PIL image by the rules for files."""

from typing import Any

import numpy as np

from .image import Image
from .raster import decoded, to_image, upright

_ORIENTATION = 274
_STRIP = 1 << 18  # pixels
_CONVERSIONS = {"1": "L", "La": "LA", "P": "RGBA", "PA": "RGBA", "RGBa": "RGBA"}
_PACKED_WHITE = {"L;2": 3, "L;4": 15}  # by Pillow's raw mode


def from_pil(image: Any) -> Image:
    """Convert a PIL image as `read_image` would its file: upright, as grey or RGB, with alpha as the mask.

    Prefer `read_image` where you have a path. Pillow cuts 16-bit colour to 8 bits, and once it has loaded a 2- or
    4-bit grey PNG, it no longer says which grey is transparent.

    Parameters
    ----------
    image : PIL.Image.Image
        An image of any mode. Of an animation, the current frame is taken. It is not modified.

    Returns
    -------
    Image
        Pixels, channel axis, mask, spacing and tags.
    """
    white = 1 if image.mode == "1" else 255
    if image.format == "PNG" and "transparency" in image.info and image.tile and image.tile[0][3] in _PACKED_WHITE:
        white, image = _PACKED_WHITE[image.tile[0][3]], _reopened(image)
    image.load()  # turns a TIFF upright and clears its orientation, so it comes first
    tags, orientation = header_tags(image)
    keyed = image.mode in ("1", "L", "RGB", "I") or image.mode.startswith("I;16")
    transparent = image.info.get("transparency") if keyed else None
    if isinstance(transparent, int) and transparent <= white:  # Pillow scales the samples, but not always this
        transparent *= 255 // white
    if image.mode not in ("L", "LA", "RGB", "RGBA", "F") and not image.mode.startswith("I"):
        image = image.convert(_CONVERSIONS.get(image.mode, "RGB"))
    samples = np.atleast_3d(_in_strips(image) if image.width * image.height > 4 * _STRIP else np.array(image))
    samples = samples.astype(samples.dtype.newbyteorder("="), copy=False)
    mask = None if transparent is None else np.asarray((samples != transparent).any(axis=-1))
    raster = upright(decoded(samples, tags, image.mode in ("LA", "RGBA"), mask), orientation)
    return to_image(raster, *raster.read_all())


def header_tags(image: Any) -> tuple[dict[str, Any], int]:
    """Return a PIL image's tags and its orientation."""
    tags: dict[str, Any] = {}
    if (dpi := image.info.get("dpi")) and all(value > 0 for value in dpi):
        tags = {"resolution": tuple(map(float, dpi)), "resolution_unit": 2}
    return tags, image.getexif().get(_ORIENTATION, 1)


def _in_strips(image: Any) -> np.ndarray:
    """Pillow copies a picture twice on its way to NumPy. A strip's copies stay in the cache."""
    (width, height), sample = image.size, np.asarray(image.crop((0, 0, 1, 1)))
    samples, rows = np.empty((height, width, *sample.shape[2:]), sample.dtype), _STRIP // width + 1
    for top in range(0, height, rows):
        samples[top : top + rows] = np.asarray(image.crop((0, top, width, min(top + rows, height))))
    return samples


def _reopened(image: Any) -> Any:
    """Open an unloaded PNG again. Loading the caller's image would erase its bit depth, which a later call needs."""
    import PIL.Image

    twin = PIL.Image.open(image.fp)
    twin.seek(image.tell())
    twin.info = image.info.copy()
    return twin
