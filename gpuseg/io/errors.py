"""Turn whatever goes wrong with a file into one quiet, one-line error."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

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
    for name in ("tifffile", "imagecodecs"):
        logging.getLogger(name).addFilter(_divert)
    token = _records.set(records)
    try:
        yield records
    finally:
        _records.reset(token)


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


def check_page(page: int, n_pages: int) -> None:
    """Refuse a page that the file does not have."""
    if n_pages == 0:
        raise ValueError("the file is cut off or damaged (it has no pages)")
    if page >= n_pages:
        raise ValueError(f"there is no page={page}; the last is page={n_pages - 1}")
