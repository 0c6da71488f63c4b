"""Georeferenced rasters go in and out with the pixels, the mask and the place that GDAL sees."""

import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import rasterio
import rasterio.shutil
import tifffile
from numpy.testing import assert_array_equal
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC

import gpuseg
from gpuseg.io import ImageFileError, open_image, read_image, write_image, write_labels
from gpuseg.io.raster import without_nodata
from gpuseg.io.read import made_of
from tests.scenes import PLACE, QUADRANTS, bands, read_both_ways, save

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
INSIDE = np.tri(*QUADRANTS.shape, 40, bool)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    yield
    assert capfd.readouterr().err == ""


def place_of(dataset):
    points, crs = dataset.gcps
    return (
        dataset.shape,
        dataset.crs,
        dataset.transform,
        [(p.row, p.col, p.x, p.y) for p in points],
        points and crs,
        dataset.rpcs,
    )


def assert_as_in_gdal(path, level=None):
    """The pixels and the mask are GDAL's, and so are the place and the mask of the labels, whole and in tiles."""
    image = read_both_ways(path, level=level)
    write_labels("whole.tif", labels := gpuseg.felzenszwalb(image), like=image)
    with open_image(path, level=level) as opened:
        gpuseg.segment_tiled(opened, out="tiles.tif", tile=32, overwrite=True)
    with rasterio.open(path, **{"overview_level": level - 1} if level else {}) as scene:
        assert_array_equal(np.atleast_3d(image.pixels), np.moveaxis(scene.read(), 0, -1), strict=True)
        assert_array_equal(True if image.mask is None else image.mask, kept := scene.dataset_mask() > 0)
        for name in ("whole.tif", "tiles.tif"):
            with rasterio.open(name) as written:
                assert place_of(written) == place_of(scene)
                assert_array_equal(written.read(1), labels)
                assert_array_equal(written.dataset_mask() > 0, kept)
    return image


@pytest.mark.parametrize(
    ("data", "options"),
    [(bands(1, "i2", 900) - 1300, {}), (bands(1), {"nbits": 12}), (bands(3), {"nbits": 15})]
    + [(bands(count), {}) for count in (2, 4, 6)],
)
def test_jpeg_2000(data, options):
    image = assert_as_in_gdal(save("a.jp2", data, "JP2OpenJPEG", **options))
    assert_array_equal(np.atleast_3d(image.pixels), np.moveaxis(data, 0, -1))


@pytest.mark.parametrize(
    ("dtype", "nodata", "options"),
    [
        ("u2", 0, {"compress": "deflate", "tiled": True, "blockxsize": 16, "blockysize": 16, "sparse_ok": True}),
        ("i2", -9999, {"tiled": True, "blockxsize": 16, "blockysize": 16, "sparse_ok": True, "interleave": "band"}),
        ("f4", np.nan, {"compress": "lerc"}),
        ("u1", 0, {}),
    ],
)
def test_declared_no_data(dtype, nodata, options):
    data = np.where(INSIDE, bands(3, dtype, 60), nodata).astype(dtype)
    data[:, :16, -16:] = nodata
    assert not assert_as_in_gdal(save("a.tif", data, nodata=nodata, **options)).mask[0, -1]


@pytest.mark.parametrize("pages", [(), (2,)])
def test_the_least_float_printed_too_short(pages):
    data = np.where(INSIDE, bands(1, "f4")[0], np.finfo("f4").min)
    tifffile.imwrite("a.tif", np.broadcast_to(data, pages + data.shape), extratags=[(42113, "s", 0, "-3.40282e+38")])
    assert (read_both_ways("a.tif").mask == INSIDE).all()


@pytest.mark.parametrize("method", ["felzenszwalb", "mean_shift"])
@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_no_data_in_one_band_is_as_nan_in_one_band(method, dtype):
    data, gaps = bands(3, dtype), bands(3, "f4")
    data[1, 5:9, 7], gaps[1, 5:9, 7] = -9999, np.nan
    expected = getattr(gpuseg, method)(gaps)
    assert expected.max() >= 4 and not expected[5:9, 7].any()
    save("a.tif", data, nodata=-9999)
    assert_array_equal(getattr(gpuseg, method)(read_image("a.tif")), expected)
    assert_array_equal(gpuseg.segment_tiled("a.tif", method, tile=30), expected)
    assert read_image("a.tif", channels=[0, 2]).mask is None


