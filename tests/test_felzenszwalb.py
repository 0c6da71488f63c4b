import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

import gpuseg
from tests import reference
from tests.pictures import NOISE, photograph, ramp_and_noise, random_mask, random_picture, scene


@pytest.mark.parametrize("seed", range(60))
def test_equals_the_sequential_algorithm_however_the_work_is_divided(device, schedule, seed):
    rng = np.random.default_rng(seed)
    image = random_picture(rng, 28 if device == "cuda" else 60)
    options = {
        "scale": rng.choice([0, 2, 20, 100, 1000]),
        "sigma": rng.choice([0, 0, 0.5, 0.8, 2]),
        "min_size": rng.choice([0, 2, 5, 20, 100]),
        "connectivity": rng.integers(1, 3),
        "mask": random_mask(rng, image.shape[:2]),
    }
    tiles = [100, 300, 10_000, 10_000] if device == "cuda" else [4, 30, 200, 10_000]
    schedule(tile=rng.choice(tiles), window=rng.choice([150, 700, 5000]), group=rng.integers(2, 5))
    assert_array_equal(gpuseg.felzenszwalb(image, device=device, **options), reference.felzenszwalb(image, **options))


@pytest.mark.parametrize("connectivity", [1, 2])
def test_an_image_that_tiles_cannot_settle(device, schedule, connectivity):
    rings = np.hypot(*np.indices((30, 33)))[..., None]
    schedule(tile=200, most_deferred=0.5)
    labels = gpuseg.felzenszwalb(rings, 3, connectivity=connectivity, data_range=255, device=device)
    assert labels.max() > 2
    assert_array_equal(labels, reference.felzenszwalb(reference.working_values(rings), 3, connectivity=connectivity))


@pytest.mark.parametrize("connectivity", [1, 2, 3])
def test_volume(device, connectivity):
    volume = scene(np.random.default_rng(1), (7, 9, 8), channels=1)
    labels = gpuseg.felzenszwalb(
        volume[..., 0], 10, 0.5, 6, connectivity=connectivity, channel_axis=None, device=device
    )
    assert_array_equal(labels, reference.felzenszwalb(volume, 10, 0.5, 6, connectivity))


@pytest.mark.parametrize(("name", "scale"), [("astronaut", 100), ("coffee", 500), ("chelsea", 10)])
def test_equals_scikit_image_on_smoothed_photographs(name, scale):
    peer = pytest.importorskip("skimage.segmentation").felzenszwalb
    image = photograph(name)
    # The peer orders equal weights by chance, so only the pass that ignores their order is compared on its own.
    assert_array_equal(gpuseg.felzenszwalb(image, scale, 0.8, 0), reference.renumber(peer(image, scale, 0.8, 0)))
    image = image + np.random.default_rng(0).uniform(0, 1e-3, image.shape)
    labels = gpuseg.felzenszwalb(image, scale, 0.8, 20, data_range=255)
    assert_array_equal(labels, reference.renumber(peer(image / 255, scale, 0.8, 20)))


def test_devices_and_thread_counts_agree_on_a_photograph(cupy):
    image = photograph()[100:196, 180:280]
    expected = gpuseg.felzenszwalb(image, device="cuda")
    try:
        for threads in (1, 2, 7):
            gpuseg.set_threads(threads)
            assert_array_equal(gpuseg.felzenszwalb(image, device="cpu"), expected)
    finally:
        gpuseg.set_threads(None)


def internal_difference(edges, members):
    """The heaviest edge of a region's minimum spanning tree."""
    sets, heaviest = reference.Sets(max(members) + 1), 0.0
    for weight, u, v in edges:
        if u in members and v in members and sets.find(u) != sets.find(v):
            sets.join(u, v)
            heaviest = weight
    assert len({sets.find(member) for member in members}) == 1
    return heaviest


def too_fine(edges, regions, scale):
    """Whether some pair of neighbouring regions has no evidence for a boundary."""
    region_of = {member: index for index, members in enumerate(regions) for member in members}
    limits = [internal_difference(edges, members) + scale / len(members) for members in regions]
    return any(
        weight <= min(limits[region_of[u]], limits[region_of[v]])
        for weight, u, v in edges
        if u in region_of and v in region_of and region_of[u] != region_of[v]
    )


