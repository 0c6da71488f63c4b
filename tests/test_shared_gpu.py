"""A GPU that is not ours alone: other cards, old cards, PyTorch's streams and memory. All on the stand-ins."""

import gc
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.backend import cuda, devices, select_backend, transfers
from gpuseg.methods import NAMES
from tests.emulation import fake_memory, fake_streams
from tests.emulation.fake_torch import make_torch
from tests.pictures import scene
from tests.test_cli import run

IMAGE = scene(np.random.default_rng(0), (9, 12))
MASK = IMAGE[..., 0] % 5 > 0
CARD = 64 << 20


def segment(image, **options):
    return gpuseg.felzenszwalb(image, min_size=3, **options)


def expected(**options):
    return segment(IMAGE, device="cpu", **options)


@pytest.fixture
def card(fake_cupy):
    with fake_memory.counted(CARD):
        yield fake_cupy


@pytest.fixture
def torch(card, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", make_torch())
    return sys.modules["torch"]


@pytest.mark.parametrize("step", [1, 2])
def test_copies_between_cards_are_ordered(fake_cupy, step):
    gc.collect()
    fake_streams.faults.clear()
    image, mask = (fake_cupy.asarray(array.repeat(step, 1))[:, ::step] for array in (IMAGE, MASK))
    labels = segment(image, mask=mask, device="cuda:1")
    batch = gpuseg.segment_batch(image[None], mask=mask, min_size=3, device="cuda:1")
    assert (labels.device.id, batch.device.id) == (0, 0)
    assert_array_equal([labels.get(), batch.get()[0]], [expected(mask=MASK)] * 2)
    del image, mask, labels, batch
    assert not fake_streams.faults


def test_a_copy_between_cards_that_does_not_wait_is_caught(fake_cupy, monkeypatch):
    monkeypatch.setattr(cuda.CudaBackend, "adopt", lambda self, array: self.xp.asarray(array))
    with pytest.raises(fake_streams.StreamError, match="wait"):
        segment(fake_cupy.asarray(IMAGE), device="cuda:1")


@pytest.mark.parametrize("cause", ["compute capability 6.1", "ROCm"])
def test_cards_that_cannot_run_the_kernels(fake_cupy, torch, monkeypatch, cause):
    if cause == "ROCm":
        monkeypatch.setattr(fake_cupy.cuda.runtime, "is_hip", True)
    else:
        monkeypatch.setattr(fake_cupy, "capabilities", ("61", "70"))
    assert_array_equal(segment(IMAGE), expected())
    assert_array_equal(segment(fake_cupy.asarray(IMAGE)).get(), expected())
    assert_array_equal(gpuseg.segment_batch(fake_cupy.asarray(IMAGE[None]), min_size=3).get()[0], expected())
    assert_array_equal(segment(torch.Tensor(IMAGE)).numpy(force=True), expected())
    with pytest.raises(RuntimeError, match=cause):
        segment(IMAGE, device="cuda")
    assert f"none: {'cuda:0 has ' * (cause != 'ROCm')}" in run("info").stdout
    assert cause in run("info").stdout


def test_an_old_card_beside_a_new_one(fake_cupy, monkeypatch):
    monkeypatch.setattr(fake_cupy, "capabilities", ("61", "120"))
    assert select_backend("auto").name == select_backend("cuda").name == "cuda:1"
    labels = segment(fake_cupy.asarray(IMAGE))
    assert labels.device.id == 0
    assert_array_equal(labels.get(), expected())
    with pytest.raises(RuntimeError, match=r"cuda:0 has compute capability 6\.1"):
        select_backend("cuda:0")
    assert "not usable" in run("info").stdout


@pytest.mark.parametrize("own_pool", [False, True])
def test_the_limit_of_cupys_pool_counts(card, own_pool):
    pool = card.cuda.MemoryPool() if own_pool else card.get_default_memory_pool()
    pool.set_limit(1 << 20)
    with card.cuda.using_allocator(pool.malloc):
        held = card.empty(1000, np.uint8)
        card.empty(5000, np.uint8)
        assert select_backend("cuda").free_memory() == (1 << 20) - held.nbytes


def test_a_training_loop_that_needs_the_whole_card(card, torch):
    def train():
        torch.cuda.caching_allocator_delete(torch.cuda.caching_allocator_alloc(CARD, 0, 0))

    for _ in range(2):
        train()
        assert select_backend("cuda").free_memory() == CARD
        assert_array_equal(segment(IMAGE), expected())
        assert_array_equal(gpuseg.segment_batch([IMAGE], min_size=3)[0], expected())
        gc.collect()
    train()


def test_what_was_cached_before_pytorch_came_is_given_back(card, monkeypatch):
    segment(IMAGE)
    assert card.get_default_memory_pool().free_bytes()
    monkeypatch.setitem(sys.modules, "torch", make_torch())
    segment(IMAGE)
    assert not card.get_default_memory_pool().free_bytes()


def test_a_card_that_pytorch_has_filled(torch):
    torch.cuda.caching_allocator_alloc(CARD - 100, 0, 0)
    with pytest.raises(MemoryError):
        segment(IMAGE)


def test_an_allocator_that_the_user_chose_is_kept(card, torch):
    pool = card.cuda.MemoryPool()
    with card.cuda.using_allocator(pool.malloc):
        segment(IMAGE)
    assert (pool.total_bytes() > 0, torch.cuda.memory_reserved(0)) == (True, 0)


def test_a_large_batch_gives_its_pinned_memory_back(torch, monkeypatch):
    monkeypatch.setattr(transfers, "KEPT_PINNED_BYTES", IMAGE.nbytes, raising=False)
    gpuseg.segment_batch([IMAGE] * 2)
    assert not fake_streams.pinned_pool


def test_a_batch_without_pinned_memory(fake_cupy, monkeypatch):
    def refuse(size):
        raise fake_cupy.cuda.runtime.CUDARuntimeError(2)  # cudaErrorMemoryAllocation

    monkeypatch.setattr(fake_cupy.cuda, "alloc_pinned_memory", refuse)
    labels = gpuseg.segment_batch([IMAGE] * 2, mask=MASK, min_size=3)
    assert [type(each) for each in labels] == [np.ndarray] * 2
    assert_array_equal(labels, [expected(mask=MASK)] * 2)


@pytest.mark.parametrize(("index", "device"), [(0, "auto"), (1, "auto"), (0, "cuda:1"), (0, "cpu")])
def test_tensors_on_another_stream(torch, index, device):
    still_being_written = torch.Tensor(IMAGE, index).clone()
    read_after_it_is_dropped = segment(still_being_written, device=device).clone()
    gc.collect()
    assert read_after_it_is_dropped.device.index == index
    assert_array_equal(read_after_it_is_dropped.numpy(force=True), expected())


@pytest.fixture
def small_check(monkeypatch):
    monkeypatch.setattr("gpuseg.bench.check.SHAPE", (20, 24))


def test_the_check_runs_every_method(cupy, small_check, monkeypatch):
    monkeypatch.setattr(devices.Gpus, "usable", [0])  # one card is enough, as emulation is slow
    said = " ".join(run("info --check").stdout.split())
    assert all(f"{method} on {device} ok" in said for method in NAMES for device in ("cpu", "cuda:0"))


@pytest.mark.parametrize("fault", ["wrong", "broken"])
def test_the_check_names_a_faulty_card(fake_cupy, small_check, monkeypatch, fault):
    def faulty(backend, kernel, count, *arguments):
        if backend.index == 1 and fault == "broken":
            raise RuntimeError("cudaErrorLaunchFailure")
        launch(backend, kernel, count, *arguments)
        if backend.index == 1 and kernel == "blur_axis":
            arguments[-1].fill(0)

    launch = cuda.CudaBackend.launch
    monkeypatch.setattr(cuda.CudaBackend, "launch", faulty)
    monkeypatch.setattr("gpuseg.bench.check.NAMES", ["felzenszwalb"])
    said = " ".join(run("info --check", 1).stdout.split())
    assert "on cuda:0 ok" in said and "on cuda:1 FAILED" in said
