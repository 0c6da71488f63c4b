"""Which part of a file to read: a series, a level, a time point, a page and channels."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from gpuseg.boxes import Box

from .errors import check_index
from .limits import check_declared
from .raster import Raster, Samples, at, stack_pages


class Choice(NamedTuple):
    page: int | None = None
    time: int | None = None
    channels: Any = None
    level: int | None = None
    series: int | None = None

    def checked(self) -> Self:
        """Refuse what no file could have, and make a list of the channels."""
        for name, value in zip(self._fields, self, strict=True):
            if name != "channels" and value is not None and not _is_index(value):
                raise ValueError(f"{name} must be None or a whole number from 0, not {value!r}")
        if self.channels is None:
            return self
        channels = list(self.channels) if np.iterable(self.channels) else [self.channels]
        if not channels or not all(map(_is_index, channels)):
            raise ValueError(f"channels must be None or whole numbers from 0, such as [2, 0], not {self.channels!r}")
        return self._replace(channels=list(map(int, channels)))

    def level_of(self, series: int) -> int:
        """Return the level at which to open a series. One that is not chosen may have no pyramid."""
        return self.level or 0 if self.series in (None, series) else 0


def _is_index(value: Any) -> bool:
    return isinstance(value, int | np.integer) and int(value) >= 0


def choose(rasters: list[Raster], choice: Choice) -> Raster:
    """Return the chosen part of a file's series or pages, with no axis of length 1 that a microscope added."""
    if not rasters[0].is_named:  # it counts as one plane
        check_declared(pixels=math.prod(rasters[0].shape))
        choose([rasters[0]._replace(axes="YXS", shape=(1, 1, 1), is_named=True)], choice)
        return rasters[0]
    if choice.series is not None:
        rasters = [rasters[check_index("series", choice.series, len(rasters))]]
    for raster in rasters:
        lengths = [length for axis, length in zip(raster.axes[:-1], raster.shape, strict=False) if axis != "T"]
        check_declared(pixels=math.prod(lengths), planes=math.prod(raster.shape[:-3]), channels=raster.shape[-1])
    if choice.time is not None:
        if choice.time and not any("T" in raster.axes for raster in rasters) and _count_pages(rasters) > 1:
            raise ValueError("it does not say that its pages are time points; choose one with page=N")
        rasters = [_at_time(raster, choice.time) for raster in rasters]
    raster = _stacked(rasters) if choice.page is None else _at_page(rasters, choice.page)
    return raster if choice.channels is None else _in_channels(raster, choice.channels)


def _count_pages(rasters: list[Raster]) -> int:
    return sum(math.prod(raster.shape[:-3]) for raster in rasters)


def _at_time(raster: Raster, time: int) -> Raster:
    axis = raster.axes.find("T")
    check_index("time", time, raster.shape[axis] if axis >= 0 else 1)
    return at(raster, axis, time) if axis >= 0 else raster


def _at_page(rasters: list[Raster], page: int) -> Raster:
    """A page is a plane with all its channels. They are counted on from one series to the next."""
    has_channel_pages = any(raster.axes[-1] == "C" and raster.shape[-1] > 1 for raster in rasters)
    check_index("page", page, _count_pages(rasters), "; choose a channel with channels=[N]" * has_channel_pages)
    for raster in rasters:
        if page < (count := _count_pages([raster])):
            break
        page -= count
    for index in np.unravel_index(page, raster.shape[:-3]) if len(raster.shape) > 3 else ():
        raster = at(raster, 0, int(index))
    return raster


def _stacked(rasters: list[Raster]) -> Raster:
    if len(rasters) == 1:
        return rasters[0]
    kinds = dict.fromkeys(f"{each.shape[: -1 if each.shape[-1] == 1 else None]} {each.dtype}" for each in rasters)
    if len(kinds) > 1:
        things, option = ("pages", "page") if _count_pages(rasters) == len(rasters) else ("series", "series")
        raise ValueError(
            f"its {len(rasters)} {things} differ in size or type ({', '.join(list(kinds)[:3])}); "
            f"choose one with {option}=N, counting from 0"
        )
    return stack_pages(rasters)


def _in_channels(raster: Raster, chosen: list[int]) -> Raster:
    if max(chosen) >= raster.shape[-1]:
        raise ValueError(
            f"there is no channel {max(chosen)}; they count from 0, and the last is {raster.shape[-1] - 1}"
        )

    def read(box: Box, channels: list[int]) -> Samples:
        return raster.read(box, [chosen[index] for index in channels])

    return raster._replace(shape=(*raster.shape[:-1], len(chosen)), read=read)
