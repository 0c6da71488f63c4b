"""Outputs are made under a hidden name, which is locked while its writer lives, and then take their place."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import BinaryIO

_DIGIT = "[0-9a-f]"
_DIGITS = 20  # version 0.1.0 removes temporary files by their age, but only those with 16 digits
_check: ContextVar[Callable[[], None] | None] = ContextVar("check", default=None)


@contextmanager
def temporary_file(beside: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Open a new hidden file. It may be closed, but stays locked until the end, and is then removed."""
    while True:
        path, holder = beside.with_name(f".gpuseg-{os.urandom(_DIGITS // 2).hex()}.tmp"), None
        try:
            with open(path, "x+b", opener=partial(os.open, mode=mode)) as file:
                if _try_lock(file.fileno()) is False or not path.exists():
                    continue  # another run took it for abandoned, before it was locked
                if os.name == "posix":  # Windows cannot rename a file that is open
                    holder = os.dup(file.fileno())
                yield file
                return
        finally:
            with suppress(OSError):
                path.unlink()
            if holder is not None:
                os.close(holder)


@contextmanager
def temporary_beside(path: Path) -> Iterator[Path]:
    """Yield a free name, for a folder or for a library that makes its own file. It is removed at the end."""
    with temporary_file(path) as lock:
        name = _guarded_by(Path(lock.name))
        try:
            yield name
        finally:
            _remove(name)


def _guarded_by(lock: Path) -> Path:
    return lock.with_suffix(".data.tmp")


def remove_abandoned(folder: Path) -> None:
    """Remove the temporary files whose writers have died. The system releases a lock then, and not before."""
    for locked in folder.glob(f".gpuseg-{_DIGIT * _DIGITS}.tmp"):
        with suppress(OSError), locked.open("r+b", buffering=0) as file:  # it may be another user's, or gone by now
            if _try_lock(file.fileno()):
                _remove(_guarded_by(locked))
                if os.name != "posix":
                    file.close()
                locked.unlink()
    for unlocked in folder.glob(f".gpuseg-{_DIGIT * 16}.tmp"):
        import psutil

        with suppress(OSError):  # version 0.1.0 took no lock, so only a restart proves that it has ended
            if all(path.stat().st_mtime < psutil.boot_time() for path in (unlocked, *unlocked.rglob("*"))):
                _remove(unlocked)


@contextmanager
def checked_before_replacing(check: Callable[[], None]) -> Iterator[None]:
    """Let this thread's writes replace a file only if ``check`` passes at that moment, as another run may be there."""
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


def publish_file(temporary: Path, path: Path) -> None:
    if check := _check.get():
        with suppress(OSError):
            return os.link(temporary, path)  # unlike a rename, this fails if the name has been taken
        check()
    temporary.replace(path)


def publish_folder(temporary: Path, path: Path) -> None:
    """A rename cannot replace a folder that holds anything, so the old one is first moved aside."""
    if not path.exists():
        with suppress(OSError):
            temporary.rename(path)
            return
    if check := _check.get():
        check()
    with temporary_beside(path) as replaced:
        try:
            if path.exists():
                path.rename(replaced)
            temporary.rename(path)
        finally:
            if replaced.exists() and not path.exists():
                replaced.rename(path)


def _try_lock(descriptor: int) -> bool | None:
    """Return whether the lock was taken, or None if the file system has no locks."""
    from filelock import lock_descriptor

    try:
        return lock_descriptor(descriptor, blocking=False)
    except OSError:
        return None


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)
