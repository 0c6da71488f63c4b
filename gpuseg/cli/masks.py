"""The picture that ``--mask`` names."""

from pathlib import Path

import numpy as np

from gpuseg.io import read_image

_LOSSY_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".avif", ".heic", ".heif", ".jxl")
_LUMA = (0.299, 0.587, 0.114)
_BLOCK = 8  # pixels along the side of a JPEG's blocks
_RINGING = 16  # levels of 255; a block that varies less is flat, and one that is darker is black


def read_mask(path: Path) -> np.ndarray:
    """Return False where a picture is black or has no data."""
    image = read_image(path)
    pixels = image.pixels if image.channel_axis == -1 else image.pixels[..., None]
    is_lossy = path.suffix.lower() in _LOSSY_SUFFIXES and pixels.ndim == 3 and pixels.dtype == np.uint8
    kept = _without_ringing(pixels) if is_lossy else pixels.any(axis=-1)
    return np.asarray(kept if image.mask is None else kept & image.mask)


def _without_ringing(pixels: np.ndarray) -> np.ndarray:
    """Keep what is over half as bright as the darkest paint, since lossy formats leave grey ripples beside an edge."""
    luma = pixels @ np.array(_LUMA, np.float32) if pixels.shape[-1] == 3 else pixels[..., 0]
    rows, columns = (length // _BLOCK for length in luma.shape)
    blocks = luma[: rows * _BLOCK, : columns * _BLOCK].reshape(rows, _BLOCK, columns, _BLOCK)
    least, most = blocks.min(axis=(1, 3)), blocks.max(axis=(1, 3))
    paint = most[(most - least < _RINGING) & (least > _RINGING)]
    return luma > (paint.min() if paint.size else luma.max()) / 2
