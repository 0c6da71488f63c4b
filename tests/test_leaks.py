"""Calls leave no memory, threads or open files behind. ``--calls 10000`` makes many more."""

import gc
import itertools
import sys
import tracemalloc

import numpy as np
import pytest

import gpuseg
from tests.every_call import CALLS
from tests.pictures import scene

psutil = pytest.importorskip("psutil")

#: Python's and NumPy's own caches and free lists vary by this much.
TRACED_SLACK, RESIDENT_SLACK = 32 << 10, 32 << 20


def growth(calls, count):
    """What ``count`` calls, each on an image of its own, add to the traced and resident bytes, threads and files."""
    rng, process = np.random.default_rng(0), psutil.Process()

    def usage_after(count):
        for call in itertools.islice(itertools.cycle(calls), count):
            call(scene(rng, (24, 28)))
        gc.collect()
        sys._clear_type_cache()  # it holds up to 4,096 names
        files = len(process.open_files())
        return np.array([tracemalloc.get_traced_memory()[0], process.memory_info().rss, process.num_threads(), files])

    usage_after(len(calls))  # compiles
    tracemalloc.start()  # it sees NumPy's and Numba's arrays too
    try:
        before = usage_after(3 * len(calls))
        return usage_after(count) - before
    finally:
        tracemalloc.stop()


@pytest.fixture
def two_threads(schedule):
    schedule(tile=200)
    gpuseg.set_threads(2)
    yield
    gpuseg.set_threads(None)


def test_calls_leave_nothing_behind(two_threads, request):
    traced, resident, threads, files = growth(list(CALLS.values()), request.config.getoption("--calls"))
    assert traced < TRACED_SLACK and resident < RESIDENT_SLACK
    assert threads <= 0 and files <= 0


def test_a_planted_leak_is_seen():
    kept = []
    assert growth([lambda image: kept.append(gpuseg.felzenszwalb(image))], 20)[0] > TRACED_SLACK
