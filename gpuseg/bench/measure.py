"""Throughput of each method on each device, and of its peers."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend.devices import CPU
from gpuseg.batch import iter_segment
from gpuseg.bench.peers import PEERS
from gpuseg.draw import boundaries
from gpuseg.inputs import open_picture

#: Beyond the defaults, so that every method gives labels.
OPTIONS: dict[str, dict[str, Any]] = {"hierarchy": {"threshold": 0.5}, "superpixels": {"n_segments": 200}}


class Row(NamedTuple):
    method: str
    library: str
    device: str
    images_per_second: float
    megapixels_per_second: float
    note: str = ""


def measure(images: Sequence[Any], methods: Iterable[str], devices: Sequence[str], seconds: float) -> Iterator[Row]:
    """Time each method on images in host memory, warm, for about ``seconds`` a row, transfers included."""
    pictures = [open_picture(image, "auto", None, None, CPU.name) for image in images]
    sizes = [math.prod(picture.shape) for picture in pictures]
    # Peers take only 8-bit RGB, which is a drawing with no lines.
    plain = [boundaries(picture, np.zeros(picture.shape, int), as_rgb8=True) for picture in pictures]
    for method in methods:
        for device in devices:
            run = partial(iter_segment, method=method, device=device, **OPTIONS.get(method, {}))
            yield Row(method, "gpuseg", device, *throughput(run, images, sizes, seconds))
        for peer in PEERS.get(method, ()):
            if peer.installed and all(image.ndim == 3 for image in plain):
                yield Row(method, peer.name, CPU.name, *throughput(peer.iterate, plain, sizes, seconds), peer.note)


def throughput(
    run: Callable[[Iterable[Any]], Iterable[Any]], images: Sequence[Any], sizes: Sequence[int], seconds: float
) -> tuple[float, float]:
    """Return the images and the megapixels a second of a lazy batch call, which goes round the images."""
    list(run([images[int(np.argmin(sizes))]]))  # compiles, and loads libraries
    start = time.perf_counter()

    def until_time_is_up() -> Iterator[Any]:
        for image in cycle(images):
            yield image
            if time.perf_counter() > start + seconds:
                return

    done = [size for _, size in zip(run(until_time_is_up()), cycle(sizes))]
    elapsed = time.perf_counter() - start
    return len(done) / elapsed, sum(done) / 1e6 / elapsed
