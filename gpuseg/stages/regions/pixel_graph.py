"""The affinities between pixels that lie within a radius of each other."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.room import has_room
from gpuseg.boxes import Box, moved, with_neighbours
from gpuseg.checks import number, one_of, positive_number
from gpuseg.inputs import Picture
from gpuseg.stages.filters.cues import RATIO_STEPS, colour_planes, find_cues, without_equal_colours
from gpuseg.stages.filters.resampling import enlarge, soften
from gpuseg.stages.filters.sketch import compressed, sketch_of
from gpuseg.stages.merging.grid import Offset
from gpuseg.stages.regions.leaves import FEWEST_CELLS, present_pixels

AFFINITIES = ("contour", "gaussian")
COLOUR_SIGMA = 1.0
LEVEL_WEIGHTS = (0.5, 0.17, 0.33)  # of local contrast, from the finest level of the cues up
COLOUR_SHARPNESS, CONTOUR_SHARPNESS, LEAST_AFFINITY = 4.0, 4.0, 1e-8
LEAST_MEAN_STEP, LEAST_MEAN_CONTRAST = 0.01, 0.001  # a flat image's rounding errors are no evidence
BYTES_PER_LINK = 36
MOST_LINKS = 2**31 - 1


class PixelOptions(NamedTuple):
    """See :func:`gpuseg.graph.pixel_affinity`."""

    radius: float = 1
    affinity: str = "contour"
    sigma_color: float | None = None
    sigma_space: float = 4


def pixel_options(radius: Any, affinity: Any, sigma_color: Any, sigma_space: Any) -> PixelOptions:
    if one_of("affinity", affinity, AFFINITIES) != "gaussian" and sigma_color is not None:
        raise ValueError(f"sigma_color={sigma_color!r} has no effect on affinity={affinity!r}; add affinity='gaussian'")
    sigma_color = 25.0 if sigma_color is None else positive_number("sigma_color", sigma_color)
    return PixelOptions(
        number("radius", radius, least=1), affinity, sigma_color, positive_number("sigma_space", sigma_space)
    )


def pixel_graph(picture: Picture, options: PixelOptions) -> Any:
    """Return the backend's CSR matrix over all pixels in raster order. Missing ones have no entries."""
    backend, xp, shape = picture.backend, picture.backend.xp, picture.shape
    offsets, pixels = _offsets(picture, options.radius), math.prod(shape)
    present = present_pixels(picture)
    weigh = _gaussian(picture, options) if options.affinity == "gaussian" else _contour(picture, present)
    weights = xp.zeros((2 * len(offsets), *shape))  # a plane for each step, backward ones first, in raster order
    boxes = picture.strips(8)

    def fill(task: tuple[int, Box]) -> None:
        index, box = task
        offset = offsets[index]
        here, there = with_neighbours(box, offset, shape)
        distance = math.hypot(*np.multiply(offset, picture.spacing))
        # Beyond the radius, a link across thick slices weakens only as their faces shrink, so that they stay joined.
        within = min(distance, options.radius)
        nearness = math.exp(-(min(within / options.sigma_space, 100) ** 2)) * (within / distance)
        links = weigh(offset, here, there).astype(np.float64, copy=False)
        links *= nearness
        if not picture.complete:
            links = xp.where(present[here] & present[there], links, 0)
        weights[len(offsets) + index][here] = weights[len(offsets) - 1 - index][there] = links

    backend.map(fill, list(itertools.product(range(len(offsets)), boxes)))
    steps = np.array(offsets, np.int64).reshape(-1, len(shape)) @ [math.prod(shape[i + 1 :]) for i in range(len(shape))]
    return _matrix(backend, weights.reshape(2 * len(steps), pixels), np.concatenate([-steps[::-1], steps]))


def _matrix(backend: Backend, weights: Array, steps: np.ndarray) -> Any:
    """Return the CSR matrix in which ``weights[i, pixel]``, unless it is 0, lies ``steps[i]`` off the diagonal."""
    xp, (planes, pixels), steps = backend.xp, weights.shape, backend.adopt(steps.astype(np.int32))
    starts, bands = xp.zeros(pixels + 1, np.int32), backend.bands(pixels, 2 * planes)

    def count(band: slice) -> None:
        starts[1:][band] = (weights[:, band] != 0).sum(axis=0, dtype=np.int32)

    backend.map(count, bands)
    starts = xp.cumsum(starts, dtype=np.int32)
    entries = int(starts[-1])  # host sync: one count
    values, columns = xp.empty(entries), xp.empty(entries, np.int32)
    arrays = weights, planes, pixels, steps, starts, columns, values
    backend.map(lambda band: backend.launch("list_links", band.stop - band.start, band.start, *arrays), bands)
    return backend.sparse.csr_array((values, columns, starts), shape=(pixels, pixels))


