"""Every public function keeps its contract on random inputs, on both devices. ``--seeds 0:1000`` runs many more."""

import zlib
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, ndimage, sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

import gpuseg
from tests.fuzzing import laid_out, pick, random_graph, random_image, random_points, random_shape, some
from tests.region_checks import assert_regions, count_pieces

DEVICES = "cpu", "cuda"
FELZENSZWALB = {"scale": (0, 1, 30, 1e3, 1e12), "sigma": (0, 0.3, 2, 25), "min_size": (0, 1, 2, 7, 10**6)}
FILTER = {
    "spatial_radius": (0.3, 1, 2.5, 9),
    "range_radius": (2, 40, 1e4),
    "color_space": ("raw",),
    "tol": (0, 0.5),
    "max_iter": (1, 3),
}
MEAN_SHIFT = FILTER | {"min_size": (0, 1, 5, 50, 10**6)}
CRITERIA = "normalized_cut", "average_cut", "average_association"
OPEN_ENDED = "auto", "recursive", "successive", "perona_freeman", "condense"


@pytest.fixture
def rng(fuzz_seed, request, cupy, schedule):
    """Also draws the threads, and the sizes of tiles and windows, none of which may show in a result."""
    rng = np.random.default_rng([fuzz_seed, zlib.crc32(request.node.name.encode())])
    schedule(**some(rng, tile=(60, 300), window=(64, 500), group=(2,)), most_deferred=pick(rng, 0, 1.6, np.inf))
    gpuseg.set_threads(pick(rng, 1, 2, 3))
    yield rng
    gpuseg.set_threads(None)


def identical(call, *arguments, **options):
    """The result, which must be the same on both devices."""
    on_cpu, on_gpu = (call(*arguments, **options, device=device) for device in DEVICES)
    assert_array_equal(on_gpu, on_cpu, strict=True)
    return on_cpu


def repeatable(call, *arguments, **options):
    """Each device's result, which it must give twice."""
    for device in DEVICES:
        result = call(*arguments, **options, device=device)
        assert_array_equal(call(*arguments, **options, device=device), result, strict=True)
        yield result


def common_options(rng, sample):
    return sample.options | some(rng, spacing=[tuple(rng.choice([1, 1, 1.5, 4], sample.present.ndim))])


def a_count(rng, most):
    return max(min(pick(rng, 1, 2, 2, 3, 5, 12, 60), int(most)), 1)


def cut_options(rng, n_segments):
    methods = OPEN_ENDED + (("discretize", "kmeans", "merge", "scott_longuet_higgins") if n_segments else ())
    return some(rng, method=methods, criterion=CRITERIA, split=("zero", "median", "mean", "best"))


def assert_numbered(labels, count=None):
    """From 0, in order of first appearance."""
    names, first = np.unique(labels, return_index=True)
    assert labels.dtype == np.int32
    assert_array_equal(names, np.arange(count or len(names)))
    assert (np.diff(first) > 0).all()


def assert_labels(labels, present, options, connectivity):
    """A ``connectivity`` of None lets regions be in pieces."""
    labels, wanted = labels - (options.get("start_label", 1) - 1), options.get("n_segments")
    if connectivity is None:
        assert_array_equal(labels > 0, present)
        assert_numbered(labels[present] - 1, wanted if present.any() else None)
        return
    assert_regions(labels, present, labels.max(), connectivity)
    if wanted:  # which neighbours count in the merging is the method's choice
        pieces = [count_pieces(present, each) for each in (connectivity, 1)]
        assert max(wanted, pieces[0]) <= labels.max() <= max(wanted, pieces[1]) or not present.any()


def label_options(rng, sample):
    counts = some(rng, n_segments=[a_count(rng, sample.present.sum())], start_label=(0, 1000))
    return common_options(rng, sample) | counts


@pytest.mark.parametrize("form", ["grid", "channels", "features"])
def test_felzenszwalb(rng, form):
    sample = random_image(rng)
    axes, options = sample.present.ndim, label_options(rng, sample) | some(rng, **FELZENSZWALB)
    if form == "features":
        options |= some(rng, n_neighbors=(1, 3, 30), pixels_per_level=(0.01, 100))
    else:
        options |= some(rng, connectivity=range(1, axes + 1))
    if "scale" not in options:
        options |= pick(rng, {}, {"cut_at": 20}, {"threshold": [90, 40, 0]}, {"threshold": lambda size: 99 / size**0.5})
    labels = identical(gpuseg.felzenszwalb, sample.image, form=form, **options)
    in_pieces = form == "features" and "n_segments" not in options
    assert_labels(labels, sample.present, options, None if in_pieces else options.get("connectivity", axes))


