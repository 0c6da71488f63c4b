"""Ctrl-C stops a call, and all its threads. Here the work never ends by itself, so a machine's speed plays no part."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import gpuseg
from gpuseg.backend import cpu, kd_tree, packed_sort, threads
from gpuseg.backend.devices import CPU
from gpuseg.stages.points.neighbours import nearest_neighbours
from gpuseg.twins import _checkpoint
from tests.every_call import CALLS
from tests.pictures import NOISE, QUADRANT_LABELS, QUADRANTS

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
PATIENCE = 120  # seconds; only a failure waits this long


class EndlessWork:
    """The first thread to get here presses Ctrl-C. All stay until a checkpoint stops them."""

    def __init__(self):
        self.first, self.inside, self.checkpoint = threading.Lock(), set(), _checkpoint.checkpoint

    def __call__(self, *arguments):
        self.inside.add(threading.get_ident())
        try:
            if self.first.acquire(blocking=False):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            for _ in range(100 * PATIENCE):
                self.checkpoint()
                time.sleep(0.01)
            pytest.fail("the work was never stopped")
        finally:
            self.inside.remove(threading.get_ident())


@pytest.fixture(params=[1, 3], ids="{} threads".format)
def endless(request, monkeypatch):
    gpuseg.set_threads(request.param)
    monkeypatch.setattr(gpuseg.backend.devices, "usable_gpus", lambda: gpuseg.backend.devices.Gpus(0))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
    yield EndlessWork()
    signal.signal(signal.SIGINT, handler)
    gpuseg.set_threads(None)


def assert_stops(call, endless, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        call()
    assert not endless.inside
    monkeypatch.undo()
    assert_array_equal(gpuseg.segment_batch([QUADRANTS] * 4, sigma=0, device="cpu"), [QUADRANT_LABELS] * 4)


@pytest.mark.parametrize("name", [name for name in CALLS if name != "metrics"])
def test_every_call_stops(name, endless, schedule, monkeypatch):
    schedule(tile=200)
    monkeypatch.setattr(cpu, "_twin", lambda kernel: endless)
    if name in ("nystrom", "SpectralClustering"):  # their work is BLAS's
        monkeypatch.setattr(threads, "_after_checkpoint", endless)
    assert_stops(lambda: CALLS[name](NOISE), endless, monkeypatch)


def long_chain(rng):
    nodes = 1_200_000
    return gpuseg.graph.felzenszwalb(sparse.diags_array(rng.random(nodes - 1), offsets=1), 1)


#: By the name of the kernel, or else of the function that calls the loop.
LONG_LOOPS = {
    "merge_edges": long_chain,
    "shift_points": lambda rng: gpuseg.mean_shift_filter(rng.random((300, 300, 3)), 127, tol=0),
    "blur_axis": lambda rng: gpuseg.felzenszwalb(rng.random((200, 200)), sigma=1000),
    "spread_markers": lambda rng: gpuseg.hierarchy(np.zeros((800, 800))).cut(markers=np.diag(np.arange(800))),
}


@pytest.mark.parametrize("loop", LONG_LOOPS)
def test_a_compiled_loop_stops_midway(loop, endless, schedule, monkeypatch):
    def checkpoint():
        caller = sys._getframe(1)  # compiled code has no frame of its own
        if loop == caller.f_locals.get("kernel", caller.f_code.co_name):
            endless()

    monkeypatch.setattr(_checkpoint, "checkpoint", checkpoint)
    schedule(tile=10**6)
    assert_stops(lambda: CPU.map(LONG_LOOPS[loop], np.random.default_rng(0).spawn(2)), endless, monkeypatch)


def test_a_stopped_loop_keeps_the_error_and_frees_its_arrays(monkeypatch):
    monkeypatch.setattr(_checkpoint, "checkpoint", lambda: sys.exit("told to"))
    source, out, taps = np.ones(1 << 20), np.zeros(1 << 20), np.ones(200)
    with pytest.raises(SystemExit, match="told to"):
        CPU.launch("blur_axis", out.size, source, out.size, 1, 0, out.size, taps, len(taps) - 1, out)
    assert out[0] and not out[-1]
    arrays = weakref.ref(source), weakref.ref(out)
    del source, out
    gc.collect()
    assert [array() for array in arrays] == [None, None]


def test_queued_items_are_dropped(endless, monkeypatch):
    begun = []

    def work(item):
        begun.append(item)
        CPU.map(endless, range(50))

    most = gpuseg.get_threads()
    assert_stops(lambda: CPU.map(work, range(50)), endless, monkeypatch)
    assert len(begun) <= most


def test_a_long_dense_solve_is_left_behind(endless, monkeypatch):
    released, waited = threading.Event(), []

    def eigh(matrix):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        waited.append(released.wait(PATIENCE))

    matrix = np.diag([3.0, 1.0, 2.0])
    monkeypatch.setattr(cpu, "QUICK_EIGH", 2)
    assert_array_equal(CPU.eigh(matrix)[0], [1, 2, 3])
    monkeypatch.setattr(np.linalg, "eigh", eigh)
    try:
        assert_stops(lambda: gpuseg.graph.eigenvectors(matrix + 1, 2), endless, monkeypatch)
    finally:
        released.set()
    for thread in threading.enumerate():
        if "aside" in thread.name:
            thread.join()
    assert waited == [True]


def test_a_long_sort_goes_in_parts(monkeypatch):
    monkeypatch.setattr(packed_sort, "LARGEST_SHARE", 100)
    keys = np.random.default_rng(0).random(3001).round(3)
    assert_array_equal(CPU.argsort(keys), np.argsort(keys, kind="stable"))


@pytest.mark.parametrize(("largest", "k"), [(1, 2), (7, 12), (100, 5)])
def test_many_points_go_in_several_trees(largest, k, monkeypatch):
    monkeypatch.setattr(kd_tree, "LARGEST_TREE", largest)
    points = np.random.default_rng(0).integers(7, size=(6 * largest + 9, 3)).astype(float)  # full of ties
    table = cdist(points, points) + np.diag(np.full(len(points), np.inf))
    assert_array_equal(nearest_neighbours(CPU, points, k)[0], np.argsort(table, kind="stable")[:, :k])


@pytest.mark.parametrize("count", ["1", "3"])
def test_the_command_stops(count, tmp_path):
    pytest.importorskip("click")
    np.save(tmp_path / "a.npy", NOISE[:2, :2])
    for name in "bc":  # hours of work
        np.save(tmp_path / f"{name}.npy", np.random.default_rng(0).integers(64, size=(3000, 3000), dtype=np.uint8))
    options = ["-o", "out", "--json", "--device", "cpu", "--spatial-radius", "127", "--tol", "0"]
    environment = os.environ | {"PYTHONPATH": str(Path(gpuseg.__file__).parents[1]), "GPUSEG_THREADS": count}
    command = [sys.executable, "-m", "gpuseg", "mean-shift", "a.npy", "b.npy", "c.npy", *options]
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # or else the child could inherit "ignore"
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE) as process:
        signal.signal(signal.SIGINT, handler)
        try:
            seen = b""
            while b"a.npy" not in seen:
                seen += (more := process.stdout.read1())
                assert more
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE) == 130
        finally:
            process.kill()
    assert [path.name[0] for path in (tmp_path / "out").iterdir()] == ["a"]
