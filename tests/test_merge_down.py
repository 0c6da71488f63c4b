"""Exact numbers of regions."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.backend.devices import CPU
from gpuseg.inputs import open_picture
from gpuseg.stages.regions.merge_down import merge_down
from tests.pictures import QUADRANT_LABELS, QUADRANTS, random_mask, random_picture, scene
from tests.region_checks import assert_regions, count_pieces


def down(image, n_segments, device="cpu", mask=None, connectivity=None, channel_axis=-1, **options):
    def finer(fineness):
        labels = gpuseg.felzenszwalb(picture, 100 * fineness, 0, int(20 * fineness), connectivity=connectivity)
        return picture.backend.adopt(labels)

    picture = open_picture(image, channel_axis, mask, None, device, lambda *_: 1)
    return CPU.adopt(merge_down(picture, n_segments, finer, connectivity=connectivity, **options))


@pytest.mark.parametrize("seed", range(30))
def test_exactly_so_many_connected_regions(seed):
    rng = np.random.default_rng(seed)
    image, connectivity = random_picture(rng, 24), 1 + seed % 2
    mask = random_mask(rng, image.shape[:2])
    present = np.ones(image.shape[:2], bool) if mask is None else mask
    for n_segments in {1, rng.integers(present.sum()) + 1, min(5, present.sum()), present.sum()}:
        labels = down(image, n_segments, mask=mask, connectivity=connectivity)
        assert_regions(labels, present, max(n_segments, count_pieces(present, connectivity)), connectivity)


@pytest.mark.parametrize("n_segments", [3, 150])
def test_devices_agree(cupy, n_segments):
    rng = np.random.default_rng(0)
    image, mask = scene(rng, (14, 17)) // 64 * 64, rng.random((14, 17)) > 0.3
    assert_array_equal(down(image, n_segments, "cuda", mask), down(image, n_segments, "cpu", mask), strict=True)


def test_a_flat_image_is_split_evenly():
    assert_array_equal(down(np.zeros((32, 32, 1)), 4), QUADRANT_LABELS)


def test_a_volume():
    volume = scene(np.random.default_rng(0), (6, 9, 8), 1)
    assert_regions(down(volume, 7), np.ones((6, 9, 8), bool), 7, 3)


def test_start_label_and_refusals():
    assert_array_equal(down(QUADRANTS, 4, channel_axis=None, start_label=2**31), QUADRANT_LABELS + 2**31 - 1)
    with pytest.raises(ValueError, match=r"n_segments=1025.*at most 1024"):
        down(QUADRANTS, 1025, channel_axis=None)
    with pytest.raises(ValueError, match=r"n_segments=257.*at most 256"):
        down(QUADRANTS, 257, channel_axis=None, mask=QUADRANT_LABELS == 1)
    assert_array_equal(down(QUADRANTS, 3, channel_axis=None, mask=QUADRANT_LABELS == 0), 0)


@pytest.mark.parametrize(("n_segments", "finenesses"), [(150, [1]), (250, [1, 1 / 4])])
def test_many_segments_start_finer_if_one_region_takes_most_of_the_image(n_segments, finenesses):
    def finer(fineness):
        tried.append(fineness)
        return np.minimum(np.arange(1, 901, dtype=np.int32), 300 if fineness == 1 else 800).reshape(30, 30)

    tried, picture = [], open_picture(scene(np.random.default_rng(0), (30, 30)), -1, None, None, "cpu")
    assert merge_down(picture, n_segments, finer).max() == n_segments
    assert tried == finenesses
