"""Turn a TIFF page's raw samples into the grey or RGB values that a viewer shows."""

from typing import Any

import numpy as np

MIN_IS_WHITE, PALETTE, CMYK, YCBCR = 0, 3, 5, 6
_LAB = (8, 9, 10)
_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA = 1, 2
_JPEG = (6, 7, 33007, 34892)
_YCBCR_TO_RGB = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)


def to_viewed(samples: np.ndarray, page: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Convert channels-last samples. Also return where they are visible, if the page has alpha."""
    if page.photometric in _LAB:
        raise ValueError("CIELAB TIFF is not supported; convert it to RGB")
    bits = page.bitspersample if isinstance(page.bitspersample, int) else 8  # tifffile widens RGB 5-6-5 itself
    white = {"f": 1, "i": 2 ** (bits - 1) - 1}.get(samples.dtype.kind, 2**bits - 1)
    if samples.dtype == bool:
        samples = samples.astype(np.uint8)
    samples, visible = _split_alpha(samples, page, white)

    if page.photometric == PALETTE and samples.shape[-1] == 1:
        return _palette(page.colormap)[samples[..., 0]], visible
    if bits < 8 and samples.dtype == np.uint8:
        samples, white = to_eight_bits(samples, bits), 255
    # tifffile reports min-is-white where the tag is missing, which is right only for a fax.
    if page.photometric == MIN_IS_WHITE and (bits == 1 or "PhotometricInterpretation" in page.tags):
        samples = ~samples if samples.dtype.kind == "i" else white - samples
    elif page.photometric == CMYK and samples.shape[-1] >= 4:
        rgb = (white - samples[..., :3]) * (1 - samples[..., 3:4] / np.float32(white))
        samples = np.concatenate([_cast(rgb, samples.dtype, white), samples[..., 4:]], axis=-1)
    elif page.photometric == YCBCR and samples.shape[-1] == 3 and not _decoded_as_rgb(page):
        centre = np.array([0, 1, 1], np.float32) * ((white + 1) // 2)
        samples = _cast(np.einsum("...i,ij", samples - centre, _YCBCR_TO_RGB), samples.dtype, white)
    return samples, visible


def to_eight_bits(samples: np.ndarray, bits: int) -> np.ndarray:
    """Scale samples of fewer than 8 bits to 0-255."""
    if bits >= 8 or samples.dtype != np.uint8:
        return samples
    return np.linspace(0, 255, 2**bits).round().astype(np.uint8)[samples]


def is_plain(page: Any) -> bool:
    """Return whether GDAL gives the values that `to_viewed` does, alpha aside."""
    if page.dtype == np.float16 or _PREMULTIPLIED_ALPHA in page.extrasamples:
        return False
    return page.photometric in (1, 2, PALETTE) or (page.photometric == YCBCR and _decoded_as_rgb(page))


def _split_alpha(samples: np.ndarray, page: Any, white: int) -> tuple[np.ndarray, np.ndarray | None]:
    count, extras = page.samplesperpixel, page.extrasamples
    alphas = [index for index, kind in enumerate(extras) if kind in (_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA)]
    if not alphas or len(extras) >= count:
        return samples, None
    index = count - len(extras) + alphas[0]
    by_page = samples.reshape(*samples.shape[:-1], -1, count)  # each channel page has its own alpha
    alpha, colour = by_page[..., index : index + 1], np.delete(by_page, index, axis=-1)
    if extras[alphas[0]] == _PREMULTIPLIED_ALPHA:
        colour = _cast(colour * (np.float32(white) / np.where(alpha == 0, white, alpha)), samples.dtype, white)
    return colour.reshape(*samples.shape[:-1], -1), np.asarray(alpha.any(axis=(-2, -1)))


def _palette(colormap: np.ndarray) -> np.ndarray:
    """A row for each colour. TIFF stores 16 bits, but most palettes are 8-bit ones, widened in one of three ways."""
    colours = colormap.T
    for factor in (257, 256, 1):
        if not (colours % factor).any() and colours.max() <= 255 * factor:
            return (colours // factor).astype(np.uint8)
    return colours


def _decoded_as_rgb(page: Any) -> bool:
    return page.compression in _JPEG and page.planarconfig == 1


def _cast(values: np.ndarray, dtype: np.dtype, white: int) -> np.ndarray:
    return (values if dtype.kind == "f" else values.round().clip(0, white)).astype(dtype)
