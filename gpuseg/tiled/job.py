"""A tiled segmentation from its options to its labels."""

import inspect
import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from gpuseg.batch.job import Job
from gpuseg.boxes import Tiling
from gpuseg.checks import one_of, whole_number
from gpuseg.inputs.picture import check_image_room
from gpuseg.methods import NAMES, method_named
from gpuseg.tiled.felzenszwalb import Felzenszwalb
from gpuseg.tiled.labels import Labels
from gpuseg.tiled.mean_shift import MeanShift
from gpuseg.tiled.scratch import Scratch
from gpuseg.tiled.source import Source
from gpuseg.tiled.workers import Workers

METHODS: dict[str, type[Felzenszwalb] | type[MeanShift]] = {"felzenszwalb": Felzenszwalb, "mean_shift": MeanShift}
USUAL_TILE, LARGEST_TILE = 1 << 22, 1 << 26  # pixels, if the caller does not choose
LABEL_BYTES = 4  # of scratch space for each pixel, whatever the image holds


class TiledJob:
    """Making one checks every option, and reads one pixel."""

    def __init__(
        self, array: Any, method: str, tile: Any, client: Any, progress: bool, options: dict[str, Any]
    ) -> None:
        if method in (*NAMES, "feature_cut", "mean_shift_filter") and method not in METHODS:
            raise ValueError(f'method={method!r} cannot be tiled; use "felzenszwalb" or "mean_shift"')
        kind = METHODS[one_of("method", method, METHODS)]
        job, parameters = Job(method, options), inspect.signature(method_named(method)).parameters
        self.start_label = whole_number("start_label", job.options.pop("start_label"))
        spacing, own = job.options.pop("spacing", None), {name: job.options.pop(name) for name in kind.OPTIONS}
        for name, value in job.options.items():
            if np.ndim(value) or value != parameters[name].default:
                raise ValueError(f"{name}={value!r} cannot be tiled; leave it out, or call {method} on the whole image")
        self.source = Source(array, job.channel_axis, options.get("mask"), job.data_range, spacing)
        self.workers = Workers(job.device, self.source.gpu, client, progress)
        self.method = kind(self.source, own)
        self.tiling = self._tiling(tile)

    def _tiling(self, tile: Any) -> Tiling:
        shape, backend = self.source.shape, self.workers.backend
        if tile is None:
            with backend.active():
                pixels = backend.tile_pixels(math.prod(shape), self.method.bytes_per_pixel)
            usual = USUAL_TILE // (4 if len(shape) > 2 else 1)  # a voxel has more edges
            most = self.workers.most_pixels(self.method.whole_bytes(len(shape), self.source.channels))
            return Tiling.even(shape, min(max(pixels, usual), most, LARGEST_TILE))
        sides = [whole_number("tile", side, least=1) for side in (tile if np.ndim(tile) else [tile] * len(shape))]
        if len(sides) != len(shape):
            raise ValueError(f"tile={tile!r} does not suit the spatial shape {shape}; give one side, or {len(shape)}")
        try:
            with backend.active():
                need = self.method.whole_bytes(len(shape), self.source.channels)
                check_image_room(backend, tuple(map(min, sides, shape)), need)
        except (MemoryError, ValueError):
            raise MemoryError(f"tile={tile!r} is too large for {backend.name}; give a smaller one, or None") from None
        return Tiling.regular(shape, sides)

    @contextmanager
    def labels(self, scratch_folder: Any) -> Iterator[Labels]:
        """Segment the image. The labels can be read until the context ends."""
        source, workers = self.source, self.workers
        least = LABEL_BYTES * math.prod(source.shape)
        with closing(Scratch(scratch_folder, least, self.method.LESS_SCRATCH)) as scratch:
            self.data_range = source.data_range  # found here, before several threads need it
            with workers.backend.active():
                labels = self.method.segment(self.tiling, workers, scratch, self.start_label)
            with workers.bar("Writing", math.prod(labels.shape), "px") as bar:
                labels.on_read = bar.update
                yield labels
