"""The pixels of a file, a PIL image or a ``DataArray``, and the options that it implies."""

import math
from typing import Any, NamedTuple

from gpuseg.inputs.arrays import is_instance
from gpuseg.inputs.labelled import Labelled
from gpuseg.io import Image, from_pil
from gpuseg.io.xarrays import is_data_array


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
    if is_data_array(image):
        pixels = Labelled(image, channel_axis)
        spacing = pixels.spacing if spacing is None else spacing
        return Unwrapped(pixels, pixels.channel_axis, list(map(pixels.aligned, masks)), spacing)
    if not isinstance(image, Image):
        return Unwrapped(image, channel_axis, masks, spacing)
    if channel_axis == image.tags.get("stored_channel_axis", "auto"):  # a Zarr array's channels have been moved last
        channel_axis = "auto"
    from_the_start = len(image.pixels.shape) - 1 if image.channel_axis == -1 else image.channel_axis
    if spacing is None and channel_axis in ("auto", image.channel_axis, from_the_start):
        spacing = image.spacing
    channel_axis = _file_channel_axis(image) if channel_axis == "auto" else channel_axis
    return Unwrapped(image.pixels, channel_axis, masks if image.mask is None else [*masks, image.mask], spacing)


def _file_channel_axis(image: Image) -> Any:
    leading = image.tags.get("axes", "").rstrip("SC")[:-2]
    if image.channel_axis == "auto" or leading in ("", "Z") or image.tags.get("volume"):
        return image.channel_axis
    volume = f", or pass channel_axis={image.channel_axis} for a volume" * (len(leading) == 1)
    count, things, option = leading_choice(image)
    raise ValueError(f"image holds {count} {things}; choose one with read_image(path, {option}=N){volume}")


def leading_choice(image: Image) -> tuple[int, str, str]:
    """Return how many pictures a file's image holds, what they are, and the option that chooses among them."""
    leading = image.tags["axes"].rstrip("SC")[:-2]
    if leading[0] == "I" and leading.strip("I"):
        return image.shape[0], "series", "series"
    if "T" in leading:
        return image.shape[leading.index("T")], "time points", "time"
    return math.prod(image.shape[: len(leading)]), "pages or frames", "page"
