"""Whether hierarchies and cuts keep their quality at full resolution, and superpixels beside their peers."""

import timeit
import tracemalloc
from functools import partial

import numpy as np
import pytest

import gpuseg
from benchmarks.bsds import best_over_split, enlarged, load_split, pool
from gpuseg.metrics import scores
from tests.region_checks import objects_found

THRESHOLDS = np.arange(0.08, 0.72, 0.02)


def scattered_discs(side, count, rng):
    """Return discs of radius 6 to 25, with a contrast of 140 and noise of 6, and their labels."""
    across = int(np.ceil(count**0.5))
    truth, step = np.zeros((side, side), np.int32), side // across
    for label in range(count):
        radius = rng.uniform(6, min(25, step / 2 - 3))
        centre = (np.array(divmod(label, across)) + 0.5) * step + rng.uniform(-1, 1, 2) * (step / 2 - radius - 2)
        box = tuple(slice(int(place - radius), int(place + radius) + 2) for place in centre)
        truth[box][np.hypot(*(np.mgrid[box].T - centre).T) <= radius] = label + 1
    return (50 + 140 * (truth > 0) + rng.normal(0, 6, truth.shape)).round().astype(np.uint8), truth


@pytest.mark.parametrize(("side", "count"), [(512, 30), (1024, 60), (2048, 400), (4096, 50), (4096, 2000)])
def test_discs(report, device, side, count):
    image, truth = scattered_discs(side, count, np.random.default_rng(0))
    tree = gpuseg.hierarchy(image, device=device)
    cuts = {"cut(n + 1)": tree.cut(count + 1), "cut()": tree.cut()}
    cuts["normalized_cut(n + 1)"] = gpuseg.normalized_cut(image, count + 1, device=device)
    report(", ".join(f"{name} finds {objects_found(labels, truth)}" for name, labels in cuts.items()))


@pytest.mark.parametrize("first", [0, 25, 50])
def test_mosaic_and_enlarged(bsds, report, device, first):
    samples = [sample for sample in load_split(bsds, "val") if sample.image.shape[0] == 321][first : first + 25]

    def cuts(image, step=1):
        tree = gpuseg.hierarchy(image, device=device)
        return [tree.cut(threshold=threshold)[step // 2 :: step, step // 2 :: step] for threshold in THRESHOLDS]

    def best(labels):
        table = [[scores(cut, sample.truths) for cut in own] for sample, own in zip(samples, labels, strict=True)]
        return "{:.3f}, {:.3f}, {:.3f}".format(*best_over_split(pool(samples, table))[0])

    mosaic = cuts(np.vstack([np.hstack([each.image for each in samples[row : row + 5]]) for row in range(0, 25, 5)]))
    panels = ([cut[row * 321 :, column * 481 :][:321, :481] for cut in mosaic] for row, column in np.ndindex(5, 5))
    rng = np.random.default_rng(0)
    larger = (cuts(enlarged(sample.image, 4, rng), 4) for sample in samples)
    report(f"alone {best(cuts(sample.image) for sample in samples)}; mosaic {best(panels)}; enlarged {best(larger)}")


@pytest.mark.parametrize("tiles", [(1, 1), (2, 5)], ids=["4MP", "41MP"])
def test_the_hierarchys_time_and_memory_a_pixel(photos, report, tiles):
    image = np.tile(photos[0], (*tiles, 1))
    pixels, seconds = image[..., 0].size, min(timeit.repeat(partial(gpuseg.hierarchy, image), number=1, repeat=2))
    tracemalloc.start()
    gpuseg.hierarchy(image, device="cpu")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    report(f"{seconds / pixels * 1e9:.0f} ns, {peak / pixels:.0f} bytes")


def superpixel_method(name, count):
    if name == "gpuseg":
        return partial(gpuseg.superpixels, n_segments=count, device="cpu")
    if name == "scikit-image":
        return partial(pytest.importorskip("skimage.segmentation").slic, n_segments=count)
    slic = pytest.importorskip("fast_slic").Slic
    return lambda image: slic(num_components=count).iterate(np.ascontiguousarray(image))


def spread_and_largest(labels):
    sizes = np.unique(labels, return_counts=True)[1]
    return sizes.std() / sizes.mean(), sizes.max() / sizes.mean()


def undersegmentation(labels, truth):
    """Return 1 less the achievable segmentation accuracy."""
    overlaps = np.zeros((labels.max() + 2, truth.max() + 1))
    np.add.at(overlaps, (labels, truth), 1)
    return 1 - overlaps.max(axis=1).sum() / labels.size


@pytest.mark.parametrize("name", ["gpuseg", "fast-slic", "scikit-image"])
def test_superpixels(bsds, photos, smoke, report, name):
    few, many, rows = superpixel_method(name, 200), superpixel_method(name, 1000), []
    for sample in load_split(bsds, "val")[: 2 if smoke else None]:
        labels = few(sample.image)
        rows.append(
            (np.mean([undersegmentation(labels, truth) for truth in sample.truths]), *spread_and_largest(labels))
        )
    sizes = np.max([spread_and_largest(many(photo)) for photo in photos], axis=0)
    seconds = np.mean([timeit.timeit(partial(many, photo), number=1) for photo in photos])
    report("val: error {:.4f}, spread {:.2f}, largest {:.1f}".format(*np.mean(rows, axis=0)))
    report("worst on val: spread {:.2f}, largest {:.1f}".format(*np.max(rows, axis=0)[1:]))
    report("4 MP: {:.3f} s, worst spread {:.2f}, largest {:.1f}".format(seconds, *sizes))
