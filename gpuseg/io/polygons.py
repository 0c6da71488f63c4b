"""Write regions as polygons, which GDAL traces and stores. Labels are taken a strip at a time."""

import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.checks import whole_number

from .errors import file_errors
from .gdal import gdal_settings
from .image import Image
from .like import as_image, describe
from .replacing import atomic_path
from .tables import check_name, host_columns, off_device, record_batch
from .xarrays import is_data_array

DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON"}
STRIP_PIXELS = 1 << 23


def write_polygons(
    path: str | os.PathLike[str],
    labels: Any,
    *,
    table: Mapping[str, Any] | None = None,
    like: Any = None,
    start_label: int = 1,
    stamp: str | None = None,
) -> None:
    """Write a feature for each region, along its pixels' edges. The file appears whole or not at all.

    A region whose parts join only at corners, or not at all, is a multipolygon.

    Parameters
    ----------
    path : str or path
        ``.gpkg`` or ``.geojson``. A file of that name is replaced, with all its layers.
    labels : (H, W) array of int
        NumPy, CuPy, PyTorch or xarray array. A memory map or a Zarr array is read in strips.
    table : dict of columns, optional
        The features' fields. Its column "label" says which regions to write. Without that column, row ``i`` is the
        region labelled ``start_label + i``.
    like : Image, path or xarray.DataArray, optional
        The image whose place on the map the polygons get. Without one, x and y are the column and the row.
    start_label : int
        Lesser labels are left out, unless the table names them.
    stamp : str, optional
        As for `write_table`.
    """
    path, start_label = check_name(path, DRIVERS), whole_number("start_label", start_label, least=-(2**62))
    like = labels if like is None and is_data_array(labels) else like
    labels = labels.pixels if isinstance(labels, Image) else labels
    labels = off_device(labels)
    labels = labels if hasattr(labels, "shape") else np.asarray(labels)
    if np.dtype(labels.dtype).kind not in "biu":
        raise TypeError(f"labels have dtype {labels.dtype}; give integers")
    if len(labels.shape) != 2 or not all(labels.shape):
        raise ValueError(f"labels have shape {tuple(labels.shape)}, and polygons are flat; give one plane")
    if np.ma.is_masked(labels):
        labels = labels.astype(np.int64).filled(-(2**63))  # which is left out
    with as_image(like) as image:
        tags = describe(image, tuple(labels.shape)).tags
    present, last_strips = _last_strips(labels)
    columns, rows = _rows_of(present, None if table is None else host_columns(table), start_label)
    with file_errors("write", path), gdal_settings() as rasterio, ExitStack() as stack:
        place = _placing(rasterio, tags, stack)
        features = _features(labels, present, np.where(rows >= 0, last_strips, -1), place)
        with atomic_path(path, stamp) as temporary:
            crs = rasterio.crs.CRS.from_wkt(tags["crs"]) if "crs" in tags else None
            crs = (
                rasterio.crs.CRS.from_epsg(4326) if "rpcs" in tags and not {"transform", "gcps"} & tags.keys() else crs
            )
            _store(temporary, path, crs, columns, ((rows[numbers], shapes) for numbers, shapes in features))


