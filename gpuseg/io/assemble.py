"""The steps that every reader shares, from decoded samples to an `Image`."""

from __future__ import annotations

from typing import Any

import numpy as np

from .image import Image

# For each EXIF orientation: whether rows and columns swap, then the step along the new rows and columns.
_UPRIGHT = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def assemble(
    samples: np.ndarray,
    tags: dict[str, Any],
    *,
    alpha: int | None = None,
    mask: np.ndarray | None = None,
    orientation: int = 1,
    spacing: tuple[float, ...] | None = None,
) -> Image:
    """Make an upright image of samples whose axes, ``tags["axes"]``, end in rows, columns and channels."""
    tags = dict(tags)
    if alpha is not None:
        visible = samples[..., alpha] != 0
        mask = visible if mask is None else mask & visible
        samples = np.delete(samples, alpha, axis=-1)
    if mask is not None and mask.all():
        mask = None
    if orientation in _UPRIGHT:
        swap, row_step, column_step = _UPRIGHT[orientation]
        samples = (samples.swapaxes(-3, -2) if swap else samples)[..., ::row_step, ::column_step, :]
        if mask is not None:
            mask = np.ascontiguousarray((mask.swapaxes(-2, -1) if swap else mask)[..., ::row_step, ::column_step])
        if swap and spacing:
            spacing = (*spacing[:-2], spacing[-1], spacing[-2])
        if swap and "resolution" in tags:
            tags["resolution"] = tags["resolution"][::-1]
        tags.pop("geotiff", None)  # it locates the rows as stored
    if samples.shape[-1] == 1:
        return Image(np.ascontiguousarray(samples[..., 0]), None, mask, spacing, tags | {"axes": tags["axes"][:-1]})
    return Image(np.ascontiguousarray(samples), -1, mask, spacing, tags)


def stack_pages(pages: list[Image]) -> Image:
    """Stack pages on a leading axis, "I". A single page is returned as it is."""
    first = pages[0]
    if len(pages) == 1:
        return first
    kinds = dict.fromkeys(f"{page.pixels.shape} {page.pixels.dtype}" for page in pages)
    if len(kinds) > 1:
        raise ValueError(
            f"its {len(pages)} pages differ in size or type ({', '.join(list(kinds)[:3])}); "
            "read one with page=N, counting from 0"
        )
    mask = None
    if any(page.mask is not None for page in pages):
        shape = first.pixels.shape if first.channel_axis is None else first.pixels.shape[:-1]
        mask = np.stack([np.ones(shape, bool) if page.mask is None else page.mask for page in pages])
    pixels = np.stack([page.pixels for page in pages])
    return Image(pixels, first.channel_axis, mask, None, first.tags | {"axes": "I" + first.tags["axes"]})


def stack_frames(frames: np.ndarray, page: int | None) -> Image:
    """Make an image of one or all of an animation's (I, Y, X, S) frames, where a second or fourth sample is alpha."""
    alpha = -1 if frames.shape[-1] in (2, 4) else None
    chosen = frames if page is None else [frames[page].copy()]
    return stack_pages([assemble(frame, {"axes": "YXS"}, alpha=alpha) for frame in chosen])
