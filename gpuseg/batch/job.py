"""What is done to each image of a batch, apart from where and when."""

import inspect
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gpuseg.inputs import Picture, open_picture
from gpuseg.io import read_image
from gpuseg.methods import method_named

_PICTURE_OPTIONS = ("channel_axis", "mask", "data_range", "device")
_CUT_OPTIONS = ("n_segments", "threshold")


@dataclass
class Work:
    """One image on its way through a job's steps: load, open, segment and finish."""

    #: An image or a path.
    source: Any
    mask: Any = None
    #: What a subclass of :class:`Job` needs to know besides. It outlasts the steps.
    task: Any = None
    picture: Picture | None = None
    result: Any = None
    error: Exception | None = None
    #: No step is left to do.
    settled: bool = False

    @property
    def pixels(self) -> int:
        return math.prod(self.picture.shape) if self.picture else 0

    def attempt(self, *steps: Callable[["Work"], None]) -> "Work":
        """Take these steps, unless the work is settled. An error settles it, and leaves other images alone."""
        try:
            for step in steps:
                if not self.settled:
                    step(self)
        except Exception as error:
            self.settle(error=error)
        return self

    def settle(self, result: Any = None, error: Exception | None = None) -> None:
        """Keep the outcome, and let go of the pixels."""
        self.result, self.error, self.settled = result, error, True
        self.source = self.mask = self.picture = None


class Job:
    """A method and its options. A subclass may load images from elsewhere, and do more with the results."""

    def __init__(self, method: str, options: dict[str, Any]) -> None:
        parameters = list(inspect.signature(method_named(method)).parameters.values())[1:]
        defaults = {each.name: each.default for each in parameters if each.kind != each.VAR_KEYWORD}
        checks_its_own = len(defaults) < len(parameters)
        defaults |= dict.fromkeys(_CUT_OPTIONS if method == "hierarchy" else ())
        for name in () if checks_its_own else options.keys() - defaults.keys():
            raise TypeError(f"{name}={options[name]!r} is not an option of {method}; use {', '.join(defaults)}")
        self.method, self.options = method, defaults | options
        self.channel_axis, _, self.data_range, self.device = map(self.options.pop, _PICTURE_OPTIONS)

    @property
    def needs_only_labels(self) -> bool:
        """Whether the method's labels, however they are found, can stand in for :meth:`compute`."""
        return True

    def load(self, work: Work) -> None:
        if isinstance(work.source, str | os.PathLike):
            work.source = read_image(work.source)

    def open(self, work: Work, device: str) -> None:
        work.picture = self.open_image(work.source, work.mask, device)

    def open_image(self, image: Any, mask: Any, device: str) -> Picture:
        # The method checks its own need for memory.
        return open_picture(image, self.channel_axis, mask, self.data_range, device)

    def segment(self, work: Work) -> None:
        work.result = self.compute(work.picture)

    def compute(self, picture: Any) -> Any:
        options = dict(self.options)
        cut = {name: options.pop(name) for name in _CUT_OPTIONS if self.method == "hierarchy"}
        result = method_named(self.method)(picture, **options)
        return result.cut(**cut) if any(value is not None for value in cut.values()) else result

    def finish(self, work: Work) -> None:
        """Settle the work. This runs on any thread, so it must leave the GPU alone."""
        work.settle(work.result)
