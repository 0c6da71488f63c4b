"""The command on 16-bit scenes: its words for a data range, and masks that were saved with loss."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.cli import main
from gpuseg.cli.masks import read_mask
from gpuseg.io import read_image, write_image
from tests.test_ranges import COUNTS

SCENE = np.dstack([COUNTS, COUNTS.T * 2, COUNTS])


def run(*arguments):
    result = CliRunner().invoke(main, ["felzenszwalb", *map(str, arguments), "--json", "--device", "cpu"])
    return json.loads(result.stdout)


@pytest.mark.parametrize("tile", [[], ["--tile", 50]])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("fit", gpuseg.fit_range(SCENE)),
        ("channels", gpuseg.fit_range(SCENE, by_channel=True)),
        ("0:1:2,900", ((0, 1, 2), (900, 900, 900))),
    ],
)
def test_the_range_that_was_used_is_reported(tmp_path, text, expected, tile):
    write_image(tmp_path / "a.tif", SCENE)
    report = run(tmp_path / "a.tif", "-o", tmp_path / "b.tif", "--data-range", text, *tile)
    assert_array_equal(report["files"][0]["data_range"], expected)
    assert_array_equal(read_image(tmp_path / "b.tif").pixels, gpuseg.felzenszwalb(SCENE, data_range=expected))


def test_a_shared_range_follows_the_inputs(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "broken.tif").write_bytes(b"")
    command, images = (tmp_path / "in", "-o", tmp_path / "out", "--data-range", "shared"), []
    for name, image in {"north": SCENE[:48], "south": SCENE[48:]}.items():
        write_image(tmp_path / "in" / f"{name}.tif", image)
        images.append(image)
        report = run(*command)
        assert (report["done"], report["failed"]) == (len(images), 1)
        assert all(tuple(file["data_range"]) == gpuseg.fit_range(images) for file in report["files"][1:])
    assert run(*command)["skipped"] == 2


@pytest.mark.parametrize("paint", [255, 90, (255, 0, 0)])
def test_a_mask_saved_as_jpeg(tmp_path, paint):
    pil = pytest.importorskip("PIL.Image")
    rows, columns = np.indices((96, 96))
    disc = np.hypot(rows - 45, columns - 50) < 33
    pil.fromarray(np.multiply.outer(disc, paint).astype("u1")).save(tmp_path / "mask.jpg", quality=85)
    assert_array_equal(read_mask(tmp_path / "mask.jpg"), disc)
