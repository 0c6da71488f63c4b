"""Work in other processes, as nothing else can stop a kernel that hangs, or outlive a broken CUDA context."""

import multiprocessing
import os
import signal
import subprocess
import tempfile
import time
import traceback
from contextlib import ExitStack, suppress

START_METHOD = "spawn"  # CUDA does not survive fork
SECONDS_TO_DIE = 5


class StoppedError(Exception):
    """A call raised an exception, or its process died."""


class Worker:
    """Makes calls in one process, and starts a new one after any call that fails."""

    def __init__(self):
        self._process = self._pipe = None

    def call(self, seconds, function, *arguments):
        """Return a function's result, or raise ``TimeoutError``, ``MemoryError`` or :class:`StoppedError`."""
        if seconds <= 0:
            raise TimeoutError
        if not self._process:
            context = multiprocessing.get_context(START_METHOD)
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
            self._process.start()
            theirs.close()
        try:
            self._pipe.send((function, arguments))
            answer = self._pipe.recv() if self._pipe.poll(seconds) else TimeoutError()
        except (EOFError, OSError):
            self._process.join(SECONDS_TO_DIE)
            answer = StoppedError(f"its process ended with code {self._process.exitcode}")
        if isinstance(answer, Exception):
            self._kill()
            raise answer
        return answer

    def close(self):
        if self._process:
            with suppress(OSError):
                self._pipe.send(None)  # lets its libraries tidy up
            self._process.join(SECONDS_TO_DIE)
        self._kill()

    def _kill(self):
        if self._process:
            self._process.kill()
            self._process.join(SECONDS_TO_DIE)
            self._pipe.close()
            self._process = None


def _serve(pipe):
    for function, arguments in iter(pipe.recv, None):
        try:
            pipe.send(function(*arguments))
        except MemoryError as error:
            pipe.send(MemoryError(str(error) or "out of memory"))
        except Exception as error:
            traceback.print_exc()
            pipe.send(StoppedError(f"{type(error).__name__}: {error}"))


def run_side_by_side(commands, seconds, **options):
    """Return each named command's exit code and output. The code is None for one that had to be stopped."""
    deadline, started, ended = time.perf_counter() + seconds, {}, {}
    with ExitStack() as stack:
        for name, line in commands.items():
            log = stack.enter_context(tempfile.TemporaryFile())  # a full pipe would hold up its command
            process = subprocess.Popen(line, stdout=log, stderr=subprocess.STDOUT, start_new_session=True, **options)
            stack.callback(_stop, process)
            started[name] = process, log
        for name, (process, log) in started.items():
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline - time.perf_counter(), 0))
            log.seek(0)
            ended[name] = process.poll(), log.read().decode(errors="replace")
    return ended


def _stop(process):
    """End a command that still runs, with all that it started."""
    if process.poll() is None:
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        with suppress(subprocess.TimeoutExpired):
            process.wait(SECONDS_TO_DIE)
