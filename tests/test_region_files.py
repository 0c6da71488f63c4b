"""Tables and polygons, from the library and from the command, as other programs read them."""

import csv
import itertools
import json
import os
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pyogrio.raw
import pytest
import rasterio.features
import shapely
import tifffile
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

from gpuseg import io, regions
from gpuseg.cli import main
from gpuseg.io import polygons
from gpuseg.io.stamps import is_unchanged, read_stamp
from gpuseg.regions import blocks
from tests.pictures import scene

PLACE = rasterio.Affine(30, 0, 500_000, 0, -30, 4_000_000)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    pixels = np.moveaxis(scene(np.random.default_rng(0), (40, 50)), -1, 0).astype(np.uint16) + 1
    pixels[:, :5, :9] = 0
    layout = {"width": 50, "height": 40, "count": 3, "dtype": "uint16", "nodata": 0}
    with rasterio.open("in/scene.tif", "w", crs="EPSG:32633", transform=PLACE, **layout) as file:
        file.write(pixels)


def run(command, status=0):
    result = CliRunner().invoke(main, [*command.split(), "--device", "cpu"])
    assert result.exit_code == status, result.output
    return result.output


def read_polygons(path):
    about, _, shapes, fields = pyogrio.raw.read(path)
    return about["crs"], shapely.from_wkb(shapes), dict(zip(about["fields"], fields, strict=True))


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return {column[0]: list(column[1:]) for column in zip(*csv.reader(file), strict=True)}


@pytest.mark.parametrize(("name", "strip"), [("a.gpkg", 10**6), ("a.gpkg", 150), ("a.geojson", 10**6)])
def test_polygons_are_valid_and_cover_their_pixels(name, strip, monkeypatch):
    monkeypatch.setattr(polygons, "STRIP_PIXELS", strip)
    labels = np.random.default_rng(0).choice([0, 1, 2, 4], (40, 50), p=[0.1, 0.65, 0.2, 0.05])
    labels[10:20, 10:20] = 7
    io.write_polygons(name, labels, table=regions.measure(labels) | {"fid": list("abcdefg")}, like="in/scene.tif")
    crs, shapes, fields = read_polygons(name)
    assert crs == "EPSG:32633"
    assert sorted(zip(fields["label"], fields["fid"], strict=True)) == [(1, "a"), (2, "b"), (4, "d"), (7, "g")]
    assert shapely.is_valid(shapes).all()
    assert_array_equal(shapely.area(shapes), 900 * fields["area"])
    assert [len(each.exterior.coords) for each in shapes[fields["label"] == 7]] == [5]
    drawn = rasterio.features.rasterize(zip(shapes, fields["label"], strict=True), labels.shape, transform=PLACE)
    assert_array_equal(drawn, labels)


def test_polygons_follow_control_points_and_a_filtered_table():
    points = [(row, column, *(PLACE @ (column, row)), 0) for row in (0, 2) for column in (0, 2)]
    like = io.Image(np.zeros((2, 2)), None, None, None, {"gcps": points})
    io.write_polygons("a.gpkg", [[0, 1], [2, 2]], table={"label": [2, 0]}, like=like)
    _, shapes, fields = read_polygons("a.gpkg")
    assert fields["label"].tolist() == [0, 2]
    assert_allclose(shapes[1].bounds, (500_000, 3_999_940, 500_060, 3_999_970))
    io.write_polygons("none.geojson", np.ma.masked_array([[0, 9]], [[False, True]]))
    assert json.loads(Path("none.geojson").read_text())["features"] == []


def test_text_stays_text_and_numbers_keep_every_bit():
    table = {"=B4+1": [-0.1, np.nan, 1 / 3], "größe": ["@a", 'x,"y"\n', "-"], "n": np.array([1, 2, 2**60], ">i8")}
    io.write_table("a.csv", table)
    assert read_csv("a.csv") == {
        "'=B4+1": ["-0.1", "", repr(1 / 3)],
        "größe": ["'@a", 'x,"y"\n', "'-"],
        "n": ["1", "2", str(2**60)],
    }
    io.write_table("a.parquet", table)
    for name, column in pyarrow.parquet.read_table("a.parquet").to_pydict().items():
        assert_array_equal(column, table[name])


def test_columns_and_labels_may_be_on_a_gpu(cupy):
    labels = cupy.asarray(np.array([[1, 1, 2]]))
    io.write_polygons("a.gpkg", labels, table=regions.measure(labels))
    assert read_polygons("a.gpkg")[2]["area"].tolist() == [2, 1]


def test_tiles_give_the_same_table_and_polygons(monkeypatch):
    run("felzenszwalb in/scene.tif -o whole.tif --table --polygons")
    expected = regions.measure(io.read_image("whole.tif").pixels, io.read_image("in/scene.tif"), "all")
    for name, column in read_csv("whole.table.csv").items():
        assert_array_equal(np.array(column, float), expected.pop(name))
    assert not expected
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 1100)
    monkeypatch.setattr(polygons, "STRIP_PIXELS", 400)
    run("felzenszwalb in/scene.tif -o tiles.tif --tile 16 --table --polygons")
    assert Path("tiles.table.csv").read_bytes() == Path("whole.table.csv").read_bytes()
    (crs, whole, _), (_, tiled, fields) = map(read_polygons, ("whole.polygons.gpkg", "tiles.polygons.gpkg"))
    assert crs == "EPSG:32633"
    assert shapely.equals(whole, tiled[np.argsort(fields["label"])]).all()


