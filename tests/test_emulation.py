"""The emulation must run correct kernels correctly, and catch the mistakes that it exists to catch."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.emulation import build, fake_cupyx, installed, nvrtc
from tests.emulation import fake_cupy as cupy

needs_gxx = pytest.mark.skipif(not build.available(), reason="needs g++ on Linux")
needs_nvrtc = pytest.mark.skipif(not nvrtc.available(), reason="needs nvidia-cuda-nvrtc")

SOURCE = r"""
typedef long long i64;
constexpr unsigned ALL = ~0u;
constexpr int BLOCK = 256;
__device__ __forceinline__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

extern "C" __global__ void __launch_bounds__(BLOCK) scale(i64 count, const double* a, double* b, double s) {
    if (thread_index() < count) b[thread_index()] = sqrt(__ldg(a + thread_index())) * s;
}

extern "C" __global__ void coordinates(int* __restrict__ out) {
    const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    const int rank = ((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    atomicAdd(out + rank, rank + 1);
}

extern "C" __global__ void warp_ops(double* out) {
    const int t = threadIdx.x;
    out += 8 * t;
    out[0] = __shfl_sync(ALL, t + 0.5, 3);
    out[1] = __shfl_up_sync(ALL, i64(t) << 32, 1) >> 32;
    out[2] = __shfl_down_sync(ALL, float(t), 2, 8);
    out[3] = __shfl_xor_sync(ALL, -t, 5);
    out[4] = __ballot_sync(ALL, t % 4 == 0);
    const unsigned peers = __match_any_sync(ALL, t % 2);
    out[5] = __shfl_sync(peers, t, __ffs(peers) - 1);
    out[6] = __any_sync(ALL, t == 40) + 2 * __all_sync(ALL, t < 40);
    out[7] = __syncthreads_count(t < 5);
}

template <class T> __device__ T reversed(T value) {
    __shared__ T tile[BLOCK];
    tile[threadIdx.x] = value;
    __syncthreads();
    return tile[blockDim.x - 1 - threadIdx.x];
}
extern "C" __global__ void reverse(int* a) { a[thread_index()] = reversed(a[thread_index()]); }

extern "C" __global__ void read_unset_shared(int* out) {
    __shared__ int cell;
    out[blockIdx.x] = *(volatile int*)&cell;
    cell = 0;
}

__device__ void grid_barrier(unsigned* arrivals, unsigned& target) {
    target += gridDim.x;
    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence();
        atomicAdd(arrivals, 1u);
        while (*(volatile unsigned*)arrivals < target) __nanosleep(20);
    }
    __syncthreads();
}
extern "C" __global__ void rotate(int* a, unsigned* arrivals, int steps) {
    __shared__ int held[BLOCK];
    unsigned target = 0;
    for (int step = 0; step < steps; ++step) {
        held[threadIdx.x] = __ldcg(a + (thread_index() + 1) % (gridDim.x * blockDim.x));
        grid_barrier(arrivals, target);
        __stcg(a + thread_index(), held[threadIdx.x]);
        grid_barrier(arrivals, target);
    }
}

extern "C" __global__ void tally(int* totals) {
    totals[0] += 1;
    atomicAdd(totals + 1, 1);
}

extern "C" __global__ void poke(int* a, int index) { a[index] = 1; }

extern "C" __global__ void misbehave(int* a, int how) {
    __shared__ int tile[32];
    const int t = threadIdx.x;
    if (how == 0 && t < 16) __syncthreads();
    if (how == 1 && t < 16) __syncthreads();
    if (how == 1 && t >= 16) __syncthreads();
    if (how == 2 && t != 7) a[t] = __shfl_sync(ALL, t, 0);
    if (how == 3) __syncwarp(0xffff);
    if (how == 4) while (atomicAdd(a, 0) == 0) __nanosleep(20);
    if (how == 5) tile[t + 1] = t, a[t] = tile[t];
    if (how == 6) a[t] = t / a[t];
}
"""


def launch(name, blocks, threads, *args, **options):
    build.Kernel(SOURCE, name)((blocks,), (threads,), args, **options)


@needs_nvrtc
class TestNvrtc:
    @pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
    def test_compiles_to_a_cubin(self, arch):
        assert nvrtc.compile_source(SOURCE, ("--fmad=false",), arch).startswith(b"\x7fELF")

    @pytest.mark.parametrize(("body", "log"), [("missing();", "undefined"), ("int unused;", "never referenced")])
    def test_errors_and_warnings_raise(self, body, log):
        with pytest.raises(nvrtc.CompileError, match=log):
            nvrtc.compile_source(f'extern "C" __global__ void broken() {{ {body} }}', (), "sm_75")


@needs_gxx
class TestKernels:
    def test_every_thread_runs_once(self):
        out = np.zeros(24 * 30, np.int32)
        build.Kernel(SOURCE, "coordinates")((4, 3, 2), (5, 2, 3), (out,))
        assert_array_equal(out, np.arange(out.size) + 1)

    def test_warp_operations(self):
        out, t = np.zeros((64, 8)), np.arange(64)
        launch("warp_ops", 1, 64, out)
        first = t // 32 * 32
        expected = [first + 3.5, np.maximum(t - 1, first), np.where(t % 8 < 6, t + 2, t), -(t ^ 5), 0x11111111]
        expected += [first + t % 2, np.where(t < 32, 2, 1), 5]
        assert_array_equal(out.T, np.broadcast_arrays(*expected))

    def test_each_block_has_its_own_shared_memory(self):
        a = np.arange(10 * 96, dtype=np.int32).reshape(10, 96)
        expected = a[:, ::-1].copy()
        launch("reverse", 10, 96, a)
        assert_array_equal(a, expected)

    def test_shared_memory_starts_as_garbage(self):
        out = np.zeros(10, np.int32)
        launch("read_unset_shared", 10, 1, out)
        assert out.all()

    def test_a_grid_barrier_needs_a_cooperative_launch(self):
        a = np.arange(4 * 256, dtype=np.int32)
        launch("rotate", 4, 256, a, np.zeros(1, np.uint32), np.int32(50), cooperative=True)
        assert_array_equal(a, np.roll(np.arange(a.size), -50))
        with pytest.raises(build.KernelError, match="deadlock"):
            launch("rotate", 4, 256, a, np.zeros(1, np.uint32), np.int32(1))

    def test_races_lose_updates_and_a_seed_repeats_them(self):
        def tally(seed):
            totals = np.zeros(2, np.int32)
            launch("tally", 4, 256, totals, seed=seed)
            return totals

        runs = np.array([tally(seed) for seed in range(20)])
        assert (runs[:, 0] < 1024).all() and (runs[:, 1] == 1024).all()
        assert len(set(runs[:, 0])) > 1
        with ThreadPoolExecutor(2) as pool:
            assert_array_equal(list(pool.map(tally, range(20))), runs)

    @pytest.mark.parametrize("index", [-1, 8, 2**30])
    def test_out_of_bounds_is_reported_before_it_happens(self, index):
        memory = np.zeros(10, np.int32)
        with pytest.raises(build.KernelError, match="out-of-bounds write"):
            launch("poke", 1, 1, memory[1:9], np.int32(index))
        assert not memory.any()

    @pytest.mark.parametrize(
        ("how", "message"),
        list(enumerate(["16 of 32", "split", "every lane", "own mask", "spin", "index 32", "division by zero"])),
    )
    def test_misbehavior_is_reported(self, how, message):
        with pytest.raises(build.KernelError, match=message):
            launch("misbehave", 1, 32, np.zeros(32, np.int32), np.int32(how))

    @pytest.mark.parametrize("rest", [(), (0,), (np.uint32(0),), (np.float32(0),), (np.zeros(1, np.int32),)])
    def test_arguments_must_match_the_signature(self, rest):
        with pytest.raises(build.LaunchError, match="argument"):
            launch("poke", 1, 1, np.zeros(1, np.int32), *rest)

    @pytest.mark.parametrize(("blocks", "threads"), [(0, 32), (2**31, 32), (1, 1025), (1, 257), (9, 256)])
    def test_launch_limits(self, blocks, threads):
        with pytest.raises(build.LaunchError):
            launch("scale", blocks, threads, 0, None, None, 1.0, cooperative=True)

    def test_raw_kernel_takes_arrays_of_the_current_device(self):
        kernel = cupy.RawKernel(SOURCE, "scale")
        a, b = cupy.arange(1000.0), cupy.empty(1000)
        kernel((4,), (256,), (1000, a, b, 2.0))
        assert_array_equal(b.get(), 2 * np.sqrt(a.get()))
        with pytest.raises(TypeError):
            kernel((4,), (256,), (1000, a.get(), b, 2.0))
        with cupy.cuda.Device(1), pytest.raises(ValueError, match="device"):
            kernel((4,), (256,), (1000, a, b, 2.0))


class TestStandIn:
    @pytest.mark.parametrize(
        ("mistake", "error"),
        [
            (lambda a: np.asarray(a), TypeError),
            (lambda a: range(a[1]), TypeError),
            (lambda a: np.sum(a), TypeError),
            (lambda a: a + np.ones(3), TypeError),
            (lambda a: np.ones(3) + a, TypeError),
            (lambda a: a == [0, 1, 2], TypeError),
            (lambda a: a[np.arange(2)], TypeError),
            (lambda a: a.__setitem__(..., np.ones(3)), TypeError),
            (lambda a: cupy.concatenate([a, [1]]), TypeError),
            (lambda a: cupy.sum([1, 2]), TypeError),
            (lambda a: a.max(initial=0), TypeError),
            (lambda a: cupy.add(a, a, where=a > 0), TypeError),
            (lambda a: cupy.add.at(a.astype(np.int16), a, 1), TypeError),
            (lambda a: cupy.argsort(a, kind="quicksort"), ValueError),
            (lambda a: cupy.asarray(np.ones(3, ">f4")), ValueError),
            (lambda a: a[a + 1], IndexError),
            (lambda a: a.flags.writeable, AttributeError),
            (lambda a: cupy.insert, AttributeError),
        ],
    )
    def test_refusals(self, mistake, error):
        with pytest.raises(error):
            mistake(cupy.arange(3))

    def test_results_stay_on_the_device_until_fetched(self):
        a = cupy.arange(6, dtype=cupy.int32)
        cupy.traffic.reset()
        a[1:] += np.int32(2) * a[:-1]
        cupy.add.at(a, cupy.zeros(2, int), 1)
        results = [a.sum(), a[2], a[a.argmax()], cupy.count_nonzero(a), a @ a, cupy.linalg.norm(a)]
        assert all(isinstance(result, cupy.ndarray) and result.shape == () for result in results)
        assert cupy.traffic.syncs == 0
        assert a[a > 1].tolist() == [2, 4, 7, 10, 13]
        assert (cupy.traffic.syncs, cupy.traffic.bytes_to_host) == (2, 20)

    def test_making_a_sparse_array_waits_for_the_device(self):
        cupy.traffic.reset()
        fake_cupyx.csr_array((cupy.ones(2), cupy.arange(2), cupy.arange(3)), shape=(2, 2))
        assert cupy.traffic.syncs == 1

    def test_empty_is_garbage(self):
        assert np.isnan(cupy.empty((2, 3)).get()).all()
        assert cupy.empty_like(cupy.arange(3)).get().all()

    def test_arrays_remember_their_device(self):
        with cupy.cuda.Device(1):
            a = cupy.ones(3)
        assert (a.device.id, a[1:].device.id) == (1, 1)
        with a.device:
            cupy.cuda.get_current_stream().synchronize()
        assert cupy.asarray(a).device.id == 0
        cupy.cuda.get_current_stream().synchronize()
        with pytest.raises(ValueError, match="device"):
            a.sum()
        with pytest.raises(cupy.cuda.runtime.CUDARuntimeError):
            cupy.cuda.Device(2).use()

    def test_dlpack_shares_memory(self):
        a = cupy.ones(3)

        class Tensor:
            def __dlpack__(self, **options):
                return a.__dlpack__(**options)

        assert a.__dlpack_device__() == (2, 0)
        assert cupy.from_dlpack(Tensor()).data.ptr == a.data.ptr

    def test_installed_restores_the_modules(self):
        before = sys.modules.get("cupy")
        with installed():
            import cupy as imported
            from cupy.cuda.memory import OutOfMemoryError

            assert imported is cupy and issubclass(OutOfMemoryError, MemoryError)
        assert sys.modules.get("cupy") is before
