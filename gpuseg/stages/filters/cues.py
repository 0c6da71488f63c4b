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
    lab = to_lab(backend, planes.astype(np.float64)).astype(np.float32)
    lab[1:] *= CHROMA_GAIN
    return lab, 1.0


def find_cues(backend: Backend, planes: Array) -> Cues:
    """Measure the cues of a sketch's planes."""
    xp, (colours, share) = backend.xp, colour_planes(backend, planes)
    shares = (share,) * len(colours) + (1.0,)
    planes = xp.concatenate([colours, _texture(backend, colours[:1] if len(colours) == 3 else colours)])
    measured = backend.map(lambda index: _measure(backend, planes[index : index + 1]), range(len(planes)))

    def norm(parts: list[Array]) -> Array:
        return xp.sqrt(sum(part * share for part, share in zip(parts, shares, strict=False)))

    contrast = None
    for level, weight in reversed(list(enumerate(SCALE_WEIGHTS))):
        here = norm([ratios[level] for _, ratios in measured]) * weight
        contrast = here if contrast is None else here + enlarge(backend, contrast, here.shape[1:])
    slope, cells = norm([slope for slope, _ in measured[:-1]]), planes.shape[1:]
    around = enlarge(backend, soften(backend, shrink(backend, slope, halved(halved(cells))), AROUND_SIGMA), cells)
    return Cues(planes, shares, contrast, slope / (around + NOISE_SLOPE))


def squared_slope(backend: Backend, planes: Array) -> Array:
    out = backend.xp.empty(planes.shape, np.float32)
    backend.launch("squared_slope", out.size, planes, *(1, *planes.shape[1:])[-3:], out)
    return out


def _texture(backend: Backend, planes: Array) -> Array:
    """Return the local mean slope. Its eighth root stands in for a logarithm, which devices round differently."""
    xp = backend.xp
    slope = xp.sqrt(sum(squared_slope(backend, plane[None]) for plane in planes) * (1 / len(planes)))
    return (xp.sqrt(xp.sqrt(xp.sqrt(soften(backend, slope, FINEST_SIGMA) + 2.55))) - 2.55**0.125) * 160


def _measure(backend: Backend, plane: Array) -> tuple[Array, list[Array]]:
    """Return one plane's squared slope, and at each scale the variance that its slope explains over the rest."""
    xp, ratios = backend.xp, []
    moments = soften(backend, xp.concatenate([plane, plane * plane]), FINEST_SIGMA)
    for level in range(len(SCALE_WEIGHTS)):
        if level:
            moments = soften(backend, shrink(backend, moments, halved(moments.shape[1:])), HALVED_SIGMA)
        mean, slope = moments[:1], squared_slope(backend, moments[:1])
        if not level:
            finest = slope
        explained = slope * FINEST_SIGMA**2
        ratios.append(explained / (xp.maximum(moments[1:] - mean * mean - explained, 0) + NOISE_VARIANCE))
    return finest, ratios