def _strips(labels: Any) -> Iterator[tuple[int, np.ndarray]]:
    height, width = labels.shape
    step = max(STRIP_PIXELS // width, 1)
    for top in range(0, height, step):
        yield top, np.asarray(labels[top : min(top + step, height), 0:width]).astype(np.int64)


def _last_strips(labels: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels that occur, and the last strip that has each."""
    found = [np.union1d(strip[:, 0], strip[:, 1:][strip[:, 1:] != strip[:, :-1]]) for _, strip in _strips(labels)]
    present, from_the_end = np.unique(np.concatenate(found)[::-1], return_index=True)
    return present, np.repeat(np.arange(len(found)), list(map(len, found)))[::-1][from_the_end]


def _rows_of(
    present: np.ndarray, columns: dict[str, np.ndarray] | None, start_label: int
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return the fields, and the row of each label that occurs, or -1 if it is left out."""
    columns = columns or {"label": present[present >= start_label]}
    if "label" not in columns:
        length = len(next(iter(columns.values())))
        if present[-1] - start_label >= length:
            raise ValueError(
                f'table has {length} rows, and labels reach {present[-1]}; add the rest, or a "label" column'
            )
        columns = {"label": np.arange(start_label, start_label + length)} | columns
    if columns["label"].dtype.kind not in "iu" or len(np.unique(columns["label"])) < len(columns["label"]):
        raise ValueError('the column "label" of table has repeats, or is not of integers; give each label one row')
    rows = np.full(len(present), -1)
    _, ours, theirs = np.intersect1d(present, columns["label"].astype(np.int64), True, return_indices=True)
    rows[ours] = theirs
    return columns, rows


def _placing(rasterio: Any, tags: dict[str, Any], stack: ExitStack) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function from ``(points, 2)`` columns and rows to the map."""
    height = 0.0
    if "transform" in tags or not {"gcps", "rpcs"} & tags.keys():
        a, b, c, d, e, f = tags.get("transform", (1, 0, 0, 0, 1, 0))
        return lambda at: np.stack([a * at[:, 0] + b * at[:, 1] + c, d * at[:, 0] + e * at[:, 1] + f], axis=1)
    if "gcps" in tags:
        model = rasterio.transform.GCPTransformer([rasterio.control.GroundControlPoint(*each) for each in tags["gcps"]])
    else:
        rpcs = rasterio.rpc.RPC.from_gdal(tags["rpcs"])
        model, height = rasterio.transform.RPCTransformer(rpcs), rpcs.height_off
    stack.enter_context(model)
    return lambda at: np.stack(model.xy(at[:, 1], at[:, 0], np.full(len(at), height), offset="ul"), axis=1)


def _features(
    labels: Any, present: np.ndarray, last_strips: np.ndarray, place: Callable[[np.ndarray], np.ndarray]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the regions that end in each strip, as places in ``present``, and their outlines as WKB."""
    import rasterio.features
    import shapely

    parts: dict[int, list[Any]] = defaultdict(list)
    for number, (top, strip) in enumerate(_strips(labels)):
        numbers, cut = np.searchsorted(present, strip).astype(np.int32), set(parts)
        # Parts that are joined by sides are valid polygons. Whole coordinates make their union exact.
        shift = rasterio.Affine.translation(0, top)
        for shape, value in rasterio.features.shapes(numbers, last_strips[numbers] >= 0, 4, shift):
            outer, *holes = map(np.array, shape["coordinates"])
            parts[int(value)].append(shapely.Polygon(outer, holes))
        ended, outlines = np.flatnonzero(last_strips == number), []
        for region in ended.tolist():
            own = parts.pop(region)
            if region in cut:
                outlines.append(shapely.simplify(shapely.union_all(own), 0))
            else:
                outlines.append(own[0] if len(own) == 1 else shapely.MultiPolygon(own))
        if outlines:
            yield ended, shapely.to_wkb(shapely.orient_polygons(shapely.transform(outlines, place)))


def _store(
    temporary: Path, path: Path, crs: Any, columns: dict[str, np.ndarray], features: Iterator[tuple[Any, Any]]
) -> None:
    import pyarrow
    import pyogrio

    def unused(name: str) -> str:
        return unused(f"{name}_") if name in map(str.lower, columns) else name

    driver, geometry, fields = DRIVERS[path.suffix.lower()], unused("geom"), record_batch(columns, True)
    schema, errors = fields.schema.append(pyarrow.field(geometry, pyarrow.binary())), []

    def batches() -> Iterator[Any]:
        try:
            for rows, shapes in features:
                yield fields.take(rows).append_column(geometry, pyarrow.array(shapes, pyarrow.binary()))
        except BaseException as error:  # GDAL would report it as its own, Ctrl-C too
            errors.append(error)

    code = crs and crs.to_epsg(confidence_threshold=100)
    options = {"FID": unused("fid"), "GEOMETRY_NAME": geometry}
    if driver == "GeoJSON":  # it names a coordinate system by a code, or else has longitudes and latitudes
        options = {"RFC7946": "YES", "COORDINATE_PRECISION": "12"} if crs and not code else {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided|.*(filename|file) extension")
        pyogrio.write_arrow(
            pyarrow.RecordBatchReader.from_batches(schema, batches()),
            str(temporary),
            layer="regions",
            driver=driver,
            geometry_name=geometry,
            geometry_type="Unknown",
            crs=f"EPSG:{code}" if code else crs.to_wkt() if crs else None,
            layer_options=options,
        )
    for error in errors:
        raise error