def test_a_second_run_keeps_what_is_done_and_what_was_edited():
    command, table = "felzenszwalb in -o out --table --polygons", Path("out/scene.tif.table.csv")
    run(command)
    before = {path: path.stat().st_mtime_ns for path in Path("out").glob("scene*")}
    content = table.read_bytes()
    table.unlink()
    run(command)
    assert table.read_bytes() == content
    assert [path for path, time in before.items() if path.stat().st_mtime_ns != time] == [table]
    run(f"{command} --scale 1")
    assert table.read_bytes() != content
    table.write_bytes(table.read_bytes() + b"a note\n")
    assert "edited" in run(command, 1)
    assert "use .csv or .parquet" in CliRunner().invoke(main, "felzenszwalb in/scene.tif -o a.tif --table a.xls").output


def test_volumes_time_series_and_several_cuts(monkeypatch):
    planes = np.moveaxis(scene(np.random.default_rng(0), (20, 24)), -1, 0)
    for axis in "TZ":
        tifffile.imwrite(f"{axis}.ome.tif", planes, photometric="minisblack", metadata={"axes": f"{axis}YX"})
        assert "polygons are" in run(f"felzenszwalb {axis}.ome.tif -o no.tif --polygons", 1)
        run(f"felzenszwalb {axis}.ome.tif -o a.tif --table {axis}.csv")
        monkeypatch.setattr(blocks, "BLOCK_VALUES", 900)
        run(f"felzenszwalb {axis}.ome.tif -o a.tif --table tiles.csv --tile 9")
        assert read_csv("tiles.csv") == read_csv(f"{axis}.csv")
        assert sum(map(float, read_csv("tiles.csv")["area"])) == planes.size
    assert set(read_csv("T.csv")["time"]) == {"0", "1", "2"}
    run("hierarchy in/scene.tif -o cut.tif --n-segments 2,3 --table")
    assert [len(read_csv(f"cut.table.n{count}.csv")["label"]) for count in (2, 3)] == [2, 3]


def test_the_command_measures_on_a_gpu(cupy):
    for device in ("cpu", "cuda"):
        result = CliRunner().invoke(main, f"felzenszwalb in -o {device} --table --device {device}")
        assert result.exit_code == 0, result.output
    on_cpu, on_gpu = (read_csv(f"{device}/scene.tif.table.csv") for device in ("cpu", "cuda"))
    assert_allclose(*(np.array(table.pop("orientation"), float) for table in (on_cpu, on_gpu)))
    assert on_cpu == on_gpu


def killed_at(rename, path, value, stamp):
    """Write a table in a child, which dies before this one of its renames. Return whether it got that far."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] != 0
    try:
        count, replace = itertools.count(), Path.replace
        Path.replace = lambda *paths: os._exit(1) if next(count) == rename else replace(*paths)
        io.write_table(path, {"a": [value]}, stamp=stamp)
    finally:
        os._exit(0)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("renames", list(itertools.product(range(3), repeat=2)))
def test_a_table_has_its_own_stamp_wherever_its_writers_are_killed(renames):
    path = Path("a.csv")
    io.write_table(path, {"a": [7]}, stamp="7")
    for value, rename in enumerate(renames):
        assert killed_at(rename, path, value, str(value))
        stamp = read_stamp(path)
        assert is_unchanged(path, stamp) and read_csv(path)["a"][0] == stamp.digest
    io.write_table(path, {"a": [8]}, stamp="8")
    assert [each.name for each in Path().glob(".a.csv*")] == [".a.csv.gpuseg"]


@pytest.mark.parametrize("method", ["superpixels --n-segments 6", "hierarchy --n-segments 2,5"])
def test_any_methods_tables_and_polygons_resume(method):
    run(command := f"{method} in -o out --table --polygons")
    tables = sorted(Path("out").glob("[!.]*.csv"))
    assert len(tables) == 1 + method.count(",")
    tables[-1].unlink()
    before = {path: path.stat().st_mtime_ns for path in Path("out").glob("scene*")}
    run(command)
    assert before == {path: path.stat().st_mtime_ns for path in before}
    for table in tables:
        labels = tifffile.imread(str(table).replace(".table", "").replace(".csv", ".tif"))
        areas = np.bincount(labels.ravel())[1:]
        assert_array_equal(np.array(read_csv(table)["area"], float), areas)
        shapes = read_polygons(str(table).replace(".table", ".polygons").replace(".csv", ".gpkg"))[1]
        assert_allclose(np.sort(shapely.area(shapes)), np.sort(areas) * 900)
