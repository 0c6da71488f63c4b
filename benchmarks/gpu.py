"""Check and time everything on this machine's GPU: ``python -m benchmarks.gpu``."""

import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import closing
from functools import cache
from pathlib import Path

import click
import numpy as np
import scipy.sparse

from benchmarks.gpu_jobs import all_jobs
from benchmarks.gpu_processes import StoppedError, Worker, run_side_by_side
from gpuseg.backend import select_backend
from gpuseg.backend.devices import CPU
from gpuseg.backend.sources import FOLDER as KERNELS
from gpuseg.bench.machine import describe_machine

ROOT = Path(__file__).parents[1]
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
MOST_WORKERS, WORKER_BYTES = 12, 1 << 30  # each holds a CUDA context
CHECKS_SHARE, JOB_SHARE, WORKING_SHARE = 0.5, 0.25, 0.95  # the most of the time limit that each may take
SANITIZERS = "memcheck", "racecheck"

jobs_of = cache(all_jobs)


def run_checks(gpu, seconds):
    """Run the tests and the sanitizers side by side, and return each one's last line."""
    pytest = [sys.executable, "-m", "pytest", "--gpu", "-q", "-p", "no:cacheprovider"]
    workers = max(min(gpu.free_memory() // WORKER_BYTES - len(SANITIZERS), MOST_WORKERS), 1)
    commands = {"tests": [*pytest, "-n", "auto", f"--maxprocesses={workers}"]}
    outcomes = {}
    for tool in SANITIZERS:
        if shutil.which("compute-sanitizer"):
            ours = [f"--kernel-name=kne={path.stem}" for path in KERNELS.glob("*.cu")]  # the libraries' have warnings
            sanitizer = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", *ours]
            commands[tool] = [*sanitizer, *pytest, "tests/test_kernels.py::test_a_tour_of_every_kernel"]
        else:
            outcomes[tool] = "not run: compute-sanitizer, of the CUDA toolkit, is not on the PATH"
    ended = run_side_by_side(commands, seconds, cwd=ROOT, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    for name, (code, output) in ended.items():
        last = output.strip().rpartition("\n")[2].strip("= ") or f"exit code {code}"
        outcomes[name] = out_of_time(seconds) if code is None else f"FAILED: {last}" if code else last
        if code != 0:
            click.echo(output)
    return outcomes


def out_of_time(seconds):
    return f"FAILED: not done in the {max(seconds, 0):.0f} s that it had; raise --minutes"


def on_gpu(gpu, given):
    if isinstance(given, list):
        return [gpu.adopt(item) for item in given]
    return gpu.sparse.csr_array(given) if scipy.sparse.issparse(given) else gpu.adopt(given)


def on_host(result):
    return [CPU.adopt(item) for item in result] if isinstance(result, list) else CPU.adopt(result)


def pixels(images):
    return sum(map(pixels, images)) if isinstance(images, list) else math.prod(images.shape[:2])


def timed(gpu, function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    gpu.active().synchronize()
    return result, time.perf_counter() - start


def measure(sources, index):
    """Return a job's warm times in seconds, for one image if it has several. Results are checked against the CPU's."""
    gpu, job = select_backend("cuda"), jobs_of(*sources)[index]
    gpu.xp.get_default_memory_pool().free_all_blocks()
    whole = job.make()
    part, count = job.part(whole) if job.part else whole, len(whole) if isinstance(whole, list) else 1
    given = whole if job.from_host else on_gpu(gpu, whole)
    expected = job.run(part, device="cpu")
    on_cpu = timed(gpu, job.run, part, device="cpu")[1] * (pixels(whole) / pixels(part) if job.part else 1)
    agrees, times = job.agree(on_host(job.run(part if job.part else given, device=gpu.name)), expected), []
    for _ in range(job.runs):
        result, seconds = timed(gpu, job.run, given, device=gpu.name)
        times.append(seconds)
        if isinstance(whole, list) or not job.part:  # a crop has other regions than the whole
            agrees &= job.agree(on_host(result), expected)
        del result
    return {"agrees": bool(agrees), "gpu": statistics.median(times) / count, "cpu": on_cpu / count}


def measure_peer(sources, index, place):
    """Return the warm time of one of a job's peers, for one image."""
    job = jobs_of(*sources)[index]
    whole, peer = job.make(), job.peers[place]
    images = whole if isinstance(whole, list) else [whole]
    peer.run(np.ascontiguousarray(images[0][:64, :64]))
    return {peer.name: timed(select_backend("cuda"), list, map(peer.run, images))[1] / len(images)}


def attempt(worker, seconds, function, *arguments):
    """Return what a function gives in the worker, or else a line that says why it gave nothing."""
    try:
        return worker.call(seconds, function, *arguments)
    except TimeoutError:
        return out_of_time(seconds)
    except MemoryError as error:
        return f"not run: {error}"
    except StoppedError as error:
        return f"FAILED: {error}"


def time_jobs(found, sources, jobs, with_peers, seconds_left):
    """Add to the results, and yield a line after each step. Peers go last, as they are slow and check nothing."""
    with closing(Worker()) as worker:
        for index, job in jobs.items():
            if isinstance(row := attempt(worker, seconds_left(), measure, sources, index), str):
                found["untimed"][job.name] = row
                yield f"{job.name}: {row}"
                continue
            found["seconds"][job.name], verdict = row, "" if row["agrees"] else "; WRONG RESULT"
            yield f"{job.name}: {row['gpu'] * 1e3:,.3f} ms; {row['cpu'] / row['gpu']:,.1f}× cpu{verdict}"
        for index, job in jobs.items():
            for place, peer in enumerate(job.peers if with_peers and job.name in found["seconds"] else ()):
                if not peer.installed:
                    continue
                name, row = f"{job.name}, in {peer.name}", found["seconds"][job.name]
                if isinstance(times := attempt(worker, seconds_left(), measure_peer, sources, index, place), str):
                    found["untimed"][name] = times.replace("FAILED", "not run", 1)
                    yield f"{name}: {found['untimed'][name]}"
                else:
                    row |= times
                    yield f"{job.name}: {row[peer.name] / row['gpu']:,.1f}× {peer.name}"


@click.command(help="Run the GPU's tests, and then time each job on the GPU, the CPU and the installed peers.")
@click.option("--photos", type=FOLDER, help="Photographs, of which the largest counts as 4K. [default: synthetic]")
@click.option("--bsds", type=FOLDER, help="The BSDS500 folder that holds images/. [default: synthetic]")
@click.option("--json", "report", type=click.Path(dir_okay=False, path_type=Path), help="Write the results here.")
@click.option("--only", default="", help="Time only the jobs whose names hold this.")
@click.option("--checks/--no-checks", default=True, help="Run the tests and the sanitizers.")
@click.option("--peers/--no-peers", default=True, help="Time OpenCV and scikit-image.")
@click.option("--smoke", is_flag=True, help="Use tiny inputs, only to see that everything runs.")
@click.option("--minutes", default=8.0, type=click.FloatRange(0, min_open=True), help="End within this. [default: 8]")
def main(photos, bsds, report, only, checks, peers, smoke, minutes):
    start, limit, sources = time.perf_counter(), 60 * minutes, (photos, bsds, smoke)
    commit = subprocess.getoutput(f'git -C "{ROOT}" describe --always --dirty') if (ROOT / ".git").exists() else None
    found = {"machine": describe_machine(), "commit": commit, "checks": {}, "seconds": {}, "untimed": {}}

    def save():
        found["minutes"] = round((time.perf_counter() - start) / 60, 1)
        if report:
            report.parent.mkdir(parents=True, exist_ok=True)
            report.write_text(json.dumps(found, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")

    def seconds_left():
        return min(JOB_SHARE * limit, start + WORKING_SHARE * limit - time.perf_counter())

    try:
        gpu = select_backend("cuda")
        jobs = {index: job for index, job in enumerate(jobs_of(*sources)) if only in job.name}
        if not jobs:
            raise click.ClickException(f"no job's name holds {only!r}")
        save()
    except (RuntimeError, OSError) as error:
        raise click.ClickException(str(error)) from None
    found["checks"] = run_checks(gpu, CHECKS_SHARE * limit) if checks else {}
    save()
    for name, text in (found["machine"] | found["checks"]).items():
        click.echo(f"{name}: {text}")
    for line in time_jobs(found, sources, jobs, peers, seconds_left):
        save()
        click.echo(line)
    notes = found["checks"] | found["untimed"]
    wrong = [name for name, row in found["seconds"].items() if not row["agrees"]]
    if wrong := wrong + [name for name, text in notes.items() if text.startswith("FAILED")]:
        raise click.ClickException(f"these failed: {'; '.join(wrong)}")
    left_out = "; ".join(name for name, text in notes.items() if text.startswith("not run"))
    click.echo(f"All that ran passed, in {found['minutes']} minutes." + (f" Not run: {left_out}." if left_out else ""))


if __name__ == "__main__":
    main()
