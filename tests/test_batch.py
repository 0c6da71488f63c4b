"""Batches: every result is the single call's, on every device."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.backend import threads
from gpuseg.backend.devices import CPU
from gpuseg.batch import iter_segment, parcels, segment_batch
from gpuseg.io import ImageFileError, write_image
from gpuseg.methods import NAMES, method_named
from tests.pictures import NOISE, random_mask, random_picture, scene

RNG = np.random.default_rng(0)
STACK = np.stack([scene(RNG, (14, 19)) for _ in range(5)])
OPTIONS = {"scale": 30, "min_size": 4}


@pytest.fixture(autouse=True)
def two_threads():
    gpuseg.set_threads(2)
    yield
    gpuseg.set_threads(None)


def assert_as_single_calls(results, images, masks=None, **options):
    for labels, image, mask in zip(results, images, [None] * len(images) if masks is None else masks, strict=True):
        assert_array_equal(labels, gpuseg.felzenszwalb(image, mask=mask, device="cpu", **options), strict=True)


@pytest.mark.parametrize("method", NAMES)
def test_every_method(method, device):
    images, options = STACK[:3, :9, :10], {"n_segments": 3} if method not in ("felzenszwalb", "mean_shift") else {}
    masks = [None, images[1, ..., 0] < 170, None]
    labels = segment_batch(images, method, mask=masks, device=device, **options)
    for index, image in enumerate(images):
        if method == "hierarchy":
            single = method_named(method)(image, mask=masks[index], device=device).cut(**options)
        else:
            single = method_named(method)(image, mask=masks[index], device=device, **options)
        assert_array_equal(labels[index], single, strict=True)


@pytest.mark.skipif("hierarchy" not in NAMES, reason="needs hierarchy")
def test_uncut_hierarchies(device):
    trees = segment_batch(STACK[:2], "hierarchy", device=device)
    for tree, image in zip(trees, STACK[:2], strict=True):
        assert_array_equal(tree.cut(2), method_named("hierarchy")(image, device=device).cut(2), strict=True)


@pytest.mark.parametrize(
    ("images", "channel_axis"),
    [
        (STACK, "auto"),
        (STACK, 3),
        (STACK, -1),
        (STACK.transpose(0, 3, 1, 2), "auto"),
        (STACK.transpose(0, 3, 1, 2), 1),
        (STACK.transpose(0, 3, 1, 2), 0),
        (STACK[..., 0], "auto"),
        (STACK[:, :, :3, 0], None),
        (STACK.astype(">u2") * 9, "auto"),
        (STACK.astype(np.longdouble), "auto"),
        (np.ma.masked_greater(STACK, 180), "auto"),
        (STACK[:, :1, :1], "auto"),
    ],
)
def test_a_stack_gives_a_stack(device, images, channel_axis):
    labels = segment_batch(images, channel_axis=channel_axis, device=device, **OPTIONS)
    assert type(labels) is np.ndarray
    assert_as_single_calls(labels, images, **OPTIONS)


def test_volumes(device):
    volumes = STACK[..., 0].reshape(5, 2, 7, 19)
    labels = segment_batch(volumes, channel_axis=None, device=device, **OPTIONS)
    assert_as_single_calls(labels, volumes, channel_axis=None, **OPTIONS)


def test_mixed_sizes_and_masks(device):
    rng = np.random.default_rng(1)
    images = [random_picture(rng, 12) for _ in range(6)] * 2
    masks = [random_mask(rng, image.shape[:2]) for image in images]
    labels = segment_batch(images, mask=masks, device=device, connectivity=1, start_label=0, **OPTIONS)
    assert isinstance(labels, list)
    assert_as_single_calls(labels, images, masks, connectivity=1, start_label=0, **OPTIONS)


@pytest.mark.parametrize("tile", [None, 400])
def test_each_image_keeps_its_range_mask_and_numbering(device, schedule, tile):
    schedule(tile=tile)
    images = STACK * np.array([1 / 255, 1, 40, 0, 1e-6]).reshape(-1, 1, 1, 1) + np.eye(5)[3].reshape(-1, 1, 1, 1) * 999
    images[2, 0, :5] = np.nan
    masks = [STACK[0, ..., 0] < 150, np.zeros((14, 19), bool), None, None, None]
    labels = segment_batch(images, mask=masks, start_label=7, device=device, **OPTIONS)
    assert_as_single_calls(labels, images, masks, start_label=7, **OPTIONS)


def test_one_mask_for_all_and_a_stack_of_masks():
    masks = STACK[..., 0] < 150
    assert_as_single_calls(segment_batch(STACK, mask=masks[0]), STACK, [masks[0]] * 5)
    assert_as_single_calls(segment_batch(STACK, mask=masks), STACK, masks)


def test_labels_past_32_bits(device):
    images, start = np.stack([STACK[0] * 0, STACK[0]]), 2**31 - 1
    options = {"start_label": start, **OPTIONS}
    assert_as_single_calls(segment_batch(list(images), device=device, **options), images, **options)
    assert segment_batch(images, device=device, **options).max() > start


def test_paths_and_pil_images(tmp_path, device):
    pil = pytest.importorskip("PIL.Image")
    write_image(tmp_path / "a.png", STACK[0])
    images = [tmp_path / "a.png", str(tmp_path / "a.png"), pil.fromarray(STACK[1])]
    assert_as_single_calls(iter_segment(images, device=device), STACK[[0, 0, 1]])
    assert_as_single_calls(segment_batch(np.array(images[1:2]), device=device), STACK[:1])


def test_an_endless_source_is_read_lazily():
    taken = itertools.count()
    results = iter_segment((STACK[next(taken) % 5] for _ in itertools.repeat(None)), device="cpu")
    assert next(taken) == 0
    assert_as_single_calls(itertools.islice(results, 3), STACK[1:4])
    assert next(taken) < 20


def test_a_source_that_refills_one_buffer(device):
    def frames():
        buffer = np.empty_like(STACK[0])
        for image in STACK:
            buffer[:] = image
            yield buffer

    assert_as_single_calls(iter_segment(frames(), device=device), STACK)


def test_an_error_comes_at_its_turn(tmp_path, device):
    def breaks():
        yield from STACK[:2]
        raise KeyError("no more")

    for images, error in (([*STACK[:2], tmp_path / "gone.png", STACK[2]], ImageFileError), (breaks(), KeyError)):
        results = iter_segment(images, device=device)
        assert_as_single_calls(itertools.islice(results, 2), STACK[:2])
        with pytest.raises(error, match="image 2 of the batch"):
            next(results)


@pytest.mark.parametrize(
    ("images", "options", "error", "message"),
    [
        (STACK[0], {}, ValueError, r"shape \(14, 19, 3\), which is one image"),
        (STACK[0, ..., 0], {}, ValueError, "one image"),
        ("photo.jpg", {}, TypeError, "one str"),
        (STACK, {"method": "slic"}, ValueError, "method='slic'"),
        (STACK, {"size": 3}, TypeError, "size=3 is not an option.*min_size"),
        (STACK, {"scale": -1}, ValueError, "scale=-1"),
        (STACK, {"mask": [None] * 4}, ValueError, "4 masks.*5 images"),
        (STACK, {"mask": True}, TypeError, "mask=True"),
        (STACK, {"client": "localhost"}, TypeError, "client='localhost'"),
    ],
)
def test_refusals(device, images, options, error, message):
    with pytest.raises(error, match=message):
        segment_batch(images, device=device, **options)


def test_masks_that_run_out():
    with pytest.raises(ValueError, match="mask ended after 1 masks"):
        segment_batch(STACK, mask=iter([None]))


def test_no_images(device):
    assert segment_batch([], device=device) == []


def test_calls_from_many_threads(device):
    with ThreadPoolExecutor(3) as pool:
        for labels in pool.map(lambda _: segment_batch(STACK, device=device), range(3)):
            assert_as_single_calls(labels, STACK)


def test_a_batch_inside_the_pool():
    for labels in threads.map_on_threads(lambda _: segment_batch(STACK, device="cpu"), range(3)):
        assert_as_single_calls(labels, STACK)


def test_idle_threads_help_with_a_large_image():
    both_at_work = threading.Barrier(2, timeout=30)

    def tile(index):
        both_at_work.wait()
        return index, threading.current_thread().name

    [tiles] = threads.stream_on_threads(lambda _: CPU.map(tile, range(4)), [None], ahead=2)
    assert [index for index, _ in tiles] == [0, 1, 2, 3]
    assert len({name for _, name in tiles}) == 2


def test_items_that_need_all_memory_go_one_at_a_time():
    running = threading.Semaphore()

    def alone(item):
        acquired = running.acquire(blocking=False)
        gpuseg.felzenszwalb(STACK[0], device="cpu")
        running.release()
        return acquired

    assert all(threads.stream_on_threads(alone, range(20), ahead=8, share=lambda item: 2))


def test_tensors(device):
    torch = pytest.importorskip("torch")
    tensor = torch.from_numpy(STACK).permute(0, 3, 1, 2).float().div(255).requires_grad_()
    labels = segment_batch(tensor, mask=torch.ones(5, 14, 19, dtype=torch.bool), device=device)
    assert (type(labels), labels.dtype) == (torch.Tensor, torch.int32)
    assert all(map(torch.equal, labels, [gpuseg.felzenszwalb(image, device="cpu") for image in tensor]))
    assert all(map(torch.equal, iter_segment(iter(tensor), device=device), labels))


def collate(images):
    return segment_batch(np.stack(images)), gpuseg.get_threads()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:This DataLoader will create")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_data_loader_workers(start, monkeypatch):
    data = pytest.importorskip("torch.utils.data")
    expected = segment_batch(STACK)  # the pool is in use before the fork
    gpuseg.set_threads(None)
    monkeypatch.delenv("GPUSEG_THREADS", raising=False)
    loader = data.DataLoader(STACK, 3, num_workers=2, collate_fn=collate, multiprocessing_context=start, timeout=120)
    labels, worker_threads = zip(*loader, strict=True)
    assert_array_equal(np.concatenate(labels), expected)
    assert set(worker_threads) == {max(gpuseg.get_threads() // 2, 1)}


@pytest.mark.parametrize("method", ["felzenszwalb", "mean_shift"])
def test_small_images_share_a_stack_on_the_cpu(method, monkeypatch):
    rng, stacks, segment_stack = np.random.default_rng(0), [], parcels.segment_stack
    images = [scene(rng, (20, 24)) * gain for gain in [1.0] * 18 + [3.0, 9.0]] + [scene(rng, (9, 9))] * 2
    images[3][5, 5] = np.nan
    masks = [rng.random(image.shape[:2]) < 0.9 if index % 3 else None for index, image in enumerate(images)]

    def counting(job, stack):
        stacks.append(len(labels := segment_stack(job, stack)))
        return labels

    monkeypatch.setattr(parcels, "segment_stack", counting)
    found = gpuseg.segment_batch(images, method, mask=masks, min_size=4, device="cpu")
    assert sorted(stacks) == [2, 4, 16]
    for image, mask, labels in zip(images, masks, found, strict=True):
        assert_array_equal(labels, getattr(gpuseg, method)(image, mask=mask, min_size=4, device="cpu"), strict=True)


def test_an_image_in_a_stack_fails_at_its_own_turn():
    images = [NOISE * gain for gain in (1.0, 1.0, 1e9, 1.0)]
    options = {"range_radius": 0.003, "data_range": 255, "device": "cpu"}  # too fine for the third's fixed point
    results = gpuseg.iter_segment([image[:9, :9] for image in images], "mean_shift", **options)
    assert_array_equal(next(results), next(results))
    with pytest.raises(ValueError, match=r"range_radius=0\.003 is too small"):
        next(results)