def test_mean_shift(rng):
    sample = random_image(rng)
    options = {"spatial_radius": 3} | label_options(rng, sample) | some(rng, **MEAN_SHIFT)
    assert_labels(identical(gpuseg.mean_shift, sample.image, **options), sample.present, options, 1)


def test_mean_shift_filter(rng):
    sample = random_image(rng)
    options = {"spatial_radius": 3} | common_options(rng, sample) | some(rng, **FILTER)
    filtered = identical(gpuseg.mean_shift_filter, sample.image, **options)
    assert (filtered.shape, filtered.dtype) == (sample.image.shape, sample.image.dtype)
    assert_array_equal(sample.planes(filtered)[:, ~sample.present], sample.planes(sample.image)[:, ~sample.present])
    assert np.isfinite(sample.planes(filtered)[:, sample.present]).all()


@pytest.mark.parametrize("nodes", ["regions", "pixels"])
def test_normalized_cut(rng, nodes):
    sample = random_image(rng)
    options = label_options(rng, sample)
    options |= cut_options(rng, options.get("n_segments"))
    if nodes == "pixels":
        options |= some(rng, radius=(1.5, 2), affinity=("gaussian",), sigma_space=(1, np.inf))
    else:
        options |= some(rng, regions=[laid_out(rng, rng.integers(3, size=sample.present.shape))])
    for labels in repeatable(gpuseg.normalized_cut, sample.image, nodes=nodes, **options):
        assert_labels(labels, sample.present, options, sample.present.ndim)


def test_feature_cut(rng):
    sample = random_image(rng)
    options = sample.options | some(rng, tau=(-1, 0.9, 1), eps=(1e-9, 0.5), start_label=(0, 9))
    image = sample.image[..., None] if options["channel_axis"] is None else sample.image
    options["channel_axis"] = -1 if options["channel_axis"] is None else options["channel_axis"]
    options["n_segments"] = pick(rng, None, *[a_count(rng, sample.present.sum())] * 3)
    for labels in repeatable(gpuseg.feature_cut, image, **options, **cut_options(rng, options["n_segments"])):
        assert_labels(labels, sample.present, options, None)


