"""Times and peak memory of one job."""

import math
import os
import pickle
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

SMALL = 64 * 64
ENOUGH, MOST_RUNS = 0.15, 25  # a call is repeated for this many seconds, or this many times
PATIENCE = 2.0  # seconds; a peer that is stopped then counts as having finished


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def repeated(call, least_runs=1):
    times = []
    while len(times) < least_runs or (sum(times) < ENOUGH and len(times) < MOST_RUNS):
        times.append(seconds(call))
    return times


def median_seconds(call, least_runs=1):
    return statistics.median(repeated(call, least_runs))


def peer_seconds(call):
    """Return a peer's time, or None if it cannot do this input."""

    def give_up(*_):
        raise _OutOfPatience

    start = time.perf_counter()
    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, PATIENCE)
    try:
        return median_seconds(call)
    except _OutOfPatience:
        return time.perf_counter() - start
    except Exception:  # each library has its own kinds
        return None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class _OutOfPatience(BaseException):
    pass


def warm(job, scene_of, folder):
    """Return a row for each kind of scene, and for a small photograph, with the fastest peer."""
    scenes = {"64×64": scene_of("photo", SMALL)} if job.pixels > SMALL else {}
    scenes |= {kind: scene_of(kind, job.pixels) for kind in job.kinds}
    rows = []
    for name, scene in scenes.items():
        ours, others = job.calls(scene, folder)
        for call in [] if rows else others.values():  # loads its library
            peer_seconds(call)
        ours()
        own, times = median_seconds(ours, 3), {peer: peer_seconds(call) for peer, call in others.items()}
        best, peer = min(((taken, peer) for peer, taken in times.items() if taken), default=(None, None))
        rows.append({"input": name, "shape": scene.shape, "seconds": own, "peer": peer, "peer_seconds": best})
    return rows


def growth(job, scene_of, folder):
    """Return the best time and the peak of allocated memory, at the largest size and at a tenth of it.

    A virtual machine can be far slower to give a process new memory than memory that it has just freed.
    """
    found = {"pixels": [], "seconds": [], "bytes": []}
    for pixels in (job.largest // 10, job.largest):
        scene = scene_of("photo", pixels, cell=max(math.isqrt(job.largest // 10) // 6, 1))
        call = job.calls(scene, folder)[0]
        tracemalloc.start()
        call()
        found["bytes"].append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        found["seconds"].append(min(repeated(call, 3)))
        found["pixels"].append(scene.rgb.size // 3)
    return found


def cold(job, scene_of, folder):
    """Return the seconds of a whole new process that makes one small call: with no compiled code, and with it."""
    ours, others = job.calls(scene_of("photo", min(SMALL, job.pixels)), folder)
    with tempfile.TemporaryDirectory() as cache:
        first, later = (_in_new_process(ours, cache) for _ in range(2))
        return {"first": first, "seconds": later, "peer_seconds": _in_new_process(next(iter(others.values())), cache)}


def _in_new_process(call, cache):
    command = [sys.executable, "-W", "ignore", "-c", "import pickle, sys; pickle.load(sys.stdin.buffer)()"]
    options = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}, "cwd": Path(__file__).parents[2], "check": True}
    message = pickle.dumps(call)
    return seconds(lambda: subprocess.run(command, input=message, **options))
