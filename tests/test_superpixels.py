import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg import superpixels
from gpuseg.cli import main
from gpuseg.stages.regions import even_regions
from tests.pictures import QUADRANT_LABELS, QUADRANTS, discs, photograph, random_mask, random_picture, scene
from tests.region_checks import assert_regions, count_pieces


def assert_even(labels):
    sizes = np.bincount(labels.ravel())[1:]
    assert sizes.std() < 0.7 * sizes.mean()
    assert sizes.max() < 4 * sizes.mean()


@pytest.mark.parametrize("shrunk", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_exactly_so_many_connected_regions(seed, shrunk, monkeypatch):
    if shrunk:
        monkeypatch.setattr(even_regions, "FEWEST_CELLS", 1)
        monkeypatch.setattr(even_regions, "CELLS_EACH", 12)
    rng = np.random.default_rng(seed)
    image = random_picture(rng, 30)
    mask = random_mask(rng, image.shape[:2])
    present = np.ones(image.shape[:2], bool) if mask is None else mask
    for count in {1, min(7, present.sum()), rng.integers(present.sum()) + 1, present.sum()}:
        labels = superpixels(image, count, channel_axis=-1, mask=mask)
        assert_regions(labels, present, max(count, count_pieces(present, 2)), 1 if mask is None else 2)


@pytest.mark.parametrize("image", [np.zeros((200, 300)), photograph(), photograph().repeat(2, 1)])
def test_sizes_are_similar(image):
    labels = superpixels(image, 150)
    assert_regions(labels, np.ones(image.shape[:2], bool), 150, 1)
    assert_even(labels)


@pytest.mark.parametrize("side", [200, 800])
def test_borders_follow_the_edges(side):
    image, truth = discs(side, 4, side // 7)
    labels = superpixels(image, 60)
    inside = np.bincount(labels.ravel(), truth.ravel() > 0) > np.bincount(labels.ravel()) / 2
    assert (inside[labels] != (truth > 0)).mean() < 0.003


def test_compactness_shortens_the_borders():
    loose, tight = (superpixels(photograph()[:200, 100:350], 80, compactness=value) for value in (0, 10))
    assert np.count_nonzero(np.diff(tight)) < 0.9 * np.count_nonzero(np.diff(loose))


def test_a_volume_with_thick_slices():
    labels = superpixels(np.zeros((8, 32, 32)), 8, channel_axis=None, spacing=(4, 1, 1))
    assert_regions(labels, np.ones((8, 32, 32), bool), 8, 1)
    assert_even(labels)


def test_devices_batches_and_the_command_agree(cupy, tmp_path):
    image = scene(np.random.default_rng(0), (24, 28))
    expected = superpixels(image, 9, device="cpu")
    assert_array_equal(superpixels(cupy.asarray(image), 9).get(), expected)
    assert_array_equal(gpuseg.segment_batch([image], "superpixels", n_segments=9, device="cpu"), [expected])
    gpuseg.io.write_image(tmp_path / "a.png", image)
    options = ["--n-segments", "9", "--device", "cpu", "-o", str(tmp_path / "a.npy")]
    assert CliRunner().invoke(main, ["superpixels", str(tmp_path / "a.png"), *options]).exit_code == 0
    assert_array_equal(np.load(tmp_path / "a.npy"), expected)


def test_small_and_empty_pictures():
    assert_array_equal(superpixels(QUADRANTS, 4, start_label=0), QUADRANT_LABELS - 1)
    assert_array_equal(superpixels(np.full((4, 4), np.nan), 3), 0)
    with pytest.raises(ValueError, match=r"n_segments=1000.*at most 16"):
        superpixels(np.zeros((4, 4)))
    with pytest.raises(ValueError, match="compactness=-1"):
        superpixels(QUADRANTS, 4, compactness=-1)
