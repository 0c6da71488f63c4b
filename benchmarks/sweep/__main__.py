"""Time every public function, estimator and command on the CPU: warm, cold, and with ten times the input."""

import argparse
import json
import re
import tempfile
import warnings
from functools import lru_cache, partial
from pathlib import Path

from benchmarks import inputs
from benchmarks.sweep import measure, tables
from benchmarks.sweep.jobs import JOBS
from benchmarks.sweep.scenes import Scene

PARTS = ("warm", "growth", "cold")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("--photos", type=Path, help="a folder of large photographs (default: synthetic ones)")
    parser.add_argument("--only", default="", help="a regular expression for the names of the jobs to run")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="what to measure (default: all)")
    parser.add_argument("--json", type=Path, help="also write every measurement to this file")
    parser.add_argument("--smoke", action="store_true", help="use tiny inputs, only to see that everything runs")
    options = parser.parse_args()
    if not (jobs := [job for job in JOBS if re.search(options.only, job.name)]):
        parser.error(f"--only {options.only!r} matches none of: {'; '.join(job.name for job in JOBS)}")
    if options.smoke:
        jobs = [job._replace(pixels=256, largest=2560, starts_cold=job is jobs[0] and job.starts_cold) for job in jobs]
        measure.ENOUGH = 0
    warnings.simplefilter("ignore")  # the peers have much to say of these inputs
    photos = list(inputs.named_photos(options.photos, options.smoke).values())
    scene_of = lru_cache(maxsize=64)(partial(Scene, photos))

    results = []
    with tempfile.TemporaryDirectory() as folder:
        for job in jobs:
            parts = [part for part in options.parts if part != "cold" or job.starts_cold]
            result = {"job": job.name} | {part: getattr(measure, part)(job, scene_of, Path(folder)) for part in parts}
            results.append(result)
            print(*tables.details(result), sep="\n", flush=True)
            if options.json:
                options.json.write_text(json.dumps(results, indent=1))
    print("", *tables.summary(results), sep="\n")


main()
