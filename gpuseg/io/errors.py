"""Turn whatever goes wrong with a file into one quiet, one-line error."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Any

from gpuseg.backend.limits import free_memory

from .image import ImageFileError

_records: ContextVar[list[logging.LogRecord] | None] = ContextVar("records", default=None)


def printable(path: str | os.PathLike[str]) -> str:
    """Return a path as one line of text, quoted and escaped if it holds control characters or undecodable bytes."""
    name = os.fspath(path)
    return name if name.isprintable() else repr(name)


def one_line(error: BaseException) -> str:
    """Return an error's cause, with no line break."""
    return " ".join(str(getattr(error, "strerror", None) or error).split()) or type(error).__name__


@contextmanager
def file_errors(verb: str, path: str | os.PathLike[str]) -> Iterator[None]:
    """Raise any failure as an `ImageFileError`. Decoders meet damaged data with many exception types."""
    name = printable(path)
    try:
        yield
    except Exception as error:
        if isinstance(error, ImageFileError) and str(error).startswith(f"cannot {verb} {name}: "):
            raise
        failure = ImageFileError(f"cannot {verb} {name}: {one_line(error)}")
        failure.errno = getattr(error, "errno", None)
        raise failure from error


@contextmanager
def captured_logs() -> Iterator[list[logging.LogRecord]]:
    """Collect what the decoders log in this thread, so that it is not printed."""
    records: list[logging.LogRecord] = []
    _add_filters()
    token = _records.set(records)
    try:
        yield records
    finally:
        _records.reset(token)


@cache
def _add_filters() -> None:
    for name in ("tifffile", "imagecodecs", "rasterio._env", "rasterio._err"):
        logging.getLogger(name).addFilter(_divert)


def _divert(record: logging.LogRecord) -> bool:
    records = _records.get()
    if records is not None:
        records.append(record)
    return records is None


def check_memory(n_bytes: int) -> None:
    """Refuse to decode more than free memory holds."""
    if n_bytes < 2**24:  # asking the system costs a good part of a small picture's decoding
        return
    free = free_memory()
    if n_bytes > free:
        raise MemoryError(f"its pixels need {n_bytes / 1e9:,.2f} GB of memory, and {free / 1e9:,.2f} GB is free")


def import_extra(module: str, reason: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise RuntimeError(f'{reason}; install gpuseg with the extra "{extra}"') from error


def check_index(name: str, index: int, count: int, advice: str = "") -> int:
    """Refuse a page, a time point, a level or a series that the file does not have."""
    if index >= count:
        raise ValueError(f"there is no {name}={index}; the last is {name}={count - 1}{advice}")
    return index


def damaged(cause: object) -> ValueError:
    return ValueError(f"the file is cut off or damaged ({cause})")


@contextmanager
def as_damage() -> Iterator[None]:
    """Take a decoder's failure for damage, unless the machine is at fault, or the decoder lacks a feature."""
    try:
        with captured_logs():
            yield
    except (MemoryError, ImportError, NotImplementedError, ImageFileError):
        raise
    except Exception as error:
        if getattr(error, "errno", None):
            raise
        while error.__cause__ and isinstance(error.__cause__, Exception):  # rasterio's own says only to look there
            error = error.__cause__
        raise damaged(one_line(error)) from error