def test_a_declared_zero_in_one_band_of_a_colour_is_data():
    data = bands(3, "u1", 60)
    data[:, 0, 0] = data[1, 0, 1] = 0
    names = [save(f"{index}.tif", band[None], nodata=0) for index, band in enumerate(data)]
    for path in (save("a.tif", data, nodata=0), names):
        assert np.argwhere(~read_both_ways(path).mask).tolist() == [[0, 0]]


@pytest.mark.parametrize("driver", ["GTiff", "VRT"])
def test_infrared_that_is_tagged_as_alpha_is_a_band(driver):
    data = np.random.default_rng(0).integers(0, 256, (4, *QUADRANTS.shape), "u1")
    data[:, :, :40] = 0  # a margin of over half the scene

    def saved():
        rasterio.shutil.copy(save("source.tif", data), "a", driver=driver)
        with rasterio.open("a") as scene:
            assert scene.colorinterp[3].name == "alpha"
        return read_both_ways("a")

    image = saved()
    assert_array_equal(image.pixels, np.moveaxis(data, 0, -1))
    assert image.mask is None
    data[3] = INSIDE * 255
    data[3, 30] = 128
    image = saved()
    assert_array_equal(image.pixels, np.moveaxis(data[:3], 0, -1))
    assert_array_equal(image.mask, data[3] > 0)


@pytest.mark.parametrize(
    ("name", "world"), [("a.tif", "a.tfw"), ("a.png", "a.pgw"), ("a.JPG", "a.JGW"), ("a.bmp", "a.wld")]
)
def test_a_world_file_and_an_aux_xml(name, world):
    PIL.Image.fromarray(np.moveaxis(bands(3, "u1", 60), 0, -1)).save(name)
    Path(world).write_text("2\n0.5\n0.25\n-2\n1000\n5000\n")
    assert assert_as_in_gdal(name).tags["transform"] == (2, 0.25, 998.875, 0.5, -2, 5000.75)
    Path(name + ".aux.xml").write_text("<PAMDataset><SRS>EPSG:3857</SRS></PAMDataset>")
    assert "Pseudo-Mercator" in assert_as_in_gdal(name).tags["crs"]


def test_an_aux_xml_overrides_the_file():
    save("a.tif", (bands(1) * INSIDE).astype("u2"))
    Path("a.tif.aux.xml").write_text(
        "<PAMDataset><GeoTransform>7, 1, 0, 9, 0, -1</GeoTransform>"
        '<PAMRasterBand band="1"><NoDataValue>0</NoDataValue></PAMRasterBand></PAMDataset>'
    )
    image = assert_as_in_gdal("a.tif")
    assert image.tags["transform"] == (1, 0, 7, 0, -1, 9) and (image.mask == INSIDE).all()


def test_a_sidecar_of_statistics_changes_nothing():
    exif = PIL.Image.Exif()
    exif[274] = 6
    PIL.Image.fromarray(bands(1, "u1", 60)[0]).save("a.jpg", exif=exif)
    Path("a.jpg.aux.xml").write_text("<PAMDataset></PAMDataset>")
    assert read_image("a.jpg").shape == (64, 48)


@pytest.mark.parametrize("inside", [False, True])
def test_a_mask_file_or_page(inside):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=inside), rasterio.open(save("a.tif", bands(3)), "r+") as scene:
        scene.write_mask(INSIDE)
    assert Path("a.tif.msk").exists() != inside
    assert_array_equal(assert_as_in_gdal("a.tif").mask, INSIDE)


def test_control_points_and_an_rpb_file():
    points = [GroundControlPoint(row, column, 10 + column / 64, 50 - row / 64) for row in (0, 48) for column in (0, 64)]
    assert len(assert_as_in_gdal(save("a.jp2", bands(1), "JP2OpenJPEG", transform=None, gcps=points)).tags["gcps"]) == 4
    one, some = [1.0] + [0.0] * 19, [index / 8 for index in range(20)]
    model = RPC(5, 100, 40, 0.5, one, some, 24, 24, 9, 0.5, one, some[::-1], 32, 32, 0.5, 0.25)
    save("b.tif", bands(1), crs=None, transform=None, rpcs=model, profile="BASELINE")
    assert Path("b.RPB").exists() and assert_as_in_gdal("b.tif").tags["rpcs"]


