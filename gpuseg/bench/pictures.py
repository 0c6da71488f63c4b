"""Pictures to time, for when none are given."""

import numpy as np

_SCALES = 6  # of detail, each half the size of the one before


def synthetic_photograph(shape: tuple[int, int], seed: int = 0) -> np.ndarray:
    """Return ``uint8`` RGB with what photographs have: objects with sharp outlines, shading, texture and grain."""
    rng = np.random.default_rng(seed)
    outlines = np.round(1.5 * _clouds(rng, shape, 1)).astype(int)[..., 0]
    colours, roughness = rng.uniform(50, 205, (16, 3)), rng.uniform(1, 12, (16, 1))
    picture = colours[outlines % 16] + 14 * _clouds(rng, shape, 3)
    picture += roughness[outlines % 16] * rng.standard_normal((*shape, 1), np.float32)
    return picture.clip(0, 255).astype(np.uint8)


def _clouds(rng: np.random.Generator, shape: tuple[int, int], channels: int) -> np.ndarray:
    field = np.zeros((1, 1, channels), np.float32)
    for level in reversed(range(_SCALES)):
        coarse = (shape[0] >> level + 2) + 2, (shape[1] >> level + 2) + 2
        field = _stretch(field, coarse) + rng.standard_normal((*coarse, channels), np.float32) / 1.7 ** (
            _SCALES - level
        )
    return 2 * _stretch(field, shape)


def _stretch(field: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    for axis, length in enumerate(shape):
        at = np.linspace(0, field.shape[axis] - 1, length, dtype=np.float32)
        before, after = (field.take(side(at).astype(int), axis) for side in (np.floor, np.ceil))
        field = before + (after - before) * (at % 1).reshape(-1, *[1] * (2 - axis))
    return field
