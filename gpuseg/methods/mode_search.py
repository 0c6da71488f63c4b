"""The options of mean shift's search for modes, which whole images and tiles share."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from gpuseg.checks import number, one_of, positive_number, whole_number
from gpuseg.inputs import Picture
from gpuseg.inputs.picture import varying_channels
from gpuseg.stages.shifting.modes import LARGEST_WINDOW, LONGEST_SPAN, Window

CLOSENESS = 0.5  # in radii: modes, and then mean colours, that are nearer than this belong together
LIGHTNESS = 0.5  # across a large region, shading changes lightness more than colour


class Search(NamedTuple):
    """The arguments of :func:`gpuseg.stages.shifting.modes.seek_modes`."""

    window: Window
    in_lab: bool
    tol: float
    max_iter: int

    @property
    def close_colours(self) -> float:
        """The distance under which regions are fused, in working values."""
        return CLOSENESS * self.window.range_radius

    @property
    def lightness(self) -> float:
        """The weight of the first channel, when large regions are compared."""
        return LIGHTNESS if self.in_lab else 1

    def finer(self, fineness: float, least_radius: float) -> "Search":
        radius = max(self.window.range_radius * fineness, least_radius)
        return self._replace(window=self.window._replace(range_radius=radius))


def check_search(
    picture: Picture, spatial_radius: Any, range_radius: Any, color_space: Any, tol: Any, max_iter: Any
) -> Search:
    window, in_lab = _window(picture, spatial_radius, range_radius), _uses_lab(picture, color_space)
    return Search(window, in_lab, number("tol", tol), whole_number("max_iter", max_iter, least=1))


def plan_search(
    picture: Picture, spatial_radius: Any, range_radius: Any, color_space: Any, tol: Any, max_iter: Any
) -> tuple[list[int], Search]:
    """Return the channels that are compared, and the search in the picture of only those."""
    channels = compared_channels(picture.channels, color_space, lambda: varying_channels(picture))
    return channels, check_search(picture.only(channels), spatial_radius, range_radius, color_space, tol, max_iter)


def compared_channels(channels: int, color_space: Any, varying: Callable[[], list[int]]) -> list[int]:
    """Constant channels are left out, unless they are among three that the caller declares to be colours."""
    return [0, 1, 2] if channels == 3 and str(color_space) == "lab" else varying()


def kept_bytes(axes: int, channels: int) -> int:
    """Return the memory that :func:`gpuseg.mean_shift` needs for each pixel."""
    return 50 + 16 * channels


def _window(picture: Picture, spatial_radius: float, range_radius: float) -> Window:
    # Under one pixel, a window holds its own pixel alone, whatever its radius.
    radius = max(min(positive_number("spatial_radius", spatial_radius), LONGEST_SPAN), 0.5)
    spacing = (math.inf,) * (3 - len(picture.shape)) + picture.spacing
    window = Window(radius, positive_number("range_radius", range_radius), spacing)
    if max(window.spans) > LONGEST_SPAN or math.prod(window.spans) > LARGEST_WINDOW:
        widest = min(LONGEST_SPAN, int(LARGEST_WINDOW ** (1 / len(picture.shape)))) / 2
        raise ValueError(f"spatial_radius={spatial_radius!r} is too large; give under {widest:g}, or shrink the image")
    return window


def _uses_lab(picture: Picture, color_space: str) -> bool:
    if one_of("color_space", color_space, ("auto", "lab", "raw")) == "lab" and picture.channels != 3:
        raise ValueError(f'color_space="lab" needs 3 channels, and image has {picture.channels}; use "raw"')
    return color_space != "raw" and picture.channels == 3