def test_a_projection_that_geotiff_has_no_keys_for():
    assert_as_in_gdal(save("a.tif", bands(1), crs="+proj=eqearth +lon_0=11 +datum=WGS84"))


@pytest.mark.parametrize("outside", [False, True])
def test_overviews(outside):
    save("a.tif", (bands(2) * INSIDE).astype("u2"), nodata=0)
    with rasterio.Env(TIFF_USE_OVR=outside), rasterio.open("a.tif", "r+") as scene:
        scene.build_overviews([2, 4])
    assert assert_as_in_gdal("a.tif", level=2).shape == (12, 16, 2)
    with pytest.raises(ImageFileError, match="the last is level=2"):
        read_image("a.tif", level=3)


def test_a_vrt():
    rasterio.shutil.copy(save("a.tif", (bands(3) * INSIDE).astype("u2"), nodata=0), "a.vrt", driver="VRT")
    Path("b.vrt").write_text(Path("a.vrt").read_text().replace("a.tif", "a.vrt"))
    assert_array_equal(assert_as_in_gdal("b.vrt").mask, INSIDE)
    with pytest.raises(ValueError, match="out is where the image"):
        gpuseg.segment_tiled("b.vrt", out="a.tif", overwrite=True)
    Path("a.tif").unlink()
    with pytest.raises(ImageFileError, match=r"needs a\.tif, which is missing"):
        read_image("b.vrt")


def test_a_cloud_optimised_geotiff_of_jpeg_tiles():
    with rasterio.open(save("source.tif", np.tile(bands(3, "u1", 60), (1, 4, 4))), "r+") as scene:
        scene.write_mask(np.tile(INSIDE, (4, 4)))
    rasterio.shutil.copy("source.tif", "a.tif", driver="COG", compress="jpeg", blocksize=128)
    assert [assert_as_in_gdal("a.tif", level).shape[0] for level in (0, 1)] == [192, 96]


def test_a_scene_is_not_turned():
    extratags = [(274, "H", 1, 6), (33550, "d", 3, (30, 30, 0)), (33922, "d", 6, (0, 0, 0, 7, 9, 0))]
    tifffile.imwrite("a.tif", bands(1)[0], extratags=extratags)
    assert assert_as_in_gdal("a.tif").shape == (48, 64)


def test_a_palette_becomes_rgb():
    with rasterio.open(save("a.tif", QUADRANTS[None].astype("u1"), photometric="palette", nodata=3), "r+") as scene:
        scene.write_colormap(1, {index: (index, 50 * index, 9, 255) for index in range(4)})
    image = read_both_ways("a.tif")
    assert_array_equal(image.pixels, np.dstack([QUADRANTS, 50 * QUADRANTS, 9 + 0 * QUADRANTS]))
    assert_array_equal(image.mask, QUADRANTS < 3)


def test_a_large_scene_is_read_on_threads(monkeypatch):
    monkeypatch.setattr("gpuseg.io.gdal._TASK_PIXELS", 500)
    assert_as_in_gdal(
        save("a.tif", (bands(3) * INSIDE).astype("u2"), nodata=0, tiled=True, blockxsize=16, blockysize=16)
    )


@pytest.mark.parametrize("name", ["a?b=1#2!.tif", "zip:a.tif", "写真 [1].tif", "caf\udce9.tif"], ids=range(4))
def test_names(name):
    Path(save("a.tif", bands(1))).rename(name)
    assert read_both_ways(name).tags["transform"] == tuple(PLACE["transform"])[:6]


def test_files_of_one_band_as_one_scene():
    data = bands(3)
    data[2, :4] = 0
    names = [save(f"{index}.tif", band[None], nodata=0) for index, band in enumerate(data)]
    image, one = read_both_ways(names), read_image(save("all.tif", data, nodata=0))
    assert_array_equal(image.pixels, one.pixels)
    assert_array_equal(image.mask, one.mask)
    assert image.tags == one.tags
    assert_array_equal(read_image(names, channels=[2, 0]).pixels, one.pixels[..., [2, 0]])
    assert_array_equal(gpuseg.segment_tiled(names, tile=30), gpuseg.felzenszwalb(one))
    shifted = rasterio.Affine(30, 0, 735_015, 0, -30, -2_800_000)
    for part, options, cause in [
        (data[:1, ::2], {}, "shape"),
        (data[:1], {"transform": shifted}, "lies elsewhere"),
        (data[:1], {"crs": "EPSG:32622"}, "coordinate system"),
    ]:
        with pytest.raises(ImageFileError, match=rf"odd\.tif is not on the first file's grid .*{cause}"):
            read_image([*names, save("odd.tif", part, **options)])


