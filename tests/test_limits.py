"""A container's limits, as mock cgroup trees, and real rlimits."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.backend import limits, threads
from gpuseg.backend.devices import CPU
from gpuseg.io import ImageFileError, read_image
from gpuseg.tiled.job import TiledJob
from tests.test_cli import pixels, run

MIB = 1 << 20
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """Puts the process in a mock tree, on a machine with 64 cores and 64 GiB."""

    def make(membership, mounts, files):
        lines = ["21 1 8:1 / / rw - ext4 /dev/sda1 rw"]
        for root, name, kind in mounts:
            point = str(tmp_path / name).replace(" ", r"\040")
            lines.append(f"36 27 0:32 {root} {point} rw,relatime shared:9 - {kind}")
        for name, text in {"cgroup": membership, "mountinfo": "\n".join(lines), **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GPUSEG_THREADS", raising=False)
    monkeypatch.setattr(limits, "PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64), raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=65536 * MIB))
    return make


V2 = [("/", "v 2", "cgroup2 cgroup2 rw,nsdelegate")]
V1 = [("/docker/a", "memory", "cgroup cgroup rw,memory"), ("/docker/a", "cpu", "cgroup cgroup rw,cpu,cpuacct")]
IN_V1 = "4:memory:/docker/a\n3:cpuset:/\n2:cpu,cpuacct:/docker/a\n0::/"
TREES = {
    "none": ("", [], {}, 65536, 64),
    "v2, unlimited": ("0::/", V2, {"v 2/memory.max": "max", "v 2/cpu.max": "max 100000"}, 65536, 64),
    "v2, the file cache is room": (
        "0::/",
        V2,
        {
            "v 2/memory.max": 500 * MIB,
            "v 2/memory.current": 450 * MIB,
            "v 2/memory.stat": f"file {400 * MIB}\ninactive_file {200 * MIB}\nactive_file {100 * MIB}",
            "v 2/cpu.max": "250000 100000",
        },
        350,
        3,
    ),
    "v2, limits further up": (
        "0::/job/step/task",
        V2,
        {
            "v 2/job/step/task/memory.max": 900 * MIB,
            "v 2/job/step/task/cpu.max": "800000 100000",
            "v 2/job/memory.max": "max",
            "v 2/job/memory.high": 1000 * MIB,
            "v 2/job/memory.current": 800 * MIB,
            "v 2/job/cpu.max": "5000 10000",
        },
        200,
        1,
    ),
    "v1, a container's own part": (
        IN_V1,
        V1 + V2,
        {
            "memory/memory.limit_in_bytes": 500 * MIB,
            "memory/memory.usage_in_bytes": 300 * MIB,
            "memory/memory.stat": f"inactive_file {MIB}\ntotal_inactive_file {100 * MIB}",
            "cpu/cpu.cfs_quota_us": 200000,
            "cpu/cpu.cfs_period_us": 100000,
        },
        300,
        2,
    ),
    "v1, unlimited": (
        IN_V1,
        V1,
        {"memory/memory.limit_in_bytes": 2**63 - 4096, "cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000},
        65536,
        64,
    ),
}


@pytest.mark.parametrize("tree", TREES)
def test_cgroups(tree, cgroups):
    *layout, mebibytes, cores = TREES[tree]
    cgroups(*layout)
    assert (CPU.free_memory(), gpuseg.get_threads()) == (mebibytes * MIB, cores)


def test_a_memory_limit_reaches_calls_files_and_tiles(cgroups):
    cgroups("0::/", V2, {"v 2/memory.max": 20 * MIB, "v 2/cpu.max": "2 1"})
    image = np.kron(np.eye(3, dtype="u1") * 200, np.ones((600, 600), "u1"))
    with pytest.raises(MemoryError, match="segment_tiled"):
        gpuseg.felzenszwalb(image, device="cpu")
    np.save("wide.npy", np.zeros((5000, 5000), "u1"))
    with pytest.raises(ImageFileError, match="is free"):
        read_image("wide.npy")
    job = TiledJob(image, "felzenszwalb", None, None, False, {"device": "cpu"})
    assert image[job.tiling.boxes[0]].size * job.method.whole_bytes(2, 1) * 3 <= 20 * MIB
    np.save("image.npy", image)
    run("felzenszwalb image.npy -o labels.npy --sigma 0 --device cpu")
    assert pixels("labels.npy").max() == 2


LIMITED = """
import resource, psutil, numpy, gpuseg, gpuseg.cli
gpuseg.felzenszwalb(numpy.eye(600), device="cpu")
resource.setrlimit(resource.RLIMIT_{}, (psutil.Process().memory_info().{} + (300 << 20), resource.RLIM_INFINITY))
try:
    gpuseg.felzenszwalb(numpy.load("image.npy"), device="cpu")
except MemoryError as error:
    print(error)
gpuseg.cli.main("felzenszwalb image.npy -o labels.npy --sigma 0 --device cpu --threads 2".split())
"""


@linux_only
@pytest.mark.parametrize("limit", [("AS", "vms"), ("DATA", "data")])
def test_under_a_real_rlimit_a_call_is_refused_and_the_command_turns_to_tiles(limit, tmp_path):
    image = np.kron(np.array([[1, 2]], "u1"), np.ones((3000, 1500), "u1"))
    np.save(tmp_path / "image.npy", 100 * image)
    environment = os.environ | {"PYTHONPATH": str(Path(gpuseg.__file__).parents[1]), "GPUSEG_THREADS": "2"}
    command = [sys.executable, "-c", LIMITED.format(*limit)]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (result.returncode, "segment_tiled" in result.stdout) == (0, True), result.stderr
    assert_array_equal(np.load(tmp_path / "labels.npy"), image)


@linux_only
def test_a_signal_handlers_timeout_reaches_the_caller(monkeypatch):
    def handler(*_):
        handled.set()
        raise TimeoutError("too long")

    def signal_once_waited_for(item):
        if item and not handled.wait(0.05):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        handled.wait()

    monkeypatch.setenv("GPUSEG_THREADS", "2")
    handled, before = threading.Event(), signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(TimeoutError, match="too long"):
            threads.map_on_threads(signal_once_waited_for, [0, 1])
    finally:
        signal.signal(signal.SIGUSR1, before)
