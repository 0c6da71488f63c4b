"""A DataArray brings its names, no-data value and coordinates, and its labels come back as one."""

from functools import partial

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.io import read_image, write_image, write_labels
from tests.scenes import PLACE, QUADRANTS, bands, save

xarray, rioxarray = pytest.importorskip("xarray"), pytest.importorskip("rioxarray")

DATA = bands(6, "i2")
DATA[:, :5] = DATA[2, 9, 9] = -9999


@pytest.fixture
def scene(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with rioxarray.open_rasterio(save("a.tif", DATA, nodata=-9999)) as opened:
        yield opened


def assert_on_the_scene(path, labels):
    with rasterio.open(path) as written:
        assert (written.crs, written.transform, written.nodata) == (PLACE["crs"], PLACE["transform"], 0)
        assert_array_equal(written.read(1), labels)


@pytest.mark.parametrize("method", ["felzenszwalb", "mean_shift", "hierarchy"])
def test_labels_are_those_of_the_file(scene, method):
    labels, expected = (getattr(gpuseg, method)(image, device="cpu") for image in (scene, read_image("a.tif")))
    if method == "hierarchy":
        labels, expected = labels.cut(4), expected.cut(4)
    assert_array_equal(labels, expected)
    assert labels.dims == ("y", "x") and labels.x.equals(scene.x) and (labels == 0).sum() == 5 * 64 + 1
    labels.rio.to_raster("theirs.tif")
    assert_on_the_scene("theirs.tif", expected)


def test_a_data_array_on_each_device(scene, device):
    labels = gpuseg.felzenszwalb(scene.transpose("y", "band", "x"), device=device)
    assert isinstance(labels, xarray.DataArray) and labels.rio.nodata == 0
    assert_array_equal(labels, gpuseg.felzenszwalb(read_image("a.tif"), device="cpu"))


def test_writing(scene):
    labels = gpuseg.felzenszwalb(scene)
    write_labels("own.tif", labels)
    write_labels("like.tif", labels.to_numpy(), like=scene)
    for name in ("own.tif", "like.tif"):
        assert_on_the_scene(name, labels)
    write_image("copy.tif", scene[:, 3:, ::2])
    with rasterio.open("copy.tif") as copy:
        assert (copy.nodata, copy.xy(0, 1)) == (-9999, (scene.x[2], scene.y[3]))
        assert_array_equal(copy.read(), DATA[:, 3:, ::2])


def test_longitudes_are_a_place(tmp_path):
    grid = xarray.DataArray(DATA[0], {"lat": 50 - np.arange(48) / 4, "lon": np.arange(64) / 2}, ["lat", "lon"])
    write_labels(tmp_path / "a.tif", gpuseg.felzenszwalb(grid))
    with rasterio.open(tmp_path / "a.tif") as written:
        assert written.xy(4, 2) == (1, 49)


def test_pictures_come_back_as_data_arrays(scene):
    filtered = gpuseg.mean_shift_filter(scene)
    assert (filtered.dims, filtered.dtype, filtered.rio.nodata) == (scene.dims, scene.dtype, -9999)
    assert_array_equal(filtered[:, :5], -9999)
    drawn = gpuseg.draw.boundaries(scene[:3], gpuseg.felzenszwalb(scene))
    assert drawn.x.equals(scene.x)


def test_dask_in_tiles(scene):
    sizes = []
    lazy = scene.chunk({"y": 16, "x": 16})
    lazy.data = lazy.data.map_blocks(lambda block: sizes.append(block.size) or block, meta=lazy.data._meta)
    labels = gpuseg.segment_tiled(lazy, tile=24)
    assert sizes and labels.identical(gpuseg.felzenszwalb(scene))
    gpuseg.segment_tiled(lazy, out="labels.tif", tile=24)
    assert_on_the_scene("labels.tif", labels)
    with pytest.raises(ValueError, match="out is where the image"):
        gpuseg.segment_tiled(scene, out="a.tif", overwrite=True)


def test_names_and_coordinates_make_a_volume():
    voxels = bands(3)
    steps = {"z": (2000, "nm"), "y": (0.5, "um"), "x": (0.5, "um")}
    coords = {
        name: (name, step * np.arange(length), {"units": unit})
        for (name, (step, unit)), length in zip(steps.items(), voxels.shape, strict=True)
    }
    volume, mask = xarray.DataArray(voxels, coords, list(steps)), np.broadcast_to(QUADRANTS != 1, voxels.shape)
    segment = partial(gpuseg.felzenszwalb, scale=5, data_range=100)  # the noise then decides the regions
    labels = segment(volume, mask=volume.copy(data=mask).T)
    assert_array_equal(labels, segment(voxels, channel_axis=None, spacing=(4, 1, 1), mask=mask))
    assert not np.array_equal(labels, segment(voxels, channel_axis=None, mask=mask))


def test_a_time_series_and_its_errors_advice(scene):
    series = xarray.concat([scene, scene.copy(data=DATA[:, ::-1])], xarray.Variable("time", [10, 20]))
    series = series.transpose("band", ...)
    with pytest.raises(ValueError, match=r"2 time points") as caught:
        gpuseg.felzenszwalb(series)
    assert "image.isel(time=N)" in str(caught.value) and "segment_batch(image.transpose('time', ...))" in str(
        caught.value
    )
    labels = gpuseg.segment_batch(series.transpose("time", ...))
    assert labels.dims == ("time", "y", "x") and labels.time.values.tolist() == [10, 20]
    assert labels.isel(time=1).equals(gpuseg.felzenszwalb(series.isel(time=1)))
    assert labels.rio.crs == PLACE["crs"] and labels.rio.nodata == 0
    assert_array_equal(labels[0], gpuseg.felzenszwalb(series.isel(time=[0])))


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("order", [("band", "y", "x"), ("x", "y", "band")])
def test_a_zarr_store_that_xarray_wrote(scene, version, order):
    scene.transpose(*order).to_dataset(name="light").to_zarr("a.zarr", zarr_format=version, consolidated=False)
    expected = gpuseg.felzenszwalb(read_image("a.tif"))
    for path in ("a.zarr", "a.zarr/light"):
        gpuseg.segment_tiled(path, out="labels.tif", tile=30, overwrite=True)
        assert_on_the_scene("labels.tif", expected)
    undecoded = xarray.open_zarr("a.zarr", consolidated=False).light.transpose(..., "y", "x")
    write_labels("labels.zarr", gpuseg.felzenszwalb(undecoded))
    labels = read_image("labels.zarr")
    assert labels.tags["transform"] == PLACE["transform"][:6]
    assert_array_equal(labels.mask, expected > 0)


@pytest.mark.parametrize("skew", [0, 5])
@pytest.mark.parametrize(("rows", "step"), [(slice(10, 40, 2), 2), (slice(10, 11), 1)])
def test_a_slice_has_its_own_place(tmp_path, skew, rows, step):
    whole = rasterio.Affine(30, skew, 7000, skew, -30, 9000)
    with rioxarray.open_rasterio(save(tmp_path / "a.tif", DATA, transform=whole)) as scene:
        write_labels(tmp_path / "labels.tif", gpuseg.felzenszwalb(scene[:, rows, 7:]))
    with rasterio.open(tmp_path / "labels.tif") as labels:
        for row, column in (0, 0), (3, 4):
            assert labels.xy(row, column) == pytest.approx(rasterio.transform.xy(whole, 10 + step * row, 7 + column))


def test_maps_are_matched_to_the_image_by_their_names():
    image = xarray.DataArray(np.repeat(np.uint8([[20, 120, 220]]), 10, axis=1).repeat(30, axis=0), dims=("y", "x"))
    tree = gpuseg.hierarchy(image)
    labels, contours = tree.cut(3), tree.contours()
    assert_array_equal(tree.cut(markers=labels.T), labels)
    assert_array_equal(gpuseg.hierarchy(image, regions=labels.T).cut(3), labels)
    assert_array_equal(gpuseg.normalized_cut(image, 3, regions=labels.T), labels)
    assert_array_equal(*(gpuseg.hierarchy(image, boundaries=each).cut(3) for each in (contours.T, contours)))
    assert_array_equal(gpuseg.draw.mean_color(image, labels.T), image)


def test_a_range_is_fitted_to_a_series_or_to_a_volume_by_their_names():
    values = np.random.default_rng(0).normal(900, 5, (6, 40, 50, 2)) + 70 * np.arange(50)[:, None]
    series = xarray.DataArray(values[..., 0], dims=("time", "y", "x"))
    assert gpuseg.fit_range(series) == gpuseg.fit_range(series.transpose("y", "x", "time"))
    assert gpuseg.fit_range(series) == gpuseg.fit_range(list(values[..., 0]))
    volume = xarray.DataArray(np.moveaxis(values, -1, 0), dims=("channel", "z", "y", "x"))
    assert gpuseg.fit_range(volume * [[[[1]]], [[[100]]]]) == gpuseg.fit_range(values * [1, 100], channel_axis=-1)