@pytest.mark.parametrize("start_label", [0, 1, 5])
def test_like_takes_a_path_and_declares_the_missing_label(start_label):
    image = read_image(save("a.tif", (bands(1) * INSIDE).astype("u2"), nodata=0))
    for like in (image, "a.tif") if start_label < 2 else (image,):
        write_labels("labels.tif", gpuseg.felzenszwalb(image, start_label=start_label), like=like)
        with rasterio.open("labels.tif") as written:
            assert (written.transform, written.nodata) == (PLACE["transform"], start_label - 1)


def test_like_of_another_shape_is_refused():
    image = read_image(save("a.tif", bands(3)))
    for write in (write_labels, write_image):
        for labels in (QUADRANTS[::2, ::2], QUADRANTS.T):
            with pytest.raises(ValueError, match=r"like has the spatial shape \(48, 64\)"):
                write("labels.tif", labels, like=image)
    with pytest.raises(TypeError, match="like is a ndarray"):
        write_labels("labels.tif", QUADRANTS, like=QUADRANTS)
    assert not Path("labels.tif").exists()


def test_a_place_is_kept_or_its_loss_is_told():
    image = read_image(save("a.tif", bands(1)))
    with pytest.warns(UserWarning, match=r"cannot hold the image's place on the map; write TIFF"):
        write_labels("labels.png", QUADRANTS, like=image)
    pytest.importorskip("zarr")
    write_labels("labels.zarr", QUADRANTS, like=image)
    write_labels("labels.tif", QUADRANTS, like="labels.zarr")
    with rasterio.open("labels.tif") as written:
        assert (written.crs, written.transform) == (PLACE["crs"], PLACE["transform"])


@pytest.fixture
def server(monkeypatch):
    """A web server on this machine, which notes each request."""

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *arguments):
            server.requests.append(self.path)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/a.tif"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def vrt(source):
    band = f'<VRTRasterBand dataType="UInt16" band="1">{source}</VRTRasterBand>'
    return f'<VRTDataset rasterXSize="64" rasterYSize="48">{band}</VRTDataset>'


def source(name, tag="SourceFilename"):
    return f'<SimpleSource><{tag} relativeToVRT="1">{name}</{tag}></SimpleSource>'


def test_no_file_reaches_the_network(server):
    url = server.url
    Path("probe.vrt").write_text(vrt(source("/vsicurl/" + url + "?probe")))
    with pytest.raises(rasterio.RasterioIOError), rasterio.open("probe.vrt") as scene:
        scene.read()
    assert server.requests, "GDAL by itself does ask the server"
    server.requests.clear()

    service = f"<GDAL_WMTS><GetCapabilitiesUrl>{url}</GetCapabilitiesUrl></GDAL_WMTS>"
    overview = f'<PAMDataset><Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{url}</MDI></Metadata></PAMDataset>'
    warped = f"<GDALWarpOptions><SourceDataset>{url}</SourceDataset></GDALWarpOptions>"
    projected = (
        "<GDALWarpOptions><SourceDataset relativeToVRT='1'>b.tif</SourceDataset><Transformer><ReprojectionTransformer>"
        f"<SourceSRS>{url}</SourceSRS><TargetSRS>EPSG:4326</TargetSRS></ReprojectionTransformer></Transformer>"
        "</GDALWarpOptions>"
    )
    names = [
        url,
        *(prefix + url for prefix in ("/vsicurl/", "/vsicurl_streaming/", "/vsizip//vsicurl/", "WMS:", "vrt://")),
    ]
    cases = [{"a.vrt": vrt(source(name))} for name in names] + [
        {"a.vrt": vrt(source(url, "sourcefilename"))},
        {"a.vrt": vrt(f'<SimpleSource SourceFilename="{url}"/>')},
        {"a.vrt": vrt(source("b.vrt")), "b.vrt": vrt(source(url))},
        {"a.vrt": vrt(source("b.xml")), "b.xml": service},
        {"a.vrt": vrt(source("b.tif")), "b.tif.aux.xml": overview},
        {"a.vrt": f'<VRTDataset rasterXSize="4" rasterYSize="4" subClass="VRTWarpedDataset">{warped}</VRTDataset>'},
        {"a.vrt": f'<VRTDataset rasterXSize="4" rasterYSize="4" subClass="VRTWarpedDataset">{projected}</VRTDataset>'},
        {"b.tif.msk": service},
        {"b.tif.ovr": vrt(source(url))},
        {"b.tif.aux.xml": overview},
        {"a.vrt": service},
    ]
    for index, files in enumerate(cases):
        (folder := Path(str(index))).mkdir()
        save(folder / "b.tif", bands(1))
        for name, text in files.items():
            (folder / name).write_text(text)
        with pytest.raises(ImageFileError, match=r"only files on this machine|not (an image )?in a format"):
            read_image(folder / ("a.vrt" if "a.vrt" in files else "b.tif"), level=0 if "a.vrt" in files else 1)
        assert server.requests == [], files
    read_image(f"{len(cases) - 2}/b.tif")  # its overviews are not needed
    save("c.tif", bands(1))
    Path("c.tif.aux.xml").write_text(f'<PAMDataset><SRS>{url}</SRS><GCPList Projection="{url}"/></PAMDataset>')
    with pytest.raises(ImageFileError, match="NETWORK"):
        read_image("c.tif")
    assert server.requests == []


