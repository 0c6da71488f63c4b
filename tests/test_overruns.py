"""Bounds checks and AddressSanitizer catch overruns that are planted for them."""

import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from gpuseg.twins import _simd
from gpuseg.twins._jit import at, twin
from tests.emulation import build

SOURCE = r"""
__device__ int table[8];
__device__ __noinline__ int& element(int* array, int index) { return array[index]; }

extern "C" __global__ void local(int index, int* out) {
    int own[8] = {};
    __syncthreads();  // the red zones outlast a switch of threads
    element(own, index) = 1;
    if (threadIdx.x == 0) *out = own[7];
}
extern "C" __global__ void global(int index, int* out) {
    element(table, index) = 1;
    *out = table[7];
}
"""
EACH_LANE = (0,) * _simd.LANES


def unsigned_index(array, index):
    array[at(index)] = 1


def load(array, index):
    _simd.store(array, 0, _simd.load(array, index))


def store(array, index):
    _simd.store(array, index, _simd.splat(1))


def load_each(array, index):
    _simd.store(array, 0, _simd.load_each(array, 0, index, (0, 0))[1])


def splat_each(array, index):
    _simd.store(array, 0, _simd.splat_each(array, 0, index, (0, 0))[1])


def store_total_each(array, index):
    _simd.store_total_each(array.view(np.int32), index, _simd.splat_each(array, 0, 0, EACH_LANE))


@pytest.mark.parametrize(
    ("loop", "lanes"),
    [(unsigned_index, 1), (load, 16), (store, 16), (load_each, 16), (splat_each, 1), (store_total_each, 16)],
)
def test_bounds_checks_reach_vectors_and_unsigned_indices(loop, lanes, monkeypatch):
    array, last = np.zeros(96, np.float32)[32:64], 32 - lanes
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 0)
    twin(loop)(array, last + 1)  # passes unnoticed, and leaves unchecked code in Numba's cache
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    checked = twin(loop)
    checked(array, last)
    for index in -1, last + 1:
        with pytest.raises(IndexError):
            checked(array, index)


@pytest.mark.skipif(not build.available(), reason="needs g++ on Linux")
def test_address_sanitizer_catches_overruns_through_pointers(request):
    if not build.sanitized():
        command = [Path(__file__).with_name("sanitized"), sys.executable, "-m", "pytest", "-q", request.node.nodeid]
        environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        result = subprocess.run(command, cwd=request.config.rootpath, env=environment, capture_output=True, text=True)
        assert "1 passed" in result.stdout, result.stdout + result.stderr
        return
    for name in "local", "global":
        kernel, out = build.Kernel(SOURCE, name), np.zeros(1, np.int32)
        with pytest.raises(build.KernelError, match="write of 4 bytes, in a red zone"):
            kernel((2,), (64,), (np.int32(8), out))
        kernel((2,), (64,), (np.int32(7), out))
        assert out == 1
