"""Evidence for boundaries, on a sketch: colour, texture and local contrast.

Only additions, products, quotients and square roots are used, in a fixed order, so every device gets the same bits.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.stages.filters.colour import to_lab
from gpuseg.stages.filters.resampling import enlarge, halved, shrink, soften

CHROMA_GAIN = 2.0
NOISE_VARIANCE = 60.0  # a step much smaller than its root counts for little, however smooth its surroundings
NOISE_SLOPE = 2.5
AROUND_SIGMA = 2.0  # on a grid a quarter as fine
SCALE_WEIGHTS = (0.5, 0.17, 0.33)  # of local contrast, from FINEST_SIGMA up by factors of two
FINEST_SIGMA = 1.5
HALVED_SIGMA = 1.28  # after halving a grid, this blur brings FINEST_SIGMA back, in the new grid's cells


class Cues(NamedTuple):
    #: ``(channels + 1, *cells) float32``: lightness and two chromas, or the picture's own bands; and then texture.
    planes: Array
    #: How much each plane counts in a sum over them.
    shares: tuple[float, ...]
    #: ``(1, *cells) float32``: the slope of the planes against their variance around it, over several scales.
    contrast: Array
    #: Likewise, the slope of the colours against its mean over a wide window.
    prominence: Array


def colour_planes(backend: Backend, planes: Array) -> tuple[Array, float]:
    """Return ``float32`` working values as they are compared, and the share of each plane in a sum over them."""
    if len(planes) == 3 and (planes[1:] == planes[:1]).all():  # host sync: one flag
        planes = planes[:1]  # grey counts the same however it is stored
    if len(planes) != 3:
        return planes, 1 / math.sqrt(len(planes))
    rgb = planes.reshape(3, -1)
    lab = backend.xp.empty(rgb.shape, np.float32)

    def convert(band: slice) -> None:
        lab[:, band] = to_lab(backend, rgb[:, band].astype(np.float64, order="C"))
        lab[1:, band] *= CHROMA_GAIN

    backend.map(convert, backend.bands(rgb.shape[1], 16))
    return lab.reshape(planes.shape), 1.0


def find_cues(backend: Backend, planes: Array) -> Cues:
    """Measure the cues of a sketch's planes."""
    xp, (colours, share) = backend.xp, colour_planes(backend, planes)
    shares = (share,) * len(colours) + (1.0,)
    planes = xp.concatenate([colours, _texture(backend, colours[:1] if len(colours) == 3 else colours)])
    # A plane is a band of work to a CPU core, and a GPU takes them all at once.
    bands = backend.map(lambda band: _measure(backend, planes[band]), backend.bands(len(planes), 8 * planes[0].size))
    slopes, *ratios = ([plane[None] for band in part for plane in band] for part in zip(*bands, strict=True))

    def norm(parts: list[Array]) -> Array:
        return xp.sqrt(sum(part * share for part, share in zip(parts, shares, strict=False)))

    contrast = None
    for level, weight in reversed(list(enumerate(SCALE_WEIGHTS))):
        here = norm(ratios[level]) * weight
        contrast = here if contrast is None else here + enlarge(backend, contrast, here.shape[1:])
    slope, cells = norm(slopes[:-1]), planes.shape[1:]
    around = enlarge(backend, soften(backend, shrink(backend, slope, halved(halved(cells))), AROUND_SIGMA), cells)
    return Cues(planes, shares, contrast, slope / (around + NOISE_SLOPE))


def squared_slope(backend: Backend, planes: Array) -> Array:
    out = backend.xp.empty(planes.shape, np.float32)
    backend.launch("squared_slope", out.size, planes, *(1, 1, *planes.shape[1:])[-3:], out)
    return out


def _texture(backend: Backend, planes: Array) -> Array:
    """Return the local mean slope. Its eighth root stands in for a logarithm, which devices round differently."""
    xp = backend.xp
    slope = xp.sqrt(sum(squared_slope(backend, plane[None]) for plane in planes) * (1 / len(planes)))
    return (xp.sqrt(xp.sqrt(xp.sqrt(soften(backend, slope, FINEST_SIGMA) + 2.55))) - 2.55**0.125) * 160


def _measure(backend: Backend, planes: Array) -> list[Array]:
    """Return the planes' squared slopes, and then at each scale the variance that a slope explains over the rest."""
    xp, count, found = backend.xp, len(planes), []
    moments = soften(backend, xp.concatenate([planes, planes * planes]), FINEST_SIGMA)
    for level in range(len(SCALE_WEIGHTS)):
        if level:
            moments = soften(backend, shrink(backend, moments, halved(moments.shape[1:])), HALVED_SIGMA)
        mean, slope = moments[:count], squared_slope(backend, moments[:count])
        if not level:
            found.append(slope)
        explained = slope * FINEST_SIGMA**2
        found.append(explained / (xp.maximum(moments[count:] - mean * mean - explained, 0) + NOISE_VARIANCE))
    return found
