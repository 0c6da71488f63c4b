"""Pictures for tests."""

from functools import cache

import numpy as np
import pytest

#: Four flat quadrants, and their labels.
QUADRANTS = np.kron(np.array([[20, 90], [160, 230]], np.uint8), np.ones((16, 16), np.uint8))
QUADRANT_LABELS = np.kron([[1, 2], [3, 4]], np.ones((16, 16), int))
NOISE = np.random.default_rng(0).integers(0, 256, (32, 32, 3), dtype=np.uint8)


@cache
def photograph(name="astronaut"):
    """One of the photographs that scikit-image ships."""
    return getattr(pytest.importorskip("skimage.data"), name)()


def scene(rng, shape, channels=3):
    """Shaded blobs with a little noise, as uint8 with channels last."""
    from scipy.ndimage import gaussian_filter

    field = gaussian_filter(rng.normal(size=(*shape, channels)), (3,) * len(shape) + (0,))
    field /= field.std() + 1e-9
    return (128 + 30 * np.round(field) + 10 * field + rng.normal(0, 2, field.shape)).clip(0, 255).astype(np.uint8)


def random_picture(rng, longest):
    """A small uint8 picture with channels last: smooth, noisy, full of ties, or flat; of any shape."""
    shape, channels = tuple(rng.integers(1, longest + 1, 2)), rng.choice([1, 3, 3, 4])
    match rng.integers(6):
        case 0:
            return rng.integers(0, 256, (*shape, channels), dtype=np.uint8)
        case 1:
            return rng.integers(0, 3, (*shape, channels), dtype=np.uint8) * np.uint8(10)
        case 2:
            return scene(rng, shape, channels) // np.uint8(32) * np.uint8(6)
        case _:
            return scene(rng, shape, channels)


def random_mask(rng, shape):
    return rng.random(shape) > rng.choice([0.03, 0.4]) if rng.random() < 0.3 else None


def ramp_and_noise():
    """The paper's picture: a ramp, beside a flat field that holds a noisy patch."""
    picture = np.full((240, 320), 128.0)
    picture[:, :160] = np.linspace(0, 255, 160)
    picture[60:180, 200:280] = np.random.default_rng(0).uniform(0, 255, (120, 80))
    return picture.round().astype(np.uint8)


def discs(side, count, radius):
    """Return a noisy frame with a square number of plain discs, and their labels."""
    step = side // round(count**0.5)
    rows, columns = np.indices((side, side))
    inside = np.hypot(rows % step - step // 2, columns % step - step // 2) <= radius
    truth = inside * (1 + rows // step * (side // step) + columns // step)
    image = 50 + 140 * inside + np.random.default_rng(0).normal(0, 6, inside.shape)
    return image.round().astype(np.uint8), truth
