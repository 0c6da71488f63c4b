"""``python -m benchmarks.gpu`` keeps its results and its time limit, whatever a job does."""

import json
import os
import sys
import time
from contextlib import closing

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks import gpu, gpu_processes
from benchmarks.gpu_jobs import Job
from benchmarks.gpu_processes import StoppedError, Worker, run_side_by_side
from gpuseg.bench.peers import Peer
from tests.conftest import forget_devices

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def job(name, run=lambda image, device: image + 1, **options):
    return Job(name, lambda: np.zeros((4, 4)), run, runs=1, **options)


def hang(*arguments, **options):
    time.sleep(600)


@pytest.fixture
def command(fake_cupy, monkeypatch, tmp_path):
    """Runs the command on some jobs. Its worker is forked, and so has them and the stand-in."""
    report, serve = tmp_path / "new" / "gpu.json", gpu_processes._serve
    monkeypatch.setattr(gpu_processes, "START_METHOD", "fork")
    monkeypatch.setattr(gpu_processes, "_serve", lambda pipe: forget_devices() or serve(pipe))

    def run(jobs, *options):
        monkeypatch.setattr(gpu, "jobs_of", lambda *_: jobs)
        result = CliRunner().invoke(gpu.main, ["--no-checks", "--json", str(report), *options])
        return result, json.loads(report.read_text(encoding="utf-8")) if report.exists() else None

    return run


def test_jobs_that_fail_do_not_stop_the_others(command):
    jobs = [
        job("raises", lambda image, device: 1 / 0),
        job("dies", lambda image, device: os._exit(3)),
        job("differs", lambda image, device: image + len(device)),
        job("sound"),
    ]
    result, found = command(jobs)
    assert result.exit_code == 1
    assert "these failed: differs; raises; dies" in result.output
    assert found["seconds"]["sound"]["agrees"]
    assert "ZeroDivisionError" in found["untimed"]["raises"]
    assert "code 3" in found["untimed"]["dies"]


def test_a_job_too_large_and_a_broken_peer_are_only_left_out(command, fake_cupy):
    peers = Peer("broken", "math", lambda image: 1 / 0), Peer("absent", "math.absent", hang), Peer("quick", "math", abs)
    result, found = command([job("large", lambda image, device: fake_cupy.empty(1 << 40)), job("sound", peers=peers)])
    assert result.exit_code == 0
    assert "Not run: large; sound, in broken." in result.output
    assert list(found["seconds"]["sound"]) == ["agrees", "gpu", "cpu", "quick"]


def test_the_time_limit_holds(command):
    start = time.perf_counter()
    result, found = command([job(f"hangs {number}", hang) for number in range(200)], "--minutes", "0.03")
    assert time.perf_counter() - start < 30  # each job's own limit would allow 90
    assert result.exit_code == 1
    assert len(found["untimed"]) == 200
    assert all("raise --minutes" in text for text in found["untimed"].values())


def test_results_are_saved_as_they_come(command, tmp_path):
    def read_report(image, device):
        return image + json.loads((tmp_path / "new" / "gpu.json").read_bytes())["seconds"]["first"]["gpu"]

    assert command([job("first"), job("second", read_report)])[0].exit_code == 0


def test_a_name_that_no_job_has_is_refused(command):
    result, found = command([job("sound")], "--only", "other")
    assert "no job's name holds 'other'" in result.output
    assert found is None


def test_a_worker_lasts_until_a_call_fails():
    with closing(Worker()) as worker:
        first = worker.call(60, os.getpid)
        assert worker.call(60, os.getpid) == first != os.getpid()
        with pytest.raises(StoppedError, match="ValueError"):
            worker.call(60, int, "x")
        assert worker.call(60, os.getpid) != first


def test_a_command_that_hangs_is_stopped():
    scripts = {"hangs": "import time; time.sleep(600)", "talks": "print('x' * 10**6, end='')", "silent": "exit(2)"}
    ended = run_side_by_side({name: [sys.executable, "-c", script] for name, script in scripts.items()}, 3)
    assert ended == {"hangs": (None, ""), "talks": (0, "x" * 10**6), "silent": (2, "")}


@pytest.mark.parametrize(("gibibytes", "workers"), [(1, 1), (7, 5), (79, 12)])
def test_the_checks_fit_on_the_card(fake_cupy, monkeypatch, gibibytes, workers):
    def run(commands, seconds, **options):
        assert f"--maxprocesses={workers}" in commands["tests"]
        return {"tests": (-9, "")}

    backend = gpu.select_backend("cuda")
    monkeypatch.setattr(backend, "free_memory", lambda: gibibytes << 30)
    monkeypatch.setattr(gpu, "run_side_by_side", run)
    assert gpu.run_checks(backend, 1)["tests"] == "FAILED: exit code -9"
