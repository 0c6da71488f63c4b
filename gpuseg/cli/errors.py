"""Errors as a command's user should see them."""

from collections.abc import Iterator
from contextlib import contextmanager

import click


@contextmanager
def as_one_line() -> Iterator[None]:
    """End the command with the message of an error that the user can fix, and no traceback."""
    try:
        yield
    except (OSError, ValueError, TypeError, RuntimeError, MemoryError) as error:
        raise click.ClickException(str(error)) from error
