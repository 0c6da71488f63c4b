"""Rasters as GDAL writes them, and the check that a file reads the same whole and in parts."""

from pathlib import Path

import numpy as np
import rasterio
import tifffile
from numpy.testing import assert_array_equal

from gpuseg.io import open_image, read_image

PLACE = {"crs": "EPSG:32621", "transform": rasterio.Affine(30, 0, 735_000, 0, -30, -2_800_000)}
QUADRANTS = np.kron(np.arange(4).reshape(2, 2), np.ones((24, 32), int))


def bands(count, dtype="u2", step=300):
    """Return four noisy quadrants, as (bands, rows, columns)."""
    noise = np.random.default_rng(count).integers(0, 4, (count, *QUADRANTS.shape))
    return (step // 3 + step * QUADRANTS + noise).astype(dtype)


def save(path, data, driver="GTiff", **options):
    if driver == "JP2OpenJPEG":
        options |= {"reversible": True, "quality": 100}
    layout = dict(zip(("count", "height", "width"), data.shape, strict=True))
    with rasterio.open(path, "w", driver=driver, dtype=data.dtype, **layout, **PLACE | options) as dataset:
        dataset.write(data)
    return path


def save_ome_set(volume, companion=None):
    """Write each slice of a ``uint16`` volume to a file of its own: 0.tif, 1.tif and so on.

    With the name of a ``companion``, the metadata are in that file alone. It may be 0.tif.
    """
    depth, rows, columns = volume.shape
    planes = [f'<TiffData FirstZ="{z}" IFD="0"><UUID FileName="{z}.tif">{z}</UUID></TiffData>' for z in range(depth)]
    sizes = f'DimensionOrder="XYZCT" Type="uint16" SizeX="{columns}" SizeY="{rows}" SizeZ="{depth}" SizeC="1" SizeT="1"'
    steps = " ".join(f'PhysicalSize{axis}="3"' for axis in "XYZ")
    body = f"<Image><Pixels {sizes} {steps}>{''.join(planes)}</Pixels></Image>"
    first = body if companion == "0.tif" else None
    if companion:
        other = body.replace(".tif", "-other.tif")
        Path(companion).write_text(f'<OME xmlns="urn:ome" UUID="all">{other}{body}</OME>')
        body = f'<BinaryOnly MetadataFile="{companion}" UUID="all"/>'
    for z, plane in enumerate(volume):
        text = f'<?xml version="1.0"?><OME UUID="{z}">{first if first and not z else body}</OME>'
        tifffile.imwrite(f"{z}.tif", plane, description=text, metadata=None)


def read_both_ways(path, **options):
    """Return a file's image, having seen that slices of the opened file have the same pixels and mask."""
    image = read_image(path, **options)
    with open_image(path, **options) as opened:
        assert (opened.shape, opened.pixels.dtype) == (image.shape, image.pixels.dtype)
        assert (opened.channel_axis, opened.spacing, opened.tags) == (image.channel_axis, image.spacing, image.tags)
        spatial = image.shape[:-1] if image.channel_axis == -1 else image.shape
        for box in (tuple(slice(n // 3, n - n // 4) for n in spatial), tuple(slice(0, n, 2) for n in spatial)):
            part = opened.pixels[box]
            assert_array_equal(np.ma.getdata(part), image.pixels[box], strict=True)
            kept = ~np.ma.getmaskarray(part).reshape(*part.shape[: len(box)], -1).any(axis=-1)
            kept &= True if opened.mask is None else opened.mask[box]
            assert_array_equal(kept, True if image.mask is None else image.mask[box])
    return image
