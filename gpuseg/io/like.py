"""What an output takes from the image that it was made from, and how each format says it."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from .errors import captured_logs
from .gdal import gdal_settings
from .image import Image
from .raster import is_placed
from .read import open_image
from .tiff_metadata import page_tags
from .units import NAMES, spacing_of
from .xarrays import channels_last, data_array_tags, dimension_letters, is_data_array

_GDAL_NODATA = 42113
_OME_TYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64")


class Description(NamedTuple):
    #: A letter for each axis but the channels', with "Q" where it has no name.
    axes: str
    #: An image's tags, whose scale has only these axes.
    tags: dict[str, Any]

    @property
    def is_named(self) -> bool:
        return set(self.axes) <= set("TZYX") and len(set(self.axes)) == len(self.axes)

    def with_names(self) -> Self:
        """Take one unnamed axis for depth, and a further one for time."""
        if self.is_named:
            return self
        spare = [letter for letter in "TZ" if letter not in self.axes]
        if len(self.axes) > 4:
            raise ValueError(f"OME holds time, depth, rows and columns, and not {len(self.axes)} axes; use NPY (.npy)")
        letters = [letter if letter in "TZYX" else spare.pop() for letter in reversed(self.axes)]
        return self._replace(axes="".join(reversed(letters)))


@contextmanager
def as_image(like: Any) -> Iterator[Image | None]:
    """Yield the image that ``like`` stands for. A file's pixels stay on disk where they can."""
    if like is None or isinstance(like, Image):
        yield like
    elif isinstance(like, str | os.PathLike | list | tuple):
        with open_image(like) as image:
            yield image
    elif is_data_array(like):
        like = channels_last(like)
        axes = dimension_letters(like).rstrip("CS")
        channels = like.ndim - len(axes)
        is_known = {"X", "Y"} == set(axes[-2:])
        tags = data_array_tags(like) | {"axes": axes[:-2] + "YX" + "C" * channels if is_known else ""}
        yield Image(like.data, (-1 if channels else None) if is_known else "auto", None, None, tags)
    else:
        raise TypeError(f"like is a {type(like).__name__}; give a gpuseg.io.Image, a path or an xarray DataArray")


def describe(like: Image | None, shape: tuple[int, ...]) -> Description:
    """Return the names and tags of an output with this spatial shape, and refuse one that does not lie on ``like``."""
    axes = ("Q" * len(shape) + "YX")[-len(shape) :]
    if like is None:
        return Description(axes, {})
    theirs = tuple(like.pixels.shape)
    spatial, tags = theirs[:-1] if like.channel_axis == -1 else theirs, dict(like.tags)
    shared = min(len(shape), len(spatial))
    if shape[-shared:] != spatial[-shared:]:
        other_channels = [theirs, *(theirs[:axis] + theirs[axis + 1 :] for axis in range(len(theirs)))]
        if shape not in other_channels or (is_placed(tags) and len(shape) == 2):
            raise ValueError(
                f"like has the spatial shape {spatial}, and the output {shape}; "
                "give the image that it was made from, read at the same level"
            )
        spatial, tags = shape, {}
    named = tags.get("axes", "").rstrip("CS")
    if len(named) == len(spatial) and named.endswith("YX"):
        axes = axes[:-shared] + named[-shared:]
    if like.spacing and len(like.spacing) == len(shape):
        axes = "ZYX" if axes in ("QYX", "IYX") else axes
        if tuple(like.spacing) != spacing_of(axes, tags):  # it is the caller's own
            stated = {axis: (float(step), tags.get("unit")) for axis, step in zip(axes, like.spacing, strict=True)}
            tags["scale"] = tags.get("scale", {}) | stated
    tags["scale"] = {axis: step for axis, step in tags.get("scale", {}).items() if axis in axes}
    return Description(axes, tags)


def warn_of_loss(path: Path, about: Description) -> None:
    """Say what labels in this format lose of their image's tags."""
    suffix, tags = path.suffix.lower(), about.tags
    lost = "place on the map" if is_placed(tags) else "pixel size" if tags.get("scale") and tags.get("unit") else None
    if lost and (suffix in (".png", ".npy") or (suffix == ".zarr" and {"gcps", "rpcs"} & tags.keys())):
        warnings.warn(f"{suffix} cannot hold the image's {lost}; write TIFF (.tif) to keep it", stacklevel=3)


def is_ome_name(path: Path) -> bool:
    name = path.name.lower()
    return name.endswith(".ome.zarr") if name.endswith(".zarr") else ".ome." in name


