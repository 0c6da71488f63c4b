"""Random inputs in every shape, dtype and memory layout that the library accepts."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tests.pictures import scene

DTYPES = ("u1", "u1", "u1", "?", "i1", "<u2", ">u2", "i2", "i4", "u4", "i8", "u8", "f2", "f4", ">f4", "f8", "f8", "g")


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def some(rng, **choices):
    """About half of these options, each with one of its values."""
    return {name: pick(rng, *values) for name, values in choices.items() if rng.random() < 0.5}


def laid_out(rng, array):
    """The same values, read-only: in C or Fortran order, reversed, or with gaps."""
    match rng.integers(4):
        case 0:
            array = array.copy()
        case 1:
            array = array.copy("F")
        case 2:
            array = np.flip(np.flip(array).copy())
        case _:
            array = np.repeat(array, 2, axis=-1)[..., ::2]
    array.flags.writeable = False
    return array


def random_shape(rng):
    """One pixel, a line, a thin strip, an image or a volume."""
    longest = pick(
        rng, (1, 1), (90,), (1, 90), (90, 1), (3, 70), (70, 3), (4, 4), *[(40, 40)] * 4, (9, 9, 9), (2, 20, 9)
    )
    return tuple(int(rng.integers(1, side + 1)) for side in longest)


def random_levels(rng, shape, channels):
    """Values from 0 to 255, with channels last: noise, ties, flat, a checkerboard or blobs."""
    match rng.integers(7):
        case 0:
            return rng.uniform(0, 255, (*shape, channels))
        case 1:
            return rng.integers(0, 3, (*shape, channels)) * 100.0
        case 2:
            return np.full((*shape, channels), pick(rng, 0.0, 200.0))
        case 3:
            return np.indices((*shape, channels)).sum(axis=0) % 2 * 255.0
        case _:
            return scene(rng, shape, channels).astype(float)


def encoded(rng, levels, dtype):
    if dtype.kind == "b":
        return levels > 127
    if dtype.kind == "f":
        wide = [levels * 1e30, levels * 1e-30, 1e6 + levels] if dtype.itemsize > 2 else []
        return pick(rng, levels, levels / 255, levels / 50 - 2, *wide).astype(dtype)
    limits = np.iinfo(dtype)
    return pick(rng, levels // 2, limits.min + levels / 256 * (limits.max - limits.min)).astype(dtype)


class Sample(NamedTuple):
    image: Any
    #: Those that every image function takes.
    options: dict
    #: False for the pixels that are left out.
    present: np.ndarray

    def planes(self, array):
        """An array in the image's shape, with its channels first."""
        axis, array = self.options["channel_axis"], np.ma.getdata(array)
        return array[None] if axis is None else np.moveaxis(array, axis, 0)


def random_image(rng, shape=None):
    shape, channels = shape or random_shape(rng), pick(rng, 1, 1, 2, 3, 3, 3, 4, 7)
    pixels = encoded(rng, random_levels(rng, shape, channels), np.dtype(pick(rng, *DTYPES)))
    present = rng.random(shape) >= pick(rng, 0, 0, 0, 0, 0.05, 0.05, 0.5, 0.5, 0.9, 1)
    hidden, options = np.zeros(pixels.shape, bool), {}
    hidden[..., rng.integers(channels)] = ~present
    way = pick(rng, "mask", "masked array", "NaN" if pixels.dtype.kind == "f" else "mask")
    if way == "NaN":
        pixels[hidden] = pick(rng, np.nan, np.inf, -np.inf)
    elif way == "mask" and (not present.all() or rng.random() < 0.3):
        options["mask"] = laid_out(rng, present)
    options["channel_axis"] = axis = pick(rng, -1, int(rng.integers(len(shape))), None if channels == 1 else 0)
    pixels, hidden = (each[..., 0] if axis is None else np.moveaxis(each, -1, axis) for each in (pixels, hidden))
    pixels = laid_out(rng, pixels)
    return Sample(np.ma.MaskedArray(pixels, hidden) if way == "masked array" else pixels, options, present)


def random_points(rng, fewest=1):
    """Blobs, a lattice full of ties and copies, or one point many times."""
    count, width = int(rng.integers(fewest, pick(rng, 6, 120))), pick(rng, 1, 2, 3, 5, 14)
    blobs = rng.normal(size=(count, width)) + 5 * rng.integers(3, size=(count, 1))
    points = pick(rng, blobs, blobs, rng.integers(3, size=(count, width)), np.ones((count, width)))
    return laid_out(rng, points.astype(pick(rng, "f8", "f8", "f4", "i4", ">f8")))


def random_graph(rng):
    """A dense symmetric matrix, often in pieces, and the same in one of the accepted forms."""
    nodes = int(rng.integers(1, pick(rng, 5, 40, 40, 400)))
    weights = pick(rng, rng.random((nodes, nodes)), rng.integers(1, 4, (nodes, nodes)), np.ones((nodes, nodes)))
    upper = np.triu(weights * (rng.random((nodes, nodes)) < pick(rng, 0, 1, 3, 3, 8, 30) / nodes), pick(rng, 0, 1))
    matrix = ((upper + upper.T) * pick(rng, 1, 1, 1e-12, 1e12)).astype(pick(rng, "f8", "f4"))
    form = pick(rng, sparse.csr_array, sparse.csc_matrix, sparse.coo_array, lambda matrix: laid_out(rng, matrix))
    return matrix.astype(float), form(matrix)
