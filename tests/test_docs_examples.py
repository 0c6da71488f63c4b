"""Every example of the manual runs. A page's Python blocks share their names, and start with none."""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner

from gpuseg.cli import main
from gpuseg.io import read_image, write_image
from tests.manual import DOCS, FENCED, PAGES, ROOT, blocks

SCHEDULER = re.compile(r"tcp://[\w.-]+:\d+")
QUICK_BENCH = ["--seconds", "0.01", "--size", "64", "48"]
PHOTO = read_image(DOCS / "images" / "photo.jpg").pixels


def needs_gpu(block):
    return "import cupy" in block


def commands(page):
    """The arguments of each ``gpuseg`` command on a page."""
    lines = [line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines()]
    parts = [shlex.split(part, comments=True) for line in lines for part in line.split("&&")]
    return [words[1:] for words in parts if words and Path(words[0]).name == "gpuseg"]


def pages_with(examples):
    return pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    """Works in a folder that holds every file that the manual names."""
    zarr = pytest.importorskip("zarr")
    monkeypatch.chdir(tmp_path)
    for folder in ("docs/images", "photos", "more/2024", "scratch"):
        Path(folder).mkdir(parents=True)
    shutil.copy(DOCS / "images" / "photo.jpg", "docs/images")
    write_image("photo.jpg", PHOTO[::3, ::3])
    small = PHOTO[::6, ::6]
    for name in ("photos/a.jpg", "photos/b.jpg", "more/2024/c.png", "scene.tif"):
        write_image(name, small)
    tifffile.imwrite("stack.tif", np.stack([small[step : step + 40, :40, 1] for step in range(8)]))
    for band, name in enumerate(("red.tif", "green.tif", "blue.tif")):
        write_image(name, small[..., band])
    cells = small[:48, :32].reshape(2, 24, 32, 3).transpose(0, 3, 1, 2)
    tifffile.imwrite("cells.ome.tif", cells, photometric="minisblack", metadata={"axes": "TCYX"})
    zarr.create_array("slide.zarr", data=small)


@pytest.fixture
def localised():
    """Points an example at a Dask cluster in this process, which starts when one needs it."""
    with ExitStack() as stack:

        def start_cluster(_):
            distributed = pytest.importorskip("distributed")
            loopback = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
            cluster = distributed.LocalCluster(
                n_workers=1, processes=False, silence_logs=50, scheduler_kwargs={"dashboard": False}, **loopback
            )
            return stack.enter_context(cluster).scheduler_address

        yield lambda text: SCHEDULER.sub(start_cluster, text)


@pages_with(lambda page: blocks(page, "python"))
def test_python(page, inputs, localised):
    names, skipped = {}, False
    for block in blocks(page, "python"):
        if "import torch" in block and not find_spec("torch"):
            skipped = True
        elif not needs_gpu(block):
            exec(compile(localised(block), page, "exec"), names)
    if skipped:
        pytest.skip("an example needs PyTorch; the others on its page have run")


@pages_with(lambda page: any(map(needs_gpu, blocks(page, "python"))))
def test_python_on_a_gpu(page, inputs, cupy):
    write_image("photo.jpg", PHOTO[::12, ::12])  # the emulator is slow
    for block in filter(needs_gpu, blocks(page, "python")):
        exec(compile(block, page, "exec"), {})


@pages_with(commands)
def test_commands(page, inputs, localised):
    for words in commands(page):
        assert not any(Path(word).is_absolute() for word in words), "an example must stay in its folder"
        result = CliRunner().invoke(main, [*map(localised, words), *(QUICK_BENCH if words[0] == "bench" else [])])
        assert result.exit_code == 0, f"gpuseg {shlex.join(words)}\n{result.output}"
        if "-o" in words:
            assert any(Path().glob(Path(words[words.index("-o") + 1]).stem + "*"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_is_overlooked(page):
    text = page.read_text("utf-8")
    found = FENCED.findall(text)
    assert text.count("```") == 2 * len(found)
    assert all(language in ("python", "sh") for language, block in found if re.search(r"gpuseg[. ]", block))


def test_the_dinov2_example_keeps_the_cup_and_darkens_the_table(tmp_path):
    """It downloads facebook/dinov2-small once, so it runs only where transformers has been installed."""
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    script, photo = ROOT / "examples" / "dinov2_cut.py", DOCS / "images" / "photo.jpg"
    subprocess.run([sys.executable, script, photo, "cut.png", "--patches", "36"], cwd=tmp_path, check=True)
    kept = read_image(tmp_path / "cut.png").pixels.sum(axis=-1) > 0.6 * PHOTO.sum(axis=-1)
    assert kept[50:280, 200:380].mean() > 0.9
    assert kept[:, 520:].mean() < 0.1
