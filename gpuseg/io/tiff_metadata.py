"""What a TIFF's tags and descriptions say: its resolution, its place, and the size of its voxels."""

import json
import math
import re
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from .errors import as_damage, captured_logs
from .limits import check_declared
from .units import scale_tags

# Pixel scale, tie points, transformation, the three tags of geographic keys, and RPC coefficients.
_GEOTIFF = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
_CENTIMETRE = 3


def page_tags(page: Any) -> dict[str, Any]:
    tags: dict[str, Any] = {}
    x, y = page.tags.valueof("XResolution"), page.tags.valueof("YResolution")
    if isinstance(x, tuple) and isinstance(y, tuple) and all(x + y):
        tags |= {"resolution": (x[0] / x[1], y[0] / y[1]), "resolution_unit": int(page.resolutionunit)}
    if (nodata := page.tags.valueof("GDAL_NODATA")) is not None:
        tags["nodata"] = nodata
    geotiff = [(tag.code, int(tag.dtype), tag.count, tag.value) for tag in page.tags if tag.code in _GEOTIFF]
    return tags | {"geotiff": geotiff} if geotiff else tags


def check_planes(tiff: Any) -> None:
    """Refuse a description of too many planes, for each of which tifffile would make an entry."""
    if tiff.is_ome:
        images = _ome_pixels(tiff.ome_metadata)
        listed = sum(int(each.get("PlaneCount", 0)) for image in images for each in image.iterfind("{*}TiffData"))
        planes = sum(math.prod(int(image.get(f"Size{axis}", 1)) for axis in "ZCT") for image in images)
        check_declared(planes=max(planes, listed))
    elif tiff.is_imagej:
        stated = tiff.imagej_metadata
        planes = math.prod(stated.get(name, 1) for name in ("frames", "slices", "channels"))
        check_declared(planes=max(planes, stated.get("images", 1)))
    elif (text := tiff.pages.first.shaped_description) and text.startswith("{"):
        check_declared(planes=math.prod(json.loads(text).get("shape", ())) // max(tiff.pages.first.size, 1))


def open_with_companion(path: Path, file: Any, stack: ExitStack) -> tuple[Any, list[Path]]:
    """Open a TIFF. If its OME metadata are in another file, it gets those of its own images, and that is listed."""
    from xml.etree import ElementTree

    import tifffile

    tiff = stack.enter_context(tifffile.TiffFile(file))
    if "BinaryOnly" not in (description := tiff.ome_metadata or ""):
        return tiff, []
    named = ElementTree.fromstring(description).iterfind("{*}BinaryOnly")
    companion = path.resolve().parent.joinpath(*(each.get("MetadataFile", "") for each in named))
    if not companion.is_file():
        return tiff, []
    if companion.suffix.lower() in (".ome", ".xml"):
        root = ElementTree.parse(companion).getroot()
    else:
        with tifffile.TiffFile(companion) as master:
            root = ElementTree.fromstring(master.ome_metadata or "<OME/>")
        root.set("UUID", "master")  # tifffile would look for the planes with the master's UUID in this file
        if root.find("{*}Image") is None:
            return tiff, []
    for image in root.findall("{*}Image"):
        if path.resolve().name not in _file_names(image):
            root.remove(image)
    file.seek(0)
    return stack.enter_context(tifffile.TiffFile(file, omexml=ElementTree.tostring(root, "unicode"))), [companion]


def ome_files(path: Path) -> list[Path]:
    """Return the other files that hold the planes or the metadata of an OME-TIFF."""
    with suppress(Exception), captured_logs(), ExitStack() as stack:  # reading it will name any damage
        tiff, companions = open_with_companion(path, stack.enter_context(path.open("rb")), stack)
        names = set().union(*map(_file_names, _ome_pixels(tiff.ome_metadata) if tiff.is_ome else ()))
        return companions + sorted(filter(Path.is_file, (path.resolve().parent / name for name in names - {path.name})))
    return []


def _file_names(image: Any) -> set[str]:
    return {each.get("FileName", "") for each in image.iterfind(".//{*}TiffData/{*}UUID")}


@lru_cache(maxsize=1)  # a plate has thousands of series
def _ome_pixels(description: str) -> list[Any]:
    from xml.etree import ElementTree

    with as_damage():
        return ElementTree.fromstring(description).findall("{*}Image/{*}Pixels")


def scale_of(tiff: Any, part: Any, index: int, shape: tuple[int, ...]) -> dict[str, Any]:
    """Return the tags for the steps of a file's series number ``index``, at a level with these rows and columns.

    Dots per inch are for printers, and state no step.
    """
    page, kind, unit = part.keyframe, getattr(part, "kind", None), "µm"
    x, y = page_tags(page).get("resolution", (1, 1))
    steps: dict[str, tuple[Any, Any]] = {}
    if kind == "ome":
        images = [each for each in _ome_pixels(tiff.ome_metadata) if each.find("{*}TiffData") is not None]
        stated = images[min(index, len(images) - 1)].attrib if images else {}
        steps = {
            axis: (stated.get(f"PhysicalSize{axis}"), stated.get(f"PhysicalSize{axis}Unit", "µm")) for axis in "ZYX"
        }
        steps["T"] = stated.get("TimeIncrement"), stated.get("TimeIncrementUnit", "s")
    elif tiff.is_imagej:
        stated = tiff.imagej_metadata
        if {"spacing", "unit"} & stated.keys():
            unit = stated.get("unit", "")
            steps = {"X": (1 / x, unit), "Y": (1 / y, stated.get("yunit", unit))}
            steps["Z"] = stated.get("spacing", 1), stated.get("zunit", unit)
        steps["T"] = stated.get("finterval"), stated.get("tunit", "s")
    elif kind == "shaped":
        steps = {axis: (step, None) for axis, step in tiff.shaped_metadata[0].get("gpuseg_spacing", {}).items()}
    elif tiff.is_svs and (found := re.search(r"\|\s*MPP\s*=\s*(\d*\.?\d+)", page.description)):
        steps = dict.fromkeys("YX", (found[1], "µm"))
    elif tiff.is_lsm:
        steps = {axis: (tiff.lsm_metadata.get(f"VoxelSize{axis}"), "m") for axis in "ZYX"}
    elif (tiff.is_ndpi or tiff.is_qpi or tiff.is_scn or tiff.is_bif) and page.resolutionunit == _CENTIMETRE:
        steps = {"X": (1e4 / x, "µm"), "Y": (1e4 / y, "µm")}
    for axis, finest, length in zip("YX", (page.imagelength, page.imagewidth), shape, strict=True):
        if axis in steps and steps[axis][0]:
            steps[axis] = float(steps[axis][0]) * (finest / length), steps[axis][1]
    return scale_tags(steps, unit)
