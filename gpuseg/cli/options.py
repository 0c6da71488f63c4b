"""Options that are named, checked and given defaults as in Python."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click

from gpuseg import checks
from gpuseg.backend.threads import set_threads
from gpuseg.inputs.ranges import FITS, Range, check_range

#: The ``--data-range`` that is fitted to all inputs together.
SHARED = "shared"


class Checked(click.ParamType):
    """Text that is parsed, and then checked by the library, so that a bad value is refused before any file is read."""

    def __init__(self, name: str, parse: Callable[[str, str], Any]) -> None:
        self.name, self.parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self.parse(str(param and param.name), str(value))
        except (TypeError, ValueError) as error:
            self.fail(str(error), param, ctx)


def _numeric(text: str) -> Any:
    """Return the number that a text spells, or else the text, for a check to refuse."""
    try:
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    except ValueError:
        return text


def number(**limits: float) -> Checked:
    return Checked("number", lambda name, text: checks.number(name, _numeric(text), **limits))


def whole_number(**limits: int) -> Checked:
    return Checked("integer", lambda name, text: checks.whole_number(name, _numeric(text), **limits))


def positive_number() -> Checked:
    return Checked("number", lambda name, text: checks.positive_number(name, _numeric(text)))


def several(kind: Checked) -> Checked:
    """Return the type of a list with commas."""
    return Checked(f"{kind.name},...", lambda name, text: [kind.parse(name, each) for each in text.split(",")])


def _data_range(name: str, text: str) -> Range | str | None:
    if text in (*FITS, SHARED):
        return text
    ends = [[_numeric(each) for each in end.split(":")] if ":" in end else _numeric(end) for end in text.split(",")]
    if isinstance(ends[0], str):
        raise ValueError(f"data_range={text!r} is unknown; give [LOW,]HIGH, fit, channels or shared")
    return check_range(ends if len(ends) > 1 else (0, *ends))


def _channel_axis(name: str, text: str) -> int | str | None:
    if text.lower() in ("auto", "none"):
        return "auto" if text.lower() == "auto" else None
    return checks.whole_number(name, _numeric(text), least=-4, most=3)


DATA_RANGE, CHANNEL_AXIS = Checked("[LOW,]HIGH|fit|channels|shared", _data_range), Checked("N|none|auto", _channel_axis)


def option(name: str, *others: str, **settings: Any) -> click.Option:
    """Return the option for a Python name."""
    return click.Option([f"--{name.replace('_', '-')}", *others, name], **settings)


#: Makes a command that takes ``--min_size`` for ``--min-size``.
Command = partial(click.Command, context_settings={"token_normalize_func": lambda token: token.replace("_", "-")})

THREADS = option(
    "threads",
    type=whole_number(least=1),
    expose_value=False,
    callback=lambda context, parameter, threads: set_threads(threads) if threads else None,
    help="The most CPU threads to use. By default, one for each core.",
)