def test_hierarchy(rng):
    sample = random_image(rng)
    shape, options = sample.present.shape, common_options(rng, sample) | some(rng, start_label=(0, 1000))
    options |= some(rng, regions=[rng.integers(-1, 3, shape)], boundaries=[laid_out(rng, rng.random(shape))])
    for device in DEVICES:
        tree = gpuseg.hierarchy(sample.image, **options, device=device)
        wanted = a_count(rng, tree.n_leaves)
        fine, coarse = tree.cut(wanted), tree.cut(-(-wanted // 2))
        assert_labels(fine, sample.present, options | {"n_segments": wanted}, len(shape))
        assert len(np.unique(np.stack([fine.ravel(), coarse.ravel()]), axis=1).T) == len(np.unique(fine))
        assert_labels(tree.cut(threshold=rng.random()), sample.present, options, len(shape))
        contours = tree.contours()
        assert contours.shape == shape and 0 <= contours.min() <= contours.max() <= 1
        assert len(tree.linkage) == max(tree.n_leaves - 1, 0)
        if tree.n_leaves:
            many = {"n_segments": a_count(rng, sample.present.sum())}
            assert_labels(tree.cut(**many), sample.present, options | many, len(shape))
            assert_array_equal(tree.mask(len(tree.boxes()) - 1), sample.present)
            markers = np.maximum(rng.integers(-20, 4, shape), np.arange(sample.present.size).reshape(shape) == 0)
            assert_array_equal(tree.cut(markers=markers)[markers > 0], (markers * sample.present)[markers > 0])


def test_superpixels(rng):
    sample = random_image(rng)
    options = common_options(rng, sample) | some(rng, start_label=(0, 1000), compactness=(0, 100))
    options["n_segments"] = a_count(rng, sample.present.sum())
    found = [gpuseg.superpixels(sample.image, **options, device=device) for device in DEVICES]
    assert_labels(found[0], sample.present, options, sample.present.ndim)
    assert_array_equal(found[0], found[-1])


def test_batch(rng):
    method, options = pick(
        rng,
        *[("felzenszwalb", some(rng, **FELZENSZWALB))] * 2,
        ("mean_shift", {"spatial_radius": 2} | some(rng, **MEAN_SHIFT)),
        ("hierarchy", {"threshold": 0.3}),
        ("normalized_cut", {}),
    )
    shape = pick(rng, None, random_shape(rng))
    samples = [random_image(rng, shape) for _ in range(rng.integers(1, 5))]
    images, masks = [each.planes(each.image) for each in samples], [each.present for each in samples]
    if shape and len(shape) > 1 and rng.random() < 0.6:
        images = laid_out(rng, np.stack([np.roll(images[0], shift, -1) for shift in range(len(images))]))
    for device in DEVICES:
        axis = 1 if isinstance(images, np.ndarray) else 0
        results = gpuseg.segment_batch(images, method, mask=masks, channel_axis=axis, device=device, **options)
        for image, mask, result in zip(images, masks, results, strict=True):
            call = partial(getattr(gpuseg, method), image, mask=mask, channel_axis=0, device=device)
            alone = call().cut(**options) if method == "hierarchy" else call(**options)
            assert_array_equal(result, alone)


@pytest.mark.parametrize("method", ["felzenszwalb", "mean_shift"])
def test_tiled(rng, method):
    sample = random_image(rng)
    options = some(rng, **FELZENSZWALB) if method == "felzenszwalb" else {"spatial_radius": 2} | some(rng, **MEAN_SHIFT)
    options |= common_options(rng, sample) | some(rng, start_label=(0, 1000))
    tile = tuple(int(rng.integers(side // 3 + 1, side + 3)) for side in sample.present.shape)
    labels = identical(gpuseg.segment_tiled, sample.image, method, tile=tile, **options)
    assert_array_equal(labels, getattr(gpuseg, method)(sample.image, **options, device="cpu"), strict=True)


def test_pixel_affinity(rng):
    sample = random_image(rng)
    options = common_options(rng, sample) | some(rng, radius=(1.5, 3), affinity=("gaussian",), sigma_space=(1, np.inf))
    on_cpu, on_gpu = (gpuseg.graph.pixel_affinity(sample.image, **options, device=each).toarray() for each in DEVICES)
    assert_allclose(on_gpu, on_cpu, rtol=1e-3, atol=1e-9)
    assert_array_equal(on_cpu, on_cpu.T)
    assert on_cpu.min() >= 0 and not on_cpu.diagonal().any() and not on_cpu[~sample.present.ravel()].any()


def test_graph_felzenszwalb(rng):
    matrix, _ = random_graph(rng)
    costs = pick(rng, sparse.csr_array, sparse.coo_matrix)(pick(rng, matrix, np.triu(matrix)))
    labels = identical(gpuseg.graph.felzenszwalb, costs, pick(rng, 0, 1, 5, 1e15), pick(rng, 0, 1, 4, 10**6))
    assert_numbered(labels)
    assert connected_components(sparse.csr_array((matrix > 0) & (labels[:, None] == labels)))[0] == labels.max() + 1


def test_graph_cuts(rng):
    matrix, given = random_graph(rng)
    wanted = pick(rng, None, *[a_count(rng, len(matrix))] * 3)
    for labels in repeatable(gpuseg.graph.normalized_cut, given, wanted, **cut_options(rng, wanted)):
        assert_numbered(labels, wanted)
    expected = sum(matrix[labels == name][:, labels != name].sum() / (labels == name).sum() for name in set(labels))
    for device in DEVICES:
        value = gpuseg.graph.cut_value(given, labels, criterion="average_cut", device=device)
        assert value == pytest.approx(expected, rel=1e-6, abs=1e-9 * matrix.max())


def test_eigenvectors(rng):
    matrix, given = random_graph(rng)
    k, criterion, degrees = min(a_count(rng, len(matrix)), 12), pick(rng, *CRITERIA), matrix.sum(axis=1)
    roots, laplacian = np.sqrt(np.where(degrees, degrees, 1)), np.diag(degrees) - matrix
    expected = {
        "normalized_cut": linalg.eigvalsh(laplacian / roots / roots[:, None]),
        "average_cut": linalg.eigvalsh(laplacian),
        "average_association": linalg.eigvalsh(matrix)[::-1],
    }
    floor = abs(expected[criterion]).max() * (1e-6 if criterion == "average_association" else 1e-9) + 1e-30
    for device in DEVICES:
        values, vectors = gpuseg.graph.eigenvectors(given, k, criterion=criterion, tol=1e-4, device=device)
        assert_allclose(values, expected[criterion][:k], rtol=1e-4, atol=floor)
        assert vectors.shape == (len(matrix), k) and np.isfinite(vectors).all()
        row = gpuseg.graph.scott_longuet_higgins(given, k, device=device).rows(0)
        assert abs(row).max() <= 1 + 1e-6
        if len(matrix) > 1:
            half, _ = gpuseg.graph.cheeger_bounds(given, device=device)
            assert 2 * half == pytest.approx(expected["normalized_cut"][1], rel=1e-5, abs=1e-9)


def test_nystrom(rng):
    points = laid_out(rng, rng.normal(size=(rng.integers(3, 90), rng.integers(1, 6))).astype(pick(rng, "f4", "f8")))
    weights = np.exp(-cdist(points, points, "sqeuclidean") / 2)
    degrees = np.diag(weights.sum(axis=1))
    for samples in len(points), int(rng.integers(3, len(points) + 1)):
        (on_cpu, vectors), (on_gpu, _) = (
            gpuseg.graph.nystrom(points, 2, n_samples=samples, sigma=1, device=each) for each in DEVICES
        )
        assert_allclose(on_gpu, on_cpu, atol=1e-4)
        assert vectors.shape == (len(points), 2) and np.isfinite(vectors).all()
        if samples == len(points):
            assert_allclose(on_cpu, linalg.eigvalsh(degrees - weights, degrees)[:2], atol=1e-4)


def fitted(kind, points, **options):
    return getattr(gpuseg.cluster, kind)(**options).fit_predict(points)


def test_felzenszwalb_estimator(rng):
    options = some(rng, scale=(0, 1, 1e9), n_neighbors=(1, 9, 500), min_size=(0, 4, 500))
    assert_numbered(identical(fitted, "Felzenszwalb", random_points(rng), **options))


def test_mean_shift_estimator(rng):
    points, options = random_points(rng), some(rng, bandwidth=(0.01, 1, 4, 1e9), max_iter=(0, 2))
    on_cpu, on_gpu = (gpuseg.cluster.MeanShift(**options, device=each).fit(points) for each in DEVICES)
    assert_array_equal(on_gpu.cluster_centers_, on_cpu.cluster_centers_)
    assert_array_equal(on_gpu.predict(points), on_cpu.labels_)
    distances = cdist(points, on_cpu.cluster_centers_)
    assert_allclose(distances[np.arange(len(points)), on_cpu.labels_], distances.min(axis=1))


def test_spectral_estimator(rng):
    points = random_points(rng, fewest=2)
    options = some(rng, affinity=["nearest_neighbors"], gamma=(1e-3, 50), n_neighbors=(2, 500))
    distinct = len(np.unique(points.astype(float), axis=0))
    options |= some(rng, assign_labels=["discretize"]) | {"n_clusters": min(a_count(rng, distinct), 12)}
    for labels in repeatable(fitted, "SpectralClustering", points, **options):
        assert_numbered(labels, options["n_clusters"])
        assert len(np.unique(np.column_stack([points, labels]), axis=0)) == distinct


def random_labels(rng, shape):
    labels = rng.integers(pick(rng, 1, 3, 100), size=shape)
    return laid_out(rng, pick(rng, labels, labels.astype("u1"), labels.astype(">i2") - 2, labels << 40))


def test_draw(rng):
    sample = random_image(rng)
    labels, planes = random_labels(rng, sample.present.shape), sample.planes(sample.image)
    draw = partial(identical, image=sample.image, labels=labels, **sample.options)
    lines, means = draw(gpuseg.draw.boundaries), draw(gpuseg.draw.mean_color)
    assert (lines.shape, lines.dtype) == (means.shape, means.dtype) == (sample.image.shape, sample.image.dtype)
    inside = ndimage.minimum_filter(labels, 3) == ndimage.maximum_filter(labels, 3)
    assert_array_equal(sample.planes(lines)[:, inside], planes[:, inside])
    for name in np.unique(labels[sample.present]):
        region, values = sample.present & (labels == name), planes[:, sample.present].astype(float)
        rounding = 2e-3 * abs(values).max() + (planes.dtype.kind != "f") * 0.51 + 1e-6
        gaps = sample.planes(means)[:, region].astype(float) - planes[:, region].astype(float).mean(1, keepdims=True)
        assert abs(gaps).max() <= rounding
    for function in gpuseg.draw.boundaries, gpuseg.draw.mean_color:
        assert draw(function, as_rgb8=True).shape == (*labels.shape, 3)


def test_metrics(rng, cupy):
    shape = random_shape(rng)
    labels, truth = random_labels(rng, shape), random_labels(rng, shape)
    rows, columns = (np.unique(each.ravel(), return_inverse=True)[1] for each in (labels, truth))
    table = sparse.coo_array((np.ones(labels.size), (rows, columns))).toarray()
    ours, theirs = table.sum(axis=1, keepdims=True), table.sum(axis=0, keepdims=True)
    covering = (table / (ours + theirs - table)).max(axis=0) @ theirs[0] / labels.size
    variation = -np.log2((table**2 / ours / theirs)[rows, columns]).mean()
    disputed = ((rows[:, None] == rows) != (columns[:, None] == columns)).sum()
    for given in labels, cupy.asarray(labels.astype(np.int64)):
        assert gpuseg.metrics.covering(given, [truth]) == pytest.approx(covering)
        assert gpuseg.metrics.variation_of_information(given, [truth]) == pytest.approx(variation, abs=1e-9)
        assert gpuseg.metrics.rand_index(given, [truth]) == pytest.approx(
            1 - disputed / max(rows.size**2 - rows.size, 1)
        )
