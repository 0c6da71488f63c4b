"""Mean shift out of core: modes and starting regions tile by tile, and then their graph in pieces."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.devices import CPU
from gpuseg.boxes import Box, Tiling, grow, outer_places, within
from gpuseg.checks import whole_number
from gpuseg.methods.mode_search import CLOSENESS, Search, check_search, compared_channels, kept_bytes
from gpuseg.stages.merging.forest import raster_labels
from gpuseg.stages.merging.lookup import lookup
from gpuseg.stages.regions.borders import distinct_pairs
from gpuseg.stages.shifting.fusion import Patchwork, absorb_in_stages, distinct, join_pixels
from gpuseg.stages.shifting.modes import Excerpt, Modes, seek_modes
from gpuseg.tiled.labels import Corner, Labels, corner
from gpuseg.tiled.pieces import Pieces
from gpuseg.tiled.scratch import Scratch, Stored
from gpuseg.tiled.source import Block, Source
from gpuseg.tiled.workers import Workers

#: By the number of axes, how many radii a point may walk before its tile is done again with twice the margin.
LEASH = {1: 8.0, 2: 8.0, 3: 4.0}
LARGEST_MIN_SIZE = 2**30  # two regions under it are counted in 32 bits


class _Face(NamedTuple):
    """The layer of a tile's pixels that lies against a seam."""

    axis: int
    #: The seam goes by the tile that comes after it.
    seam: Corner
    points: Array
    regions: Array


class _Tile(NamedTuple):
    #: With no points.
    modes: Modes
    regions: Array
    graph: Patchwork
    faces: list[_Face]


class _WideColours(Exception):
    """A tile has a colour that gives the whole image the coarser fixed point."""


class MeanShift:
    #: The method's own options that can be tiled.
    OPTIONS = ("spatial_radius", "range_radius", "min_size", "color_space", "tol", "max_iter")
    #: The memory that each pixel needs without tiles.
    whole_bytes = staticmethod(kept_bytes)
    #: Ends the advice for a full disk.
    LESS_SCRATCH = ", or raise spatial_radius: at 2 or less, mean shift can need 80 bytes a pixel"

    def __init__(self, source: Source, options: dict[str, Any]) -> None:
        outline, is_huge = source.outline(), math.prod(source.shape) > np.iinfo(np.int32).max
        self.source, self.bytes_per_pixel = source, kept_bytes(len(source.shape), source.channels)
        self.min_size = whole_number("min_size", options["min_size"], most=LARGEST_MIN_SIZE if is_huge else 2**62)
        self._searching = {name: value for name, value in options.items() if name != "min_size"}
        # Only the pixels can tell whether three of more channels are colours.
        self.search = check_search(outline.only(range(min(source.channels, 3))), **self._searching)
        self._channels: Sequence[int] = range(source.channels)

    def segment(self, tiling: Tiling, workers: Workers, scratch: Scratch, start_label: int) -> Labels:
        backend, source = workers.backend, self.source
        self._channels = compared_channels(source.channels, self._searching["color_space"], source.varying_channels)
        self.search = check_search(source.outline().only(self._channels), **self._searching)
        try:
            tiles, unit = self._start_regions(tiling, workers, scratch, pieces := Pieces(backend, scratch), False)
        except _WideColours:
            tiles, unit = self._start_regions(tiling, workers, scratch, pieces := Pieces(backend, scratch), True)
        closeness = self.search.close_colours * unit
        with workers.bar("Fusing", None, "round") as bar:
            pieces.fuse_similar(closeness, bar.update)
            graph, starts = pieces.absorb_specks(self.min_size)
            graph = absorb_in_stages(backend, graph, self.min_size, closeness, self.search.lightness)
        label_of = raster_labels(backend, graph.first, start_label).take(graph.of_start)
        labels = Labels(scratch, tiling, len(graph.first) - 1, start_label)
        for index, (box, regions) in enumerate(tiles):
            labels.add(box, regions, lookup(backend, label_of, starts(index)))
        return labels

    def _start_regions(
        self, tiling: Tiling, workers: Workers, scratch: Scratch, pieces: Pieces, is_wide: bool
    ) -> tuple[list[tuple[Box, Stored]], float]:
        """Fill ``pieces``. Returns each piece's tile with its pixels' regions, and the colours' unit."""
        source, backend, xp = self.source, workers.backend, workers.backend.xp
        radii = self.search.window.radii[-len(source.shape) :]
        waiting: dict[tuple[int, Corner], list[Stored]] = {}
        tiles: list[tuple[Box, Stored]] = []
        seams = [(xp.empty((0, 2), np.int32), xp.empty((0, 2), np.int32), xp.empty(0, np.int32))]

        def task_for(walk: float, box: Box) -> Any:
            leash = [math.ceil(walk * radius) for radius in radii]
            margins = [length + math.ceil(radius) + 1 for length, radius in zip(leash, radii, strict=True)]
            block = source.read(grow(box, margins, source.shape))._replace(channels=self._channels)
            sides = zip(leash, block.box, source.shape, strict=True)
            limits = tuple(math.inf if side == slice(0, whole) else length for length, side, whole in sides)
            excerpt = Excerpt(within(box, block.box), is_wide, limits)
            return partial(_start_tile, block, box, source.shape, self.search, excerpt)

        def add(box: Box, tile: _Tile) -> None:
            on_faces = np.unique(np.concatenate([[0], *(face.regions.ravel() for face in tile.faces)]))[1:]
            link = CPU.adopt(pieces.add(Patchwork(*map(backend.adopt, tile.graph)), backend.adopt(on_faces)))
            tiles.append((box, scratch.keep(tile.regions)))
            for axis, seam, points, regions in tile.faces:
                here = points, link.take(regions)
                if (axis, seam) not in waiting:
                    waiting[axis, seam] = [scratch.keep(array) for array in here]
                    continue
                there = [scratch.load(stored) for stored in waiting.pop((axis, seam))]
                sides = zip(there, here, strict=True) if seam == corner(box) else zip(here, there, strict=True)
                points, links = (backend.adopt(np.concatenate(pair, axis)) for pair in sides)
                seams.append(_cross_seam(backend, tile.modes._replace(points=points), links, axis, pieces.links))

        left, walk = tiling.boxes, LEASH[len(source.shape)]
        while left:
            with workers.run("Shifting", partial(task_for, walk), left) as results:
                boxes, left, walk = left, [], 2 * walk
                for box, tile in zip(boxes, results, strict=True):
                    if tile is None:
                        left.append(box)
                        continue
                    if tile.modes.wraps_at < math.inf and not is_wide:
                        raise _WideColours
                    add(box, tile)
                    unit = tile.modes.unit
        pieces.stitch(*map(xp.concatenate, zip(*seams, strict=True)))
        return tiles, unit


