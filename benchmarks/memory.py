"""Peak memory as the operating system counts it, on Linux."""

import subprocess
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

_PROGRAM = """
import pathlib, re, sys

def _resident(field):
    return 1024 * int(re.search(field + r":\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])

{setup}
_before = _resident("VmRSS")
{statement}
print()
print(_resident("VmHWM"), _resident("VmHWM") - _before)
"""


class Memory(NamedTuple):
    #: The most bytes that the process ever had resident.
    peak: int
    #: That, less what it had after its setup.
    growth: int


def peak_memory(setup: str, statement: str, arguments: Sequence[Any] = ()) -> Memory:
    """Run Python code in a new process, with ``arguments`` in ``sys.argv``. The setup must be the lighter part."""
    command = [sys.executable, "-c", _PROGRAM.format(setup=setup, statement=statement), *map(str, arguments)]
    return Memory(*map(int, subprocess.check_output(command).splitlines()[-1].split()))