def regions_of(labels):
    return [set(np.flatnonzero(labels == label).tolist()) for label in np.unique(labels)]


@pytest.mark.parametrize("seed", range(5))
def test_is_not_too_fine(seed):
    image = scene(np.random.default_rng(seed), (24, 24))
    edges = reference.sorted_edges(image * 1.0, np.ones((24, 24), bool), 2)
    regions = regions_of(gpuseg.felzenszwalb(image, 50, 0, 0))
    assert len(regions) > 5
    assert not too_fine(edges, regions, 50)


def partitions(items):
    if not items:
        yield []
        return
    for rest in partitions(items[1:]):
        yield [{items[0]}, *rest]
        for index in range(len(rest)):
            yield [*rest[:index], rest[index] | {items[0]}, *rest[index + 1 :]]


@pytest.mark.parametrize("seed", range(8))
def test_is_not_too_coarse(seed):
    image = np.random.default_rng(seed).integers(0, 60, (2, 4, 1))
    edges = reference.sorted_edges(image * 1.0, np.ones((2, 4), bool), 1)
    regions = regions_of(gpuseg.felzenszwalb(image, 40, 0, 0, connectivity=1))

    def connected(members):
        return ndimage.label(np.isin(np.arange(8), list(members)).reshape(2, 4))[1] == 1

    refinements = [
        parts
        for members in regions
        for parts in partitions(sorted(members))
        if parts[1:] and all(map(connected, parts))
    ]
    assert refinements
    assert all(too_fine(edges, parts, 40) for parts in refinements)


def test_the_papers_picture_has_three_main_regions():
    labels = gpuseg.felzenszwalb(ramp_and_noise(), scale=1000)
    ramp, field, patch = labels[:, :155], labels[:50, 170:], labels[65:175, 205:275]
    main = [np.bincount(part.ravel()).argmax() for part in (ramp, field, patch)]
    assert len(set(main)) == 3
    assert all((part == label).mean() > 0.95 for part, label in zip((ramp, field, patch), main, strict=True))
    assert np.isin(labels, main).mean() > 0.95


def test_an_edge_as_heavy_as_the_limit_merges(device):
    assert_array_equal(gpuseg.felzenszwalb([[0, 10, 26, 36]], 10, 0, 0, device=device), [[1, 1, 2, 2]])
    assert_array_equal(gpuseg.felzenszwalb([[0, 10, 25, 35]], 10, 0, 0, device=device), [[1, 1, 1, 1]])


def test_a_small_region_between_equal_edges_takes_the_one_with_the_lower_id(device):
    assert_array_equal(gpuseg.felzenszwalb([[0, 0, 50, 100, 100]], 1, 0, 2, device=device), [[1, 1, 1, 2, 2]])


@pytest.mark.parametrize("connectivity", [1, 2])
def test_regions_are_connected_and_large_enough(device, connectivity):
    labels = gpuseg.felzenszwalb(NOISE, 10, min_size=37, connectivity=connectivity, device=device)
    assert labels.max() > 3
    assert np.bincount(labels.ravel())[1:].min() >= 37
    structure = ndimage.generate_binary_structure(2, connectivity)
    assert all(ndimage.label(labels == label, structure)[1] == 1 for label in range(1, labels.max() + 1))


def test_a_blur_wider_than_the_image(device):
    image = NOISE[:3, :5]
    labels = gpuseg.felzenszwalb(image, 0.02, 4, 0, device=device)
    assert labels.max() > 1
    assert_array_equal(labels, reference.felzenszwalb(image, 0.02, 4, 0))


@pytest.mark.parametrize(
    ("option", "value", "error"),
    [
        ("scale", -1, ValueError),
        ("scale", np.nan, ValueError),
        ("scale", "big", TypeError),
        ("sigma", -0.5, ValueError),
        ("sigma", 1e9, ValueError),
        ("min_size", -1, ValueError),
        ("min_size", 2.5, ValueError),
        ("min_size", None, TypeError),
        ("connectivity", 8, ValueError),
        ("connectivity", 0, ValueError),
    ],
)
def test_a_bad_parameter_is_named(option, value, error):
    with pytest.raises(error, match=f"{option}={value!r}.*give"):
        gpuseg.felzenszwalb(NOISE, **{option: value})
