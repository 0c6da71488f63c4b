"""The pixels of a file or a PIL image, and the options that it implies."""

import math
from typing import Any, NamedTuple

from gpuseg.inputs.arrays import is_instance
from gpuseg.io import Image, from_pil


class Unwrapped(NamedTuple):
    #: As they came: none is read here.
    pixels: Any
    channel_axis: Any
    #: The caller's and the file's, where there are any.
    masks: list[Any]
    spacing: Any


def unwrap(image: Any, channel_axis: Any, mask: Any = None, spacing: Any = None) -> Unwrapped:
    """Fill in what the caller has not chosen from what the image's file says. An array says nothing."""
    if is_instance(image, "PIL.Image", "Image"):
        image = from_pil(image)
    masks = [] if mask is None else [mask]
    if not isinstance(image, Image):
        return Unwrapped(image, channel_axis, masks, spacing)
    from_the_start = len(image.pixels.shape) - 1 if image.channel_axis == -1 else image.channel_axis
    if spacing is None and channel_axis in ("auto", image.channel_axis, from_the_start):
        spacing = image.spacing
    channel_axis = _file_channel_axis(image) if channel_axis == "auto" else channel_axis
    return Unwrapped(image.pixels, channel_axis, masks if image.mask is None else [*masks, image.mask], spacing)


def _file_channel_axis(image: Image) -> Any:
    spatial_axes = image.tags.get("axes", "").rstrip("SC")
    if image.channel_axis != "auto" and len(spatial_axes) > 2 and spatial_axes != "ZYX":
        raise ValueError(
            f"image holds {math.prod(image.pixels.shape[: len(spatial_axes) - 2])} pages or frames; "
            f"choose one with read_image(path, page=N), or pass channel_axis={image.channel_axis} for a volume"
        )
    return image.channel_axis