@pytest.mark.filterwarnings("error::rasterio.errors.NodataShadowWarning")
def test_no_data_beside_a_band_that_is_tagged_as_alpha():
    data = bands(4, "u1", 60) * INSIDE
    assert_array_equal(read_both_ways(save("a.tif", data, nodata=0)).mask, INSIDE)


def test_a_folder_of_photographs_is_searched_for_sidecars_once(monkeypatch):
    for name in ("a.jpg", "b.jpg"):
        PIL.Image.new("L", (8, 8)).save(name)
    os.utime(".", (0, 0))
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", None)
        read_image("a.jpg")
        patch.setattr(os, "scandir", None)
        assert "transform" not in read_image("b.jpg").tags
    Path("b.jgw").write_text("2\n0\n0\n-2\n1\n1\n")
    assert read_image("b.jpg").tags["transform"] == (2, 0, 0, 0, -2, 2)
    os.utime(".", (1, 1))
    assert "transform" in read_image("b.jpg").tags


def test_a_transparent_colour_beside_a_world_file():
    PIL.Image.fromarray(np.array([[[1, 2, 3], [1, 1, 1], [1, 2, 4]]], "u1")).save("a.png", transparency=(1, 2, 3))
    Path("a.pgw").write_text("2\n0\n0\n-2\n1\n1\n")
    assert read_image("a.png").mask.tolist() == [[False, True, True]]


@pytest.mark.parametrize("is_still", [False, True])
@pytest.mark.parametrize(("name", "world"), [("a.tif", "a.Tfw"), ("A.PNG", "a.pgw"), ("in/a.jpg", "in/a.jGw")])
def test_sidecars_in_any_case(name, world, is_still):
    Path("in").mkdir()
    PIL.Image.fromarray(bands(1, "u1", 60)[0]).save(name)
    Path(world).write_text("2\n0\n0\n-2\n1\n1\n")
    if is_still:
        os.utime(Path(name).parent, (0, 0))
    assert assert_as_in_gdal(name).tags["transform"] == (2, 0, 0, 0, -2, 2)
    assert made_of(name) == [Path(name), Path(world)]


def test_a_mask_file_in_mixed_case():
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(save("a.tif", bands(3)), "r+") as scene:
        scene.write_mask(INSIDE)
    Path("a.tif.msk").rename("a.tif.Msk")
    assert_array_equal(assert_as_in_gdal("a.tif").mask, INSIDE)


@pytest.mark.parametrize("dtype", ["u1", "u2", "i8", "f4"])
@pytest.mark.parametrize("value", ["0", "-9999", "0.5", "nan", "inf"])
def test_no_data_is_found_block_by_block(dtype, value, monkeypatch):
    monkeypatch.setattr("gpuseg.io.raster._BLOCK_SAMPLES", 40)
    samples = np.random.default_rng(0).integers(0, 2, (2, 7, 5, 3)).astype(dtype)
    samples[1, :4] = 1
    present = samples != float(value)
    assert_array_equal(without_nodata(samples, value), present.any(-1) if dtype == "u1" else present.all(-1))
