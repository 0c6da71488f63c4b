"""Convert a PIL image by the rules for files."""

from __future__ import annotations

from typing import Any

import numpy as np

from .assemble import assemble
from .image import Image

_ORIENTATION = 274
_CONVERSIONS = {"1": "L", "La": "LA", "P": "RGBA", "PA": "RGBA", "RGBa": "RGBA"}


def from_pil(image: Any) -> Image:
    """Convert a PIL image as `read_image` would its file: upright, as grey or RGB, with alpha as the mask.

    Pillow cuts 16-bit colour to 8 bits when it opens a file, so prefer `read_image` where you have a path.

    Parameters
    ----------
    image : PIL.Image.Image
        An image of any mode. Of an animation, the current frame is taken. It is not modified.

    Returns
    -------
    Image
        Pixels, channel axis, mask, spacing and tags.
    """
    image.load()  # turns a TIFF upright and clears its orientation, so it comes first
    orientation = image.getexif().get(_ORIENTATION, 1)
    tags: dict[str, Any] = {"axes": "YXS"}
    if (dpi := image.info.get("dpi")) and all(value > 0 for value in dpi):
        tags |= {"resolution": tuple(map(float, dpi)), "resolution_unit": 2}
    keyed = image.mode in ("1", "L", "RGB", "I") or image.mode.startswith("I;16")
    transparent = image.info.get("transparency") if keyed else None
    if image.mode not in ("L", "LA", "RGB", "RGBA", "F") and not image.mode.startswith("I"):
        image = image.convert(_CONVERSIONS.get(image.mode, "RGB"))
    samples = np.atleast_3d(np.array(image))
    samples = samples.astype(samples.dtype.newbyteorder("="), copy=False)
    mask = None if transparent is None else np.asarray((samples != transparent).any(axis=-1))
    alpha = -1 if image.mode in ("LA", "RGBA") else None
    return assemble(samples, tags, alpha=alpha, mask=mask, orientation=orientation)
