"""Pictures of every kind, at any size, and the graphs and points that they give."""

import math
from functools import cached_property

import numpy as np

import gpuseg
from benchmarks.mosaic import Mosaic

KINDS = ("photo", "grey", "16-bit", "float", "8 bands", "masked", "flat", "noisy", "rings", "1×N", "N×2", "8×N")


class Scene:
    """About ``pixels`` pixels of one of the ``KINDS``: a mosaic of squares from the middles of the photographs.

    Scenes with one ``cell``, the side of those squares, have the same kind of detail at any size.
    """

    def __init__(self, photos, kind, pixels, cell=None):
        rng, side = np.random.default_rng(0), math.isqrt(pixels)
        self.kind, self.mask = kind, None
        #: What a peer gets that takes only ``uint8`` RGB.
        self.rgb = _rgb(_mosaic(photos, side, cell or max(side // 4, 64)), kind, rng)
        self.image = _stored(self.rgb, kind, rng)
        self.shape = self.rgb.shape[:2]
        if kind == "masked":
            self.mask = (_radius(side) < 0.55 * side) & (rng.random(self.shape) > 0.01)
        self.options = {"channel_axis": None if kind == "grey" else -1, "mask": self.mask}

    @cached_property
    def labels(self):
        return gpuseg.felzenszwalb(self.image, **self.options)

    @cached_property
    def truth(self):
        return gpuseg.hierarchy(self.image, **self.options).cut(threshold=0.3)

    @cached_property
    def affinity(self):
        """The graph of the pixels that are present."""
        matrix = gpuseg.graph.pixel_affinity(self.image, **self.options)
        return matrix if self.mask is None else matrix[self.mask.ravel()][:, self.mask.ravel()]

    @cached_property
    def points(self):
        """Each pixel's place and colour, with every axis at a spread of 1."""
        places = np.indices(self.shape).reshape(2, -1).T
        points = np.column_stack([places, self.image.reshape(len(places), -1)]).astype(np.float64)
        return (points - points.mean(axis=0)) / np.maximum(points.std(axis=0), 1e-9)

    @cached_property
    def features(self):
        """A map 384 deep: random waves of the points."""
        waves = np.random.default_rng(0).normal(0, 0.5, (self.points.shape[1], 384))
        return np.sin(self.points @ waves + np.arange(384)).astype(np.float32).reshape(*self.shape, -1)


def _mosaic(photos, side, cell):
    tops = [np.maximum(np.array(photo.shape[:2]) - cell, 0) // 2 for photo in photos]
    cells = [photo[top:, left:][:cell, :cell] for photo, (top, left) in zip(photos, tops, strict=True)]
    return Mosaic(cells, side)[slice(0, side), slice(0, side)]


def _radius(side):
    along = np.arange(side) - side / 2
    return np.hypot(along[:, None], along)


def _rgb(square, kind, rng):
    side = len(square)
    match kind:
        case "grey":
            return square[..., [1, 1, 1]].copy()
        case "flat":
            return np.full_like(square, 90)
        case "noisy":
            return rng.integers(256, size=square.shape, dtype=np.uint8)
        case "rings":
            return (128 + 100 * np.sin(_radius(side)[..., None] / [20, 27, 35])).astype(np.uint8)
        case "1×N":
            return square.reshape(1, -1, 3)
        case "N×2":
            return square[:, : side // 2 * 2].reshape(side, -1, 2, 3).swapaxes(0, 1).reshape(-1, 2, 3)
        case "8×N":
            return square[: side // 8 * 8].reshape(-1, 8, side, 3).swapaxes(0, 1).reshape(8, -1, 3)
    return square


def _stored(rgb, kind, rng):
    match kind:
        case "grey":
            return rgb[..., 0].copy()
        case "16-bit":
            return rgb * np.uint16(256) + rng.integers(256, size=rgb.shape, dtype=np.uint16)
        case "float":
            return rgb / np.float32(255)
        case "8 bands":
            return np.rint(rgb @ rng.dirichlet(np.ones(3), 8).T).astype(np.uint8)
    return rgb
