"""The memory and the cores that this process may use: the machine's, within its cgroups' limits and its rlimits."""

import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

PROCESS = Path("/proc/self")
THREAD_SPACE = 72 << 20  # the addresses that glibc reserves for a thread's stack and heap
NUMBA_SPACE = 350 << 20  # the addresses that a first call takes to load Numba, LLVM and SciPy
SPACE_PER_THREAD = 8 * THREAD_SPACE  # under ``ulimit -v``, threads take at most an eighth of the limit

# For cgroups v2 and v1: the files with a group's limits, the file with its use, and the prefix of its statistics.
_MEMORY_FILES = (
    (("memory.max", "memory.high"), "memory.current", ""),
    (("memory.limit_in_bytes",), "memory.usage_in_bytes", "total_"),
)
_MOUNT = r"^\S+ \S+ \S+ (\S+) (\S+) .*- cgroup(2?) \S+ (\S+)"  # the root, where it is mounted, the version, options
_NO_LIMIT = 1 << 62  # cgroups v1 has no word for it, and gives a larger number


def free_memory() -> int:
    """Return the bytes that the process can still take without being refused, slowed or killed."""
    import psutil

    rooms = [psutil.virtual_memory().available, *_cgroup_rooms()]
    if limit := _rlimit("RLIMIT_AS"):
        still_to_come = THREAD_SPACE * usable_cores() + NUMBA_SPACE * ("numba" not in sys.modules)
        rooms.append(limit - psutil.Process().memory_info().vms - still_to_come)
    if limit := _rlimit("RLIMIT_DATA"):
        rooms.append(limit - psutil.Process().memory_info().data)
    return max(min(rooms), 0)


def usable_cores() -> int:
    """Return how many threads can be kept busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _most_threads(PROCESS) or cores)


@cache
def _most_threads(process: Path) -> int | None:
    limits = [space // SPACE_PER_THREAD] if (space := _rlimit("RLIMIT_AS")) else []
    for group in _cgroups(process, "cpu"):
        quota = _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(quota) == 2 and min(quota) > 0:
            limits.append(math.ceil(quota[0] / quota[1]))
    return max(min(limits), 1) if limits else None


def _rlimit(name: str) -> int | None:
    if sys.platform != "linux":  # other systems do not enforce these
        return None
    import resource

    limit = resource.getrlimit(getattr(resource, name))[0]
    return None if limit == resource.RLIM_INFINITY else limit


def _cgroup_rooms() -> Iterator[int]:
    for group in _cgroups(PROCESS, "memory"):
        for limit_files, use_file, prefix in _MEMORY_FILES:
            if (limit := min(_numbers(*(group / name for name in limit_files)), default=_NO_LIMIT)) < _NO_LIMIT:
                # Its use counts the files that it has read, which the system drops when the room is needed.
                cached = re.findall(rf"^{prefix}(?:in)?active_file (\d+)", _text(group / "memory.stat"), re.MULTILINE)
                yield limit - max(sum(_numbers(group / use_file)) - sum(map(int, cached)), 0)


@cache
def _cgroups(process: Path, controller: str) -> list[Path]:
    """Return the folders of the process's cgroup and of those above it, as far as they are mounted."""
    folders = []
    memberships = re.findall(r"^\d+:([^:]*):(.*)", _text(process / "cgroup"), re.MULTILINE)
    mounts = re.findall(_MOUNT, _text(process / "mountinfo"), re.MULTILINE)
    for controllers, path in memberships:
        for root, mount_point, is_v2, options in mounts:
            in_v1 = controller in controllers.split(",") and controller in options.split(",")
            if not controllers if is_v2 else in_v1:
                with suppress(ValueError):  # another part of the tree is mounted there
                    inside = PurePosixPath(path).relative_to(_unescaped(root))
                    folders += [Path(_unescaped(mount_point), each) for each in (inside, *inside.parents)]
    return folders


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path)


def _numbers(*files: Path) -> list[int]:
    return [int(number) for file in files for number in re.findall(r"-?\d+", _text(file))]


def _text(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""
