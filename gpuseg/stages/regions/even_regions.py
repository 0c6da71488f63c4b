"""Exactly so many connected regions of similar size."""

import math

from gpuseg.backend import Array
from gpuseg.inputs import Picture
from gpuseg.stages.filters.sketch import Sketch, grid_shape, sketch_of
from gpuseg.stages.regions.borders import region_sizes
from gpuseg.stages.regions.leaves import FEWEST_CELLS, MIN_SIZE, sketch_regions, snapped
from gpuseg.stages.regions.merge_costs import Cost, cost_of, size_cost, with_floor
from gpuseg.stages.regions.merge_down import count_present, graph_of
from gpuseg.stages.regions.merger import merged_to
from gpuseg.stages.regions.pieces import connected_pieces
from gpuseg.stages.regions.region_graph import region_graph
from gpuseg.stages.regions.splitting import at_least, split_by_grid

#: A large image is shrunk until a superpixel has this many cells. Its borders then move to the pixels' own edges.
CELLS_EACH = 600
#: As shares of a superpixel: the smallest starting region, and the largest that is not split.
SMALLEST_PART, LARGEST_PART = 1 / 16, 1 / 2
#: The grid that splits them has this many blocks along a superpixel's side.
BLOCKS = 2
#: The price rises with the pair's size to this power, plus so much for each unit of compactness.
SIZE_POWER, SIZE_POWER_GAIN = 2.3, 0.5
UNLIKENESS_POWER = 1.0
VOLUME_GAIN = 3.0  # a volume's feature is its share to the power 5 / 8, and its noise leaves more small parts
#: Beyond this many times the mean size, the price rises steeply whatever the border is like.
LARGEST, STEEPNESS = 2.4, 40


def even_regions(picture: Picture, count: int, compactness: float, start_label: int) -> Array:
    backend, pixels, present = picture.backend, math.prod(picture.shape), count_present(picture)
    may_shrink = len(picture.shape) == 2 and present > 0
    sketch = sketch_of(picture, max(CELLS_EACH * count * pixels / present, FEWEST_CELLS) if may_shrink else math.inf)
    parts = at_least(backend, _parts(picture, sketch, count, present), count)
    graph = graph_of(picture, sketch, parts)
    cost = _cost(count, compactness, graph.is_volume)
    if parts.shape == picture.shape:
        return merged_to(backend, parts, graph, cost, count, start_label)
    # Moving the borders leaves a few crumbs, which join the regions that enfold them.
    moved = snapped(picture, sketch, merged_to(backend, parts, graph, cost, count))
    pieces = at_least(backend, connected_pieces(backend, moved, 1), count)
    graph = region_graph(backend, pieces, None, pieces.ndim, picture.spacing)
    return merged_to(backend, pieces, graph, size_cost(), count, start_label)


def _parts(picture: Picture, sketch: Sketch, count: int, present: int) -> Array:
    """Return regions of the sketch that follow its edges, and are all well under a superpixel's size."""
    backend, cells = picture.backend, sketch.planes.shape[1:]
    each = max(present, 1) / math.prod(picture.shape) * math.prod(cells) / count
    labels = sketch_regions(backend, sketch, min(MIN_SIZE, each * SMALLEST_PART))
    counts = grid_shape(picture.shape, math.prod(cells) / each, picture.spacing)
    sides = [max(length / (BLOCKS * along), 1) for length, along in zip(cells, counts, strict=True)]
    return split_by_grid(backend, labels, region_sizes(backend, labels) > each * LARGEST_PART, sides)


def _cost(count: int, compactness: float, is_volume: bool) -> Cost:
    power = SIZE_POWER + SIZE_POWER_GAIN * compactness
    gain, steepness = (VOLUME_GAIN, power * VOLUME_GAIN * 5 / 8) if is_volume else (1, power)
    powers = {"share": power * gain, "contact": -compactness, "unlikeness": UNLIKENESS_POWER}
    cost = cost_of(learnt=1, constant=steepness * math.log(count), rise=power / 5, **powers)
    return with_floor(cost, math.inf, STEEPNESS * math.log(count / LARGEST), merged_share=STEEPNESS)