def _offsets(picture: Picture, radius: float) -> list[Offset]:
    """Return the steps to later pixels within the radius or across a side, in raster order, if their links fit."""
    shape, pixels, spacing = picture.shape, math.prod(picture.shape), picture.spacing
    radius *= 1 + 1e-12  # a spacing is a ratio, and may have been rounded up
    reach = [int(min(radius / apart, length - 1)) for length, apart in zip(shape, spacing, strict=True)]
    spare = np.array(radius * radius)  # for each line along the last axis, what is left of the squared radius
    for side, apart in zip(reach[:-1], spacing, strict=False):
        spare = spare[..., None] - (np.arange(-side, side + 1) * apart) ** 2
    lines = 2 * np.minimum(np.sqrt(spare[spare >= 0]) / spacing[-1], reach[-1]).astype(np.int64) + 1
    beyond = [axis for axis, length in enumerate(shape) if not reach[axis] and length > 1]
    links = pixels * (int(lines.sum()) - 1 + 2 * len(beyond))
    if links > MOST_LINKS or not has_room(picture.backend, links * BYTES_PER_LINK):
        raise MemoryError(
            f"radius={radius:g} gives an image of shape {shape} {links:,} links, which need "
            f"{links * BYTES_PER_LINK / 2**30:,.1f} GiB and may number at most {MOST_LINKS:,}; "
            "use a smaller radius for a sparser graph, or gpuseg.graph.nystrom"
        )
    steps = itertools.product(*(range(-side, side + 1) for side in reach))
    near = [step for step in steps if step > (0,) * len(shape) and math.hypot(*np.multiply(step, spacing)) <= radius]
    return sorted(near + [tuple(int(axis == across) for axis in range(len(shape))) for across in beyond])


def _squared_steps(planes: Array, here: Box, there: Box) -> Array:
    return sum((plane[here] - plane[there]) ** 2 for plane in planes)


def _gaussian(picture: Picture, options: PixelOptions) -> Any:
    """Shi and Malik's affinity, on working values."""
    planes = picture.backend.xp.empty(picture.pixels.shape, np.float64)

    def fill(box: Box) -> None:
        planes[:, *box] = picture.read(box) / options.sigma_color

    picture.backend.map(fill, picture.strips(8))
    return lambda offset, here, there: picture.backend.xp.exp(-_squared_steps(planes, here, there))


def _contour(picture: Picture, present: Array) -> Any:
    """The affinity that falls with the step in colour, and with the strongest contrast on the line between."""
    backend, xp, shape = picture.backend, picture.backend.xp, picture.shape
    sketch = sketch_of(picture, FEWEST_CELLS)
    planes = compressed(picture, sketch.planes)
    cues, contrast = find_cues(backend, planes, (1,) * len(shape), len(LEVEL_WEIGHTS)), None
    for level, weight in reversed(list(enumerate(LEVEL_WEIGHTS))):
        here = cues.level(level)[None, ..., 0].astype(np.float32, order="C") * np.float32(weight / RATIO_STEPS)
        contrast = here if contrast is None else here + enlarge(backend, contrast, here.shape[1:])
    contrast = enlarge(backend, contrast, shape)[0]
    planes = planes if cues.shape == shape else compressed(picture, sketch_of(picture).planes)
    colours = soften(backend, colour_planes(backend, without_equal_colours(planes)), COLOUR_SIGMA)

    def totals(box: Box) -> list[float]:
        """Return the sum of the steps in colour and their number, and the same for contrast."""
        steps, pairs = 0.0, 0
        for offset in map(tuple, np.eye(len(shape), dtype=int).tolist()):
            here, there = with_neighbours(box, offset, shape)
            both = present[here] & present[there]
            steps += _total(xp.sqrt(_squared_steps(colours, here, there)), both)
            pairs += int(xp.count_nonzero(both))  # host sync: one count
        return [steps, pairs, _total(contrast[box], present[box]), int(xp.count_nonzero(present[box]))]

    steps, pairs, contrasts, pixels = np.sum(backend.map(totals, picture.strips(8)), axis=0).tolist()
    step_factor = COLOUR_SHARPNESS / max(steps / max(pairs, 1), LEAST_MEAN_STEP)
    contrast_factor = CONTOUR_SHARPNESS / max(contrasts / max(pixels, 1), LEAST_MEAN_CONTRAST)

    def weigh(offset: Offset, here: Box, there: Box) -> Array:
        barrier, stops = xp.maximum(contrast[here], contrast[there]), max(map(abs, offset))
        for stop in range(1, stops):
            shift = [round(step * stop / stops) for step in offset]
            xp.maximum(barrier, contrast[moved(here, shift)], out=barrier)
        slope = xp.sqrt(_squared_steps(colours, here, there)) * (step_factor / math.hypot(*offset))
        return xp.exp(-xp.minimum(slope + barrier * contrast_factor, 60)) + LEAST_AFFINITY

    return weigh


def _total(values: Array, chosen: Array) -> float:
    return float((values * chosen).sum(dtype=np.float64))  # host sync: one number
