"""A fixed sample of an image's values: small patches on a lattice, each reduced to four order statistics.

The lattice depends on the image's shape alone, and sorting is exact, so every device and every tiling of one image
gives the same sample.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.devices import CPU

PATCH_SIDE = 4
PATCH_PIXELS = PATCH_SIDE**2
#: The sample takes one pixel in SPARSENESS, within these numbers of patches.
SPARSENESS, FEWEST_PATCHES, MOST_PATCHES = 32, 256, 4096
_GOLDEN = (math.sqrt(5) - 1) / 2

#: For each axis, the ``(patches along it, side)`` positions of the sampled pixels.
Lattice = tuple[np.ndarray, ...]


class Sample(NamedTuple):
    """Four ``(channels, patches) float64`` arrays on the host. Patches with no pixel present are left out."""

    least: np.ndarray
    #: The lower and upper quartiles. Hot pixels, and a line of them, move neither.
    lower: np.ndarray
    upper: np.ndarray
    most: np.ndarray

    @property
    def patches(self) -> int:
        return self.least.shape[1]

    @property
    def varying(self) -> np.ndarray:
        """False for each channel that has only one value."""
        return self.least.min(axis=1, initial=np.inf) < self.most.max(axis=1, initial=-np.inf)

    def of_patches(self, chosen: np.ndarray | slice) -> "Sample":
        return Sample(*(values[:, chosen] for values in self))

    def of_channels(self, chosen: np.ndarray) -> "Sample":
        return Sample(*(values[chosen] for values in self))


def pooled(samples: Sequence[Sample]) -> Sample:
    return Sample(*(np.concatenate(parts, axis=1) for parts in zip(*samples, strict=True)))


@lru_cache(maxsize=64)
def lattice_of(shape: tuple[int, ...]) -> Lattice:
    """Spread patches evenly over an image. Their steps vary, so that they do not fall in with a repeating pattern."""
    sides, left = [1] * len(shape), PATCH_PIXELS
    for axis in reversed(range(len(shape))):  # a patch is a square within one slice, as far as the shape allows
        sides[axis] = min(shape[axis], left, PATCH_SIDE if math.prod(shape[:axis]) >= PATCH_SIDE else left)
        left //= sides[axis]
    wanted = float(min(max(math.prod(shape) // (SPARSENESS * PATCH_PIXELS), FEWEST_PATCHES), MOST_PATCHES))
    room = [-(-length // side) for length, side in zip(shape, sides, strict=True)]
    counts, axes = list(room), sorted(range(len(shape)), key=room.__getitem__)
    for done, axis in enumerate(axes):
        share = (wanted / math.prod(room[later] for later in axes[done:])) ** (1 / (len(axes) - done))
        counts[axis] = min(max(round(room[axis] * share), 1), room[axis])
        wanted /= counts[axis]
    lattice = []
    for length, side, slots, count in zip(shape, sides, room, counts, strict=True):
        cuts = np.arange(count + 1) * slots // count
        slot = cuts[:-1] + (np.diff(cuts) * ((np.arange(count) * _GOLDEN + 0.5) % 1)).astype(np.int64)
        lattice.append(np.minimum(slot * side, length - side)[:, None] + np.arange(side))
    return tuple(lattice)


def gather(backend: Backend, planes: Array, lattice: Lattice) -> Array:
    """Return ``(channels, patches, pixels)`` of ``(channels, *shape)`` planes."""
    axes, indices = len(lattice), []
    for axis, places in enumerate(lattice):
        spread = [1] * (2 * axes)
        spread[axis], spread[axes + axis] = places.shape
        indices.append(backend.adopt(places.reshape(spread)))
    return planes[:, *indices].reshape(len(planes), math.prod(len(places) for places in lattice), -1)


def sample_patches(backend: Backend, pixels: Array, mask: Array | None, complete: bool, lattice: Lattice) -> Sample:
    """Sample ``(channels, *shape)`` pixels. ``complete`` says that none is masked, NaN or infinite."""
    xp, patches = backend.xp, gather(backend, pixels, lattice)
    patches = patches.astype(np.float32 if np.can_cast(pixels.dtype, np.float32) else np.float64, order="C")
    if complete:
        patches.sort(axis=-1)
        found = patches.take(backend.adopt(np.array(_ranks(patches.shape[-1]))), axis=-1)
        return Sample(*CPU.adopt(found).transpose(2, 0, 1).astype(np.float64, order="C"))  # host sync: the sample
    present = xp.isfinite(patches).all(axis=0)
    if mask is not None:
        present &= gather(backend, mask[None], lattice)[0]
    patches = xp.sort(xp.where(present, patches, patches.dtype.type(np.inf)), axis=-1)
    ranks = xp.stack(_ranks(xp.maximum(present.sum(axis=-1), 1)), axis=-1)
    found = CPU.adopt(xp.take_along_axis(patches, ranks[None], -1))  # host sync: the sample
    return Sample(*found[:, found[0, :, 0] < np.inf].transpose(2, 0, 1).astype(np.float64, order="C"))


def _ranks(count: Array) -> list[Array]:
    return [count * 0, count // 4, count - 1 - count // 4, count - 1]
