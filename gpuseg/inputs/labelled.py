"""xarray's arrays: their dimensions' names, no-data values and coordinates on the way in, and on the way back."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuseg.inputs.axes import find_channel_axis
from gpuseg.io.raster import without_nodata
from gpuseg.io.units import spacing_of
from gpuseg.io.xarrays import data_array_tags, dimension_letters, is_data_array


class Labelled:
    """The pixels of a ``DataArray``, which are computed only as they are sliced."""

    def __init__(self, array: Any, channel_axis: Any) -> None:
        if isinstance(channel_axis, str) and channel_axis == "auto":
            array, channel_axis = _by_names(array)
        self.channel_axis = find_channel_axis(array.shape, channel_axis)
        tags, letters = data_array_tags(array), dimension_letters(array)
        spatial = [axis for axis in range(array.ndim) if axis != self.channel_axis]
        self.spacing = spacing_of("".join(letters[axis] for axis in spatial), tags)
        self._array, self._nodata, self.shape = array, tags.get("nodata"), array.shape
        self.chunks = array.chunks and tuple(map(max, array.chunks))
        mapping = array.encoding.get("grid_mapping") or array.attrs.get("grid_mapping")
        dims, coords = [array.dims[axis] for axis in spatial], array.coords.to_dataset().coords
        self.frame = Frame(dict(array.sizes), dims, coords, mapping, dict(array.attrs))

    def load(self, key: Any = ...) -> tuple[Any, Any]:
        """Return some pixels, and False for each that the no-data value leaves out (or None)."""
        pixels = self._array[key].compute().data
        samples = pixels[..., None] if self.channel_axis is None else np.moveaxis(pixels, self.channel_axis, -1)
        return pixels, without_nodata(samples, self._nodata)

    def __getitem__(self, key: Any) -> Any:
        pixels, present = self.load(key)
        if present is None or present.all():
            return pixels
        missing = ~present if self.channel_axis is None else np.expand_dims(~present, self.channel_axis)
        return np.ma.masked_array(pixels, np.broadcast_to(missing, pixels.shape))

    def aligned(self, mask: Any) -> Any:
        """Return a mask with its dimensions in the image's order."""
        return in_order(mask, self.frame.spatial)


def in_order(array: Any, dims: Sequence[Any]) -> Any:
    """Return a ``DataArray`` that has these dimensions with them in this order, and any other array as it is."""
    return array.transpose(*dims) if is_data_array(array) and set(array.dims) == set(dims) else array


def _by_names(array: Any) -> tuple[Any, Any]:
    """Return an array without its spare dimensions of length 1, and its channels' axis as far as their names say."""
    letters = dimension_letters(array)
    if not {"Y", "X"} <= set(letters):
        return array, "auto"
    spare = [name for name, letter in zip(array.dims, letters, strict=True) if letter in "TI"]
    array = array.squeeze([name for name in spare if array.sizes[name] == 1])
    letters = dimension_letters(array)
    if "T" in letters:
        name = array.dims[letters.index("T")]
        raise ValueError(
            f"image has {array.sizes[name]} time points; choose one with image.isel({name}=N), "
            f"or segment each with segment_batch(image.transpose({name!r}, ...))"
        )
    others = [axis for axis, letter in enumerate(letters) if letter not in "ZYX"]
    return array, None if not others else others[0] if letters[others[0]] != "I" else "auto"


class Frame(NamedTuple):
    """All of a ``DataArray`` but its values."""

    sizes: dict[Any, int]
    #: The dimensions other than the channels'.
    spatial: list[Any]
    coords: Any
    #: The name of the coordinate that has the coordinate system.
    grid_mapping: str | None
    attrs: dict[str, Any]

    def around(self, result: Any, is_complete: bool = True) -> Any:
        """Return a result that has a value for each pixel as a ``DataArray``, and any other as it is."""
        shape = tuple(self.sizes[name] for name in self.spatial)
        if result.shape == shape:
            # Missing pixels have the least label, which no region has.
            attrs = {"_FillValue": int(result.min())} if not is_complete and result.dtype.kind == "i" else {}
            return self._wrap(result, self.spatial, attrs)
        if result.shape[:-1] == shape and result.dtype == np.uint8:
            return self._wrap(result, [*self.spatial, "rgb"], {})
        return self._wrap(result, ["eigenvector", *self.spatial], {}) if result.shape[1:] == shape else result

    def around_pixels(self, pixels: Any) -> Any:
        """Return a result in the image's own shape and units."""
        return self._wrap(pixels, list(self.sizes), self.attrs)

    def _wrap(self, values: Any, dims: list[Any], attrs: dict[str, Any]) -> Any:
        import xarray

        coords = {name: each for name, each in self.coords.items() if set(each.dims) <= set(dims)}
        array = xarray.DataArray(values, coords, dims, attrs=attrs)
        if self.grid_mapping and "grid_mapping" not in attrs:
            array.encoding["grid_mapping"] = self.grid_mapping
        return array


def stacked(results: list[Any], images: Any) -> Any:
    """Join the labels of each image of a stack along the stack's first dimension."""
    import xarray

    labels = xarray.concat(results, images.dims[0], coords="minimal", compat="override", combine_attrs="no_conflicts")
    return labels.assign_coords({name: each for name, each in images.coords.items() if each.dims == images.dims[:1]})
