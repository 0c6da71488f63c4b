"""Ways to check and time a method, for all the benchmarks."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from benchmarks.memory import peak_memory


def run(benchmark, group, function, images, rounds, peer=None):
    benchmark.group, benchmark.extra_info["pixels"] = group, sum(image.shape[0] * image.shape[1] for image in images)
    if peer:
        benchmark.extra_info["peer"] = peer
    return benchmark.pedantic(lambda: [function(image) for image in images], rounds=rounds)


def check_and_run(benchmark, group, images, rounds, device, peer=None, *, method, **options):
    """Check and warm up, and then time. The results of one CPU thread are the standard; the tests prove those."""
    ours = partial(method, device=device, **options)
    gpuseg.set_threads(1)
    try:
        expected = [ours(image, device="cpu") for image in images]
    finally:
        gpuseg.set_threads(None)
    for image, result in zip(images, expected, strict=True):
        assert_array_equal(ours(image), result)
    run(benchmark, group, ours, images, rounds, peer)


def run_installed(benchmark, group, peer, images, rounds):
    if not peer.installed:
        pytest.skip(f"{peer.name} is not installed")
    peer.run(images[0][:32, :32].copy())
    return run(benchmark, group, peer.run, images, rounds, peer.name)


def bytes_a_pixel(call, photo, folder):
    """Describe how far a new process's resident memory grows in ``call``, a statement about ``image``."""
    np.save(folder / "photo.npy", photo)
    setup = f"""
import sys, numpy, gpuseg
from gpuseg.bench.peers import SKIMAGE_GRAPH
photo = numpy.load(sys.argv[1])
image = photo[:100, :200].copy()
{call}
image = photo
"""
    memory = peak_memory(setup=setup, statement=call, arguments=[folder / "photo.npy"])
    return f"{memory.growth / (photo.size // 3):.0f} bytes a pixel"