def tiff_options(path: Path, array: Any, about: Description, nodata: str | int | None) -> dict[str, Any]:
    """Return the arguments with which tifffile compresses an array, and describes it."""
    tags, metadata, has_channels = about.tags, {}, len(array.shape) > len(about.axes)
    is_ome = is_ome_name(path) or (about.is_named and (len(about.axes) > 2 or bool(tags.get("scale"))))
    is_thin = array.shape[len(about.axes) - 1] == 1  # tifffile would take it for a pixel's samples
    if is_ome and (array.dtype.name not in _OME_TYPES or is_thin):
        if is_ome_name(path):
            what = "one column" if is_thin else array.dtype
            raise ValueError(f"OME-TIFF does not hold {what}; use a name that ends in .tif alone")
        is_ome, steps = False, spacing_of(about.axes, tags)
        metadata = {"gpuseg_spacing": dict(zip(about.axes, steps, strict=True))} if steps else {}
    if is_ome:
        about = about.with_names()
        metadata = _ome_metadata(about)
    extra = [
        (code, dtype, count, value.encode() if isinstance(value, str) else value, True)
        for code, dtype, count, value in tags.get("geotiff") or (_geotiff(tags) if is_placed(tags) else ())
    ]
    return dict(
        photometric="rgb" if has_channels and array.shape[-1] == 3 else "minisblack",
        planarconfig="contig" if has_channels else None,
        compression="zlib",
        compressionargs={"level": 1},
        ome=is_ome,
        metadata=metadata | {"axes": about.axes + "S" * has_channels},
        resolution=tags.get("resolution"),
        resolutionunit=tags.get("resolution_unit"),
        extratags=extra if nodata is None else [*extra, (_GDAL_NODATA, "s", 0, str(nodata), True)],
    )


def _ome_metadata(about: Description) -> dict[str, Any]:
    # Nothing refers to the file's identifier, and with a fixed one, equal runs give equal files.
    metadata: dict[str, Any] = {"UUID": "00000000-0000-0000-0000-000000000000"}
    for axis, (step, unit) in about.tags.get("scale", {}).items():
        if axis == "T" and unit:
            metadata |= {"TimeIncrement": step, "TimeIncrementUnit": unit}
        elif axis in "ZYX":
            metadata |= {f"PhysicalSize{axis}": step, f"PhysicalSize{axis}Unit": unit or "pixel"}
    return metadata


def _geotiff(tags: dict[str, Any]) -> list[tuple[Any, ...]]:
    """Return the TIFF tags with which GDAL puts a picture in this place."""
    import tifffile

    with gdal_settings(GDAL_PAM_ENABLED="NO") as rasterio, captured_logs():
        crs = rasterio.crs.CRS.from_wkt(tags["crs"]) if "crs" in tags else None
        for flavour in ("STANDARD", "ESRI_PE"):  # the second spells out a projection that has no GeoTIFF keys
            with rasterio.MemoryFile() as memory:
                layout = {"driver": "GTiff", "width": 1, "height": 1, "count": 1, "dtype": "uint8"}
                with rasterio.io.DatasetWriter(memory.name, "w", geotiff_keys_flavor=flavour, **layout) as dataset:
                    if "gcps" in tags and "transform" not in tags:
                        points = [rasterio.control.GroundControlPoint(*point) for point in tags["gcps"]]
                        dataset.gcps = points, crs or rasterio.crs.CRS()
                    elif crs:
                        dataset.crs = crs
                    if "transform" in tags:
                        dataset.transform = rasterio.Affine(*tags["transform"])
                    dataset.update_tags(ns="RPC", **tags.get("rpcs", {}))
                with rasterio.io.DatasetReader(memory.name) as dataset:
                    is_kept = not crs or dataset.crs or dataset.gcps[1]
                if is_kept:
                    with tifffile.TiffFile(BytesIO(memory.getbuffer())) as tiff:
                        return page_tags(tiff.pages.first).get("geotiff", [])
    raise ValueError("GeoTIFF cannot hold the image's coordinate system; use Zarr (.zarr)")


def zarr_attributes(about: Description) -> dict[str, Any]:
    """Return the attributes of a bare array: its place as GeoZarr and GDAL spell it, and its steps."""
    tags = about.tags
    attributes: dict[str, Any] = {}
    if "crs" in tags:
        attributes |= {"proj:wkt2": tags["crs"], "_CRS": {"wkt": tags["crs"]}}
    if "transform" in tags:
        attributes |= {"spatial:transform": list(tags["transform"]), "spatial:dimensions": ["y", "x"]}
    if scale := tags.get("scale"):
        steps, units = zip(*(scale.get(axis, (None, None)) for axis in about.axes), strict=True)
        attributes |= {"voxel_size": list(steps), "units": list(units)}
    return attributes


def ome_zarr_attributes(about: Description, zarr_format: int) -> dict[str, Any]:
    """Return the attributes of an OME-Zarr label image of one level, which is its array "0"."""
    from yaozarrs import v04, v05

    scale, origin = about.tags.get("scale", {}), about.tags.get("origin", {})
    steps, units = zip(*(scale.get(axis, (1.0, None)) for axis in about.axes), strict=True)
    axes = [
        {"name": axis.lower(), "type": "time" if axis == "T" else "space", "unit": NAMES.get(unit)}
        for axis, unit in zip(about.axes, units, strict=True)
    ]
    moves: list[dict[str, Any]] = [{"type": "scale", "scale": list(steps)}]
    if np.any(translation := [origin.get(axis, 0.0) for axis in about.axes]):
        moves.append({"type": "translation", "translation": translation})
    pyramid = {"name": "labels", "axes": axes, "datasets": [{"path": "0", "coordinateTransformations": moves}]}
    model = (v05 if zarr_format == 3 else v04).LabelImage.model_validate({"multiscales": [pyramid], "image-label": {}})
    attributes = model.model_dump(mode="json", by_alias=True, exclude_none=True)
    return {"ome": attributes} if zarr_format == 3 else attributes
