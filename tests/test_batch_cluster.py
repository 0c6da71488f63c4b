"""Batches on a real Dask cluster of two processes, on the loopback interface."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

from gpuseg.batch import iter_segment, segment_batch
from gpuseg.cli import main
from gpuseg.io import ImageFileError, read_image, write_image
from gpuseg.tiled import segment_tiled
from tests.pictures import scene

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")

STACK = np.stack([scene(np.random.default_rng(seed), (20, 24)) for seed in range(6)])


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **loopback) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_results_are_those_of_this_machine(client):
    masks = STACK[..., 0] < 160
    labels = segment_batch(STACK, mask=masks, scale=40, client=client)
    assert_array_equal(labels, segment_batch(STACK, mask=masks, scale=40), strict=True)


def test_paths_and_errors(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image("a.png", STACK[0])
    results = iter_segment(["a.png", "gone.png"], client=client)
    assert_array_equal(next(results), segment_batch(STACK[:1])[0])
    with pytest.raises(ImageFileError, match=r"gone\.png"):
        next(results)


def test_the_command(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for index, image in enumerate(STACK):
        write_image(f"in/{index}.png", image)
    Path("in/bad.png").write_text("no picture")
    result = CliRunner().invoke(main, ["felzenszwalb", "in", "-o", "out", "--scheduler", client.scheduler.address])
    assert (result.exit_code, "bad.png" in result.stderr) == (1, True)
    assert_array_equal([read_image(f"out/{index}.png.tif").pixels for index in range(6)], segment_batch(STACK))
    assert "6 already done" in CliRunner().invoke(main, ["felzenszwalb", "in", "-o", "out"]).stdout


def test_the_command_in_tiles(client, tmp_path):
    write_image(tmp_path / "in.png", STACK[0])
    arguments = [str(tmp_path / "in.png"), "-o", str(tmp_path / "out.tif"), "--scheduler", client.scheduler.address]
    assert CliRunner().invoke(main, ["felzenszwalb", *arguments, "--tile", "10"]).exit_code == 0
    assert_array_equal(read_image(tmp_path / "out.tif").pixels, segment_batch(STACK[:1])[0])


@pytest.mark.filterwarnings("error:Sending large graph")
def test_a_large_array_brings_no_warning(client):
    assert segment_batch([np.zeros((300, 300, 16))], channel_axis=-1, client=client)[0].max() == 1


@pytest.mark.parametrize("tiles", [[], ["--tile", "10"]])
def test_a_scheduler_without_workers_is_named(tiles, tmp_path, monkeypatch):
    def start_a_worker(line, file):
        lines.append(line)
        cluster.scale(1)

    lines, loopback = [], {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    monkeypatch.setattr("gpuseg.batch.cluster.PATIENCE", 0.01)
    monkeypatch.setattr("tqdm.tqdm.write", staticmethod(start_a_worker))
    np.save(tmp_path / "in.npy", STACK[0])
    with distributed.LocalCluster(n_workers=0, processes=False, silence_logs=50, **loopback) as cluster:
        address = cluster.scheduler_address
        arguments = [str(tmp_path / "in.npy"), "-o", str(tmp_path / "out.tif"), "--scheduler", address, *tiles]
        assert CliRunner().invoke(main, ["felzenszwalb", *arguments]).exit_code == 0
    assert f"Waiting for a Dask worker to join {address}." in lines


def test_a_worker_is_killed_mid_run(client):
    expected, processes = segment_batch(STACK), client.run(os.getpid)
    results = iter_segment((STACK[index % 6] for index in range(300)), client=client)
    for index, labels in enumerate(results):
        if index == 10:
            os.kill(next(iter(processes.values())), signal.SIGKILL)
        assert_array_equal(labels, expected[index % 6])
    assert index == 299


@pytest.mark.parametrize("method", ["felzenszwalb", "mean_shift"])
def test_tiles_outlive_a_killed_worker(client, method):
    client.wait_for_workers(2)
    image, victims = np.hstack(STACK) * 2.0, [next(iter(client.run(os.getpid).values()))]
    expected = segment_batch([image], method, data_range=600)[0]

    class Killing:
        shape = image.shape

        def __getitem__(self, key):
            if key[1].stop == image.shape[1] and key[0].stop == image.shape[0] and victims:
                os.kill(victims.pop(), signal.SIGKILL)
            return image[key]

    labels = segment_tiled(Killing(), method, tile=(20, 12), data_range=600, client=client)
    assert_array_equal(labels, expected, strict=True)
    assert not victims


def test_an_image_that_kills_every_worker_is_named(client):
    class Fatal:
        def __array__(self, dtype=None, copy=None):
            os._exit(1)

    results = iter_segment([Fatal()], client=client)
    with pytest.raises(RuntimeError, match=r"(?s)every worker that tried it died.*image 0"):
        next(results)
