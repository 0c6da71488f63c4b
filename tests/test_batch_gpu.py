"""The GPU's batch pipeline: shared launches, memory, and the order of streams."""

import gc
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuseg.backend import cuda, select_backend
from gpuseg.backend.transfers import Copy, Transfers
from gpuseg.batch import gpu, iter_segment, segment_batch
from gpuseg.batch.stack import STACK_METHODS
from gpuseg.stages.merging import grid_merge
from tests.emulation import fake_streams
from tests.pictures import scene

STACK = np.stack([scene(np.random.default_rng(seed), (9, 12)) for seed in range(8)])
PIXELS = 9 * 12


@pytest.fixture(scope="module")
def expected():
    return segment_batch(STACK, min_size=3, device="cpu")


@pytest.fixture
def log(fake_cupy):
    fake_streams.log.clear()
    fake_streams.faults.clear()
    return fake_streams.log


@pytest.fixture
def stack_sizes(monkeypatch):
    """The number of images in each stack that is started. More than ``stack_sizes.most`` run out of memory."""

    class Sizes(list):
        most = np.inf

    def limited(stack, **options):
        sizes.append(stack.shape[0])
        if stack.shape[0] > sizes.most:
            raise stack.backend.xp.cuda.memory.OutOfMemoryError(1, 0)
        return real(stack, **options)

    sizes, real = Sizes(), STACK_METHODS["felzenszwalb"]
    monkeypatch.setitem(STACK_METHODS, "felzenszwalb", limited)
    return sizes


def test_more_images_cost_no_more_launches_or_waits(fake_cupy, log):
    def costs(images):
        log.clear()
        fake_cupy.traffic.reset()
        segment_batch(fake_cupy.asarray(images))
        return list(log), fake_cupy.traffic.syncs

    assert costs(STACK) == costs(STACK[:1])


def test_mixed_shapes_are_sorted_into_stacks(cupy, stack_sizes):
    images = [image.swapaxes(0, 1) if index % 2 else image for index, image in enumerate(STACK)]
    for labels, single in zip(segment_batch(images), segment_batch(images, device="cpu"), strict=True):
        assert_array_equal(labels, single)
    assert stack_sizes == [4, 4]


def test_a_large_stack_is_merged_in_bands(cupy, monkeypatch):
    images = np.where(STACK[..., :1] % 7 == 0, np.nan, STACK)
    expected = segment_batch(images, min_size=3, device="cpu")
    monkeypatch.setattr(grid_merge, "LARGEST_SORTED", PIXELS)
    monkeypatch.setattr(grid_merge, "merge_in_tiles", None)
    assert_array_equal(segment_batch(images, min_size=3), expected)


@pytest.mark.parametrize(
    ("images", "options", "searches"),
    [
        (STACK, {"min_size": 40, "start_label": 5}, 1),
        (STACK[..., 0] / 255, {"mask": STACK[..., 1] % 5 > 0, "spacing": (1, 2)}, 1),
        (STACK[..., 0] * np.arange(300, 308)[:, None, None], {}, 8),  # each has its own range
        (STACK, {"data_range": 50}, 8),
    ],
)
def test_mean_shift_shares_launches_where_no_label_changes(cupy, monkeypatch, images, options, searches):
    launched, launch = [], cuda.CudaBackend.launch
    monkeypatch.setattr(cuda.CudaBackend, "launch", lambda *call: (launched.append(call[1]), launch(*call)))
    on_gpu, on_cpu = (
        segment_batch(images, "mean_shift", spatial_radius=3, **options, device=device) for device in ("cuda", "cpu")
    )
    assert_array_equal(on_gpu, on_cpu)
    assert launched.count("shift_points") == searches


def test_device_arrays_stay_on_their_device(fake_cupy, expected):
    with fake_cupy.cuda.Device(1):
        images = fake_cupy.asarray(STACK)
        masks = fake_cupy.ones(STACK.shape[:3], bool)
    fake_cupy.traffic.reset()
    labels = segment_batch(images, mask=masks, min_size=3)
    assert (labels.device.id, fake_cupy.traffic.bytes_to_host < 100) == (1, True)
    assert_array_equal(labels.get(), expected)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_host_and_device_arrays_in_one_list(cupy, expected, device):
    on_device, on_host = segment_batch([cupy.asarray(STACK[0]), STACK[1]], min_size=3, device=device)
    assert_array_equal(on_device.get(), expected[0])
    assert_array_equal(on_host, expected[1])


def test_batch_size_follows_free_memory(cupy, monkeypatch, stack_sizes, expected):
    monkeypatch.setattr(cuda, "SMALLEST_TILE", 1)
    monkeypatch.setattr(cuda.CudaBackend, "free_memory", lambda self: 2 * gpu.working_bytes(2, 3) * 3 * PIXELS)
    assert_array_equal(segment_batch(STACK, min_size=3), expected)
    assert stack_sizes == [3, 3, 2]


def test_batches_shrink_when_memory_runs_out(cupy, monkeypatch, stack_sizes, expected):
    monkeypatch.setattr(gpu, "ROUND_PIXELS", 4 * PIXELS)
    stack_sizes.most = 3
    assert_array_equal(segment_batch(np.tile(STACK, (3, 1, 1, 1)), min_size=3), np.tile(expected, (3, 1, 1)))
    assert stack_sizes[:3] == [4, 2, 2]
    assert stack_sizes.count(4) <= 3  # those that were on their way already
    stack_sizes.most = 0
    with pytest.raises(MemoryError):
        segment_batch(STACK)


def test_uploads_run_ahead_of_kernels(log, monkeypatch, expected):
    monkeypatch.setattr(gpu, "ROUND_PIXELS", 3 * PIXELS)
    assert_array_equal(segment_batch(STACK, min_size=3), expected)
    steps = list(log)
    steps = [step for step, before in zip(steps, [None, *steps], strict=False) if step != "kernel" or step != before]
    assert steps == ["upload", "upload", "kernel", "download", "upload", "kernel", "download", "kernel", "download"]
    assert not fake_streams.faults


def test_leaving_early_frees_nothing_under_a_copy(log, monkeypatch, expected):
    monkeypatch.setattr(gpu, "ROUND_PIXELS", PIXELS)
    results = iter_segment(STACK, min_size=3)
    assert_array_equal(next(results), expected[0])
    del results
    gc.collect()
    assert not fake_streams.faults


@pytest.mark.parametrize("wait", ["for_stream", "wait"])
def test_a_missing_wait_for_a_copy_is_caught(log, monkeypatch, expected, wait):
    monkeypatch.setattr(Copy, wait, lambda self, *stream: self._target)
    assert not np.array_equal(segment_batch(STACK, min_size=3), expected)


def test_a_missing_wait_for_kernels_is_caught(log, monkeypatch):
    monkeypatch.setattr(fake_streams.Stream, "wait_event", lambda self, event: None)
    with pytest.raises(fake_streams.StreamError, match="does not wait"):
        segment_batch(STACK)


def test_memory_freed_under_a_copy_is_caught(log, monkeypatch):
    monkeypatch.setattr("gpuseg.backend.transfers.finalize", lambda *_: SimpleNamespace())
    transfers = Transfers(select_backend("cuda"))
    transfers.upload(transfers.pinned((4,), np.dtype(np.uint8)))
    assert "freed during its upload" in fake_streams.faults