def _start_tile(
    block: Block, box: Box, shape: tuple[int, ...], search: Search, excerpt: Excerpt, device: str
) -> _Tile | None:
    """Join the pixels of a tile by their modes. Returns None if a point walked too near the block's edge."""
    picture = block.open(device)
    backend = picture.backend
    with backend.active():
        modes = seek_modes(picture, *search, excerpt)
        for axis, leash in enumerate(excerpt.leash, start=modes.axes - len(shape)):
            if leash < math.inf and float(abs(modes.points[..., axis]).max()) > leash:  # host sync: one number
                return None
        regions, graph = join_pixels(backend, modes, CLOSENESS)
        if len(graph.ends) > (len(shape) + 0.2) * len(graph.sums):  # regions of one pixel repeat no edge
            graph = distinct(backend, graph)
        graph = graph._replace(first=outer_places(graph.first, box, shape))
        regions, start, faces = CPU.adopt(regions), corner(box), []
        for axis, side in enumerate(box):
            for cut, layer in ((side.start, slice(1)), (side.stop, slice(-1, None))):
                if 0 < cut < shape[axis]:
                    face, seam = (slice(None),) * axis + (layer,), (*start[:axis], cut, *start[axis + 1 :])
                    faces.append(_Face(axis, seam, CPU.adopt(modes.points[face].copy()), regions[face]))
        return _Tile(modes._replace(points=None), regions, Patchwork(*map(CPU.adopt, graph)), faces)


def _cross_seam(backend: Backend, modes: Modes, links: Array, axis: int, count: int) -> tuple[Array, Array, Array]:
    """Look at the two layers of pixels at a seam. Returns the links that it joins, its edges, and their lengths."""
    xp = backend.xp
    groups = join_pixels(backend, modes._replace(points=xp.ascontiguousarray(modes.points)), CLOSENESS)[0]
    groups, links = (xp.moveaxis(each, axis, -1).reshape(-1, 2) for each in (groups, links))
    present, together = xp.minimum(links[:, 0], links[:, 1]) > 0, groups[:, 0] == groups[:, 1]
    pairs, _ = distinct_pairs(backend, links[present & together], count)  # host sync: one count
    ends, edge_of = distinct_pairs(backend, links[present & ~together], count)  # host sync: one count
    lengths = xp.zeros(len(ends), np.int32)
    xp.add.at(lengths, edge_of, 1)
    return pairs, ends, lengths
