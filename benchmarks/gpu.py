"""Check and time everything on this machine's GPU: ``python -m benchmarks.gpu``."""

import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import click
import numpy as np
import scipy.sparse

from benchmarks.gpu_jobs import all_jobs
from gpuseg.backend import select_backend
from gpuseg.backend.devices import CPU
from gpuseg.backend.sources import FOLDER as KERNELS
from gpuseg.bench.machine import describe_machine

ROOT = Path(__file__).parents[1]
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
MOST_WORKERS = 12  # each holds a CUDA context


def run_checks():
    """Run the tests and the sanitizers side by side, and return each one's last line."""
    pytest = [sys.executable, "-m", "pytest", "--gpu", "-q", "-p", "no:cacheprovider"]
    commands = {"tests": [*pytest, "-n", "auto", f"--maxprocesses={MOST_WORKERS}"]}
    outcomes = {}
    for tool in ("memcheck", "racecheck"):
        if shutil.which("compute-sanitizer"):
            ours = [f"--kernel-name=kne={path.stem}" for path in KERNELS.glob("*.cu")]  # the libraries' have warnings
            sanitizer = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", *ours]
            commands[tool] = [*sanitizer, *pytest, "tests/test_kernels.py::test_a_tour_of_every_kernel"]
        else:
            outcomes[tool] = "not run: compute-sanitizer, of the CUDA toolkit, is not on the PATH"
    start = partial(subprocess.Popen, cwd=ROOT, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    started = {name: start(line, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}) for name, line in commands.items()}
    for name, process in started.items():
        output = process.communicate()[0]
        outcomes[name] = ("FAILED: " if process.returncode else "") + output.strip().splitlines()[-1].strip("= ")
        if process.returncode:
            click.echo(output)
    return outcomes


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


def measure(gpu, job, with_peers):
    """Return a job's warm times in seconds, for one image if it has several. Results are checked against the CPU's."""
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
    row = {"agrees": bool(agrees), "gpu": statistics.median(times) / count, "cpu": on_cpu / count}
    for peer in (peer for peer in job.peers if with_peers and peer.installed):
        images = whole if isinstance(whole, list) else [whole]
        peer.run(np.ascontiguousarray(images[0][:64, :64]))
        row[peer.name] = timed(gpu, list, map(peer.run, images))[1] / count
    return row


@click.command(help="Run the GPU's tests, and then time each job on the GPU, the CPU and the installed peers.")
@click.option("--photos", type=FOLDER, help="Photographs, of which the largest counts as 4K. [default: synthetic]")
@click.option("--bsds", type=FOLDER, help="The BSDS500 folder that holds images/. [default: synthetic]")
@click.option("--json", "report", type=click.Path(dir_okay=False, path_type=Path), help="Write the results here.")
@click.option("--only", default="", help="Time only the jobs whose names hold this.")
@click.option("--checks/--no-checks", default=True, help="Run the tests and the sanitizers.")
@click.option("--peers/--no-peers", default=True, help="Time OpenCV and scikit-image.")
@click.option("--smoke", is_flag=True, help="Use tiny inputs, only to see that everything runs.")
def main(photos, bsds, report, only, checks, peers, smoke):
    try:
        gpu, start = select_backend("cuda"), time.perf_counter()
    except RuntimeError as error:
        raise click.ClickException(str(error)) from None
    commit = subprocess.getoutput("git describe --always --dirty") if (ROOT / ".git").exists() else None
    found = {"machine": describe_machine(), "commit": commit, "checks": run_checks() if checks else {}, "seconds": {}}
    for name, text in (found["machine"] | found["checks"]).items():
        click.echo(f"{name}: {text}")
    for job in (job for job in all_jobs(photos, bsds, smoke) if only in job.name):
        row = found["seconds"][job.name] = measure(gpu, job, peers)
        others = "; ".join(f"{row[name] / row['gpu']:,.1f}× {name}" for name in list(row)[2:])
        click.echo(f"{job.name}: {row['gpu'] * 1e3:,.3f} ms; {others}{'' if row['agrees'] else '; WRONG RESULT'}")
        gpu.xp.get_default_memory_pool().free_all_blocks()
    found["minutes"] = round((time.perf_counter() - start) / 60, 1)
    if report:
        report.write_text(json.dumps(found, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    wrong = [name for name, row in found["seconds"].items() if not row["agrees"]]
    if wrong := wrong + [name for name, text in found["checks"].items() if text.startswith("FAILED")]:
        raise click.ClickException(f"these failed: {'; '.join(wrong)}")
    click.echo(f"All passed, in {found['minutes']} minutes.")


if __name__ == "__main__":
    main()
