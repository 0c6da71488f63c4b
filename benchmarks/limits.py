"""This machine's limits on memory and arithmetic, and the work that the three methods do on one photograph.

Run ``python -m benchmarks.limits PHOTO``. Everything is measured on one thread.
"""

import sys
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial

import numba
import numpy as np

import gpuseg
from benchmarks.inputs import read_rgb
from benchmarks.sweep.measure import median_seconds
from gpuseg.backend.cpu import CpuBackend
from gpuseg.inputs import open_picture
from gpuseg.methods.mode_search import check_search
from gpuseg.stages.shifting.modes import seek_modes
from gpuseg.twins._simd import LANES, add_squared_gaps, load, splat, store

CHAINS = 8  # independent sums, enough to hide an operation's latency
CROPS, CROP, MARGIN = 40, 80, 16


@numba.njit
def _subtract_and_fma(values, rounds):
    a, b, c, d = load(values, 0), load(values, 1), load(values, 2), load(values, 3)
    e, f, g, h = load(values, 4), load(values, 5), load(values, 6), load(values, 7)
    point, step = load(values, 8), splat(values[9])
    for _ in range(rounds):
        point = point + step
        a, b = _square(a, point, 1), _square(b, point, 2)
        c, d = _square(c, point, 3), _square(d, point, 4)
        e, f = _square(e, point, 5), _square(f, point, 6)
        g, h = _square(g, point, 7), _square(h, point, 8)
    store(values, 0, a + b + c + d + e + f + g + h)


@numba.njit(inline="always")
def _square(total, point, centre):
    return add_squared_gaps(total, (point,), (splat(centre),))


def vector_rate():
    """Return the operations a second on 16 ``float32`` lanes, with as many subtractions as fused multiply-adds."""
    rounds = 10**7
    return rounds * (2 * CHAINS + 1) / median_seconds(lambda: _subtract_and_fma(np.zeros(32, np.float32), rounds), 3)


def copy_rate(size):
    """Return the bytes a second, read and written."""
    source, target = np.ones(size, np.uint8), np.ones(size, np.uint8)
    return 2 * size / median_seconds(partial(np.copyto, target, source), 5)


def mean_steps(photo):
    """Return the steps that a pixel takes in mean shift, by stopping random crops after one step, two, and so on."""
    corners = np.random.default_rng(0).integers(np.array(photo.shape[:2]) - CROP, size=(CROPS, 2))
    crops = np.concatenate([photo[top:, left:][:CROP, :CROP] for top, left in corners])
    picture, before, steps = open_picture(crops, -1, None, None, "cpu"), np.nan, 0
    for most in range(1, 101):
        points = seek_modes(picture, *check_search(picture, 7, 16, "auto", 0.05, most)).points
        points = points.reshape(CROPS, CROP, CROP, -1)[:, MARGIN:-MARGIN, MARGIN:-MARGIN]
        before, steps = points, steps + (points != before).any(axis=-1).mean()
    return steps


@contextmanager
def tally(seconds, items):
    """Add up the time and the work items of every kernel, and of sorting."""
    launch, argsort = CpuBackend.launch, CpuBackend.argsort

    def timed(name, count, call):
        start, result = time.perf_counter(), call()
        seconds[name] += time.perf_counter() - start
        items[name] += count
        return result

    CpuBackend.launch = lambda *call: timed(call[1], call[2], partial(launch, *call))
    CpuBackend.argsort = lambda *call, **ties: timed("argsort", len(call[1]), partial(argsort, *call, **ties))
    try:
        yield
    finally:
        CpuBackend.launch, CpuBackend.argsort = launch, argsort


def main(path):
    photo = read_rgb(path)
    gpuseg.set_threads(1)
    print(f"copy: {copy_rate(1 << 29) / 1e9:.0f} GB/s in memory, {copy_rate(1 << 21) / 1e9:.0f} GB/s within 4 MiB")
    print(f"arithmetic: {vector_rate() / 1e9:.1f} G operations a second, on {LANES} lanes")
    print(f"mean shift: {mean_steps(photo):.2f} steps a pixel, on {photo.size // 3:,} pixels")
    for method in (gpuseg.felzenszwalb, gpuseg.mean_shift, gpuseg.normalized_cut):
        call, seconds, items = partial(method, photo, device="cpu"), Counter(), Counter()
        print(f"{method.__name__}: {median_seconds(call, 3) * 1e3:.0f} ms")
        with tally(seconds, items):
            call()
        for name, taken in seconds.most_common(6):
            print(f"  {name:16} {taken * 1e3:6.1f} ms {items[name]:12,} items {taken / items[name] * 1e9:7.2f} ns each")


if __name__ == "__main__":
    main(*sys.argv[1:])
