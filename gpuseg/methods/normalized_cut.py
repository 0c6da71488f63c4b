"""Shi and Malik's normalized cuts of an image, on a graph of its regions or of its pixels."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.devices import CPU
from gpuseg.checks import one_of, whole_number
from gpuseg.inputs import DataRange, Picture, open_picture
from gpuseg.stages import spectral
from gpuseg.stages.filters.cues import find_cues
from gpuseg.stages.filters.sketch import sketch_of
from gpuseg.stages.regions.leaves import connected_pieces, fine_regions, given_regions, present_pixels
from gpuseg.stages.regions.merge_down import check_n_segments, enough_regions, merge_down, paint_groups, sketch_cells
from gpuseg.stages.regions.merge_tree import merge_regions
from gpuseg.stages.regions.pixel_graph import PixelOptions, pixel_graph, pixel_options
from gpuseg.stages.regions.region_graph import RegionGraph, linked_groups, region_graph
from gpuseg.stages.regions.region_spectrum import NODES, Sharpness, coarsened, region_affinity

#: The default ``max_ncut`` for each kind of node.
MAX_NCUT = {"regions": 0.0013, "pixels": 1e-5}
SHARPNESS = Sharpness(strength=2.25, unlikeness=5.0, speck=1.5e-4)
NODES_PER_SEGMENT = 4


class Nodes(NamedTuple):
    """An image's graph."""

    #: ``int32``: each pixel's node, from 1, or 0 if it is left out.
    of_pixel: Array
    #: The backend that holds ``affinity``.
    backend: Backend
    affinity: Any
    #: None if the nodes are pixels.
    regions: RegionGraph | None


def normalized_cut(
    image: Any,
    n_segments: int | None = None,
    *,
    nodes: str = "regions",
    regions: Any = None,
    radius: float = 1,
    affinity: str = "contour",
    sigma_color: float | None = None,
    sigma_space: float = 4,
    spacing: Sequence[float] | None = None,
    channel_axis: int | str | None = "auto",
    mask: Any = None,
    data_range: DataRange = None,
    start_label: int = 1,
    device: str = "auto",
    **cutting: Any,
) -> Any:
    """Segment an image by cutting its graph where the links are weak for the size of the parts.

    Parameters
    ----------
    image : (H, W) or (H, W, C) array, or a volume
        A NumPy, CuPy or PyTorch array, a PIL image or a :class:`gpuseg.io.Image`. It is not modified.
    n_segments : int, optional
        Exactly this many regions, or one for each piece that a mask leaves, if those are more.
        By default, two-way cuts go on while they cost less than ``max_ncut``.
    nodes : "regions" or "pixels"
        What the graph is made of. Small regions are both faster and better.
    regions : (H, W) array of int, optional
        Your own superpixels, for ``nodes="regions"``. Each connected piece of each value, 0 too, is a node.
    radius, affinity, sigma_color, sigma_space
        For ``nodes="pixels"``; see :func:`gpuseg.graph.pixel_affinity`.
    spacing, channel_axis, mask, data_range, start_label, device
        Options common to all methods; see :mod:`gpuseg`.
    **cutting
        ``method``, ``criterion``, ``split``, ``max_ncut`` and the other options of
        :func:`gpuseg.graph.normalized_cut`. Raise ``max_ncut`` for more regions: its default here is 0.0013
        for regions and 1e-5 for pixels.

    Returns
    -------
    labels : (H, W) array of int32
        Connected regions, numbered from ``start_label`` in raster order of their first pixels.
        The array is of the image's kind, on the image's device.

    References
    ----------
    J. Shi and J. Malik, "Normalized Cuts and Image Segmentation", TPAMI 22(8), 2000.

    Examples
    --------
    >>> normalized_cut([[10, 12, 11, 200, 201, 199], [11, 10, 12, 199, 200, 202]], 2)
    array([[1, 1, 1, 2, 2, 2],
           [1, 1, 1, 2, 2, 2]], dtype=int32)
    """
    start_label = whole_number("start_label", start_label)
    linking = _linking(nodes, regions, PixelOptions(radius, affinity, sigma_color, sigma_space))
    picture = open_picture(image, channel_axis, mask, data_range, device, _KEPT_BYTES[nodes], spacing)
    with picture.backend.active():
        n_segments = None if n_segments is None else check_n_segments(picture, n_segments)
        options = spectral.cut_options(n_segments, **{"max_ncut": MAX_NCUT[nodes], **cutting})
        graph = _pixel_nodes(picture, linking) if linking else _region_nodes(picture, regions, n_segments)
        if graph is None:
            labels = paint_groups(
                picture.backend, picture.backend.xp.zeros(picture.shape, np.int32), np.zeros(0), start_label
            )
        elif graph.regions is None:
            labels = _cut_pixels(picture, graph, n_segments, options, start_label)
        else:
            groups = _cut_regions(graph.regions, graph.affinity, n_segments, options)
            labels = paint_groups(picture.backend, graph.of_pixel, groups, start_label)
    return picture.give_back(labels)


def image_eigenvectors(
    image: Any,
    k: int,
    *,
    nodes: str = "regions",
    regions: Any = None,
    radius: float = 1,
    affinity: str = "contour",
    sigma_color: float | None = None,
    sigma_space: float = 4,
    criterion: str = "normalized_cut",
    tol: float = 0.01,
    spacing: Sequence[float] | None = None,
    channel_axis: int | str | None = "auto",
    mask: Any = None,
    data_range: DataRange = None,
    device: str = "auto",
) -> tuple[Any, Any]:
    """Return the eigenvectors of the graph that :func:`normalized_cut` cuts, as pictures.

    Parameters
    ----------
    image, nodes, regions, radius, affinity, sigma_color, sigma_space, spacing, channel_axis, mask, data_range, device
        As for :func:`normalized_cut`.
    k : int
        How many, best first, with the trivial one included.
    criterion, tol
        As for :func:`gpuseg.graph.eigenvectors`.

    Returns
    -------
    values : (k,) array of float64
    pictures : (k, H, W) array of float32
        NaN where a pixel is left out. Both arrays are of the image's kind, on the image's device.
    """
    k, options = whole_number("k", k, least=1), spectral.cut_options(None, criterion=criterion, tol=tol)
    linking = _linking(nodes, regions, PixelOptions(radius, affinity, sigma_color, sigma_space))
    picture = open_picture(
        image, channel_axis, mask, data_range, device, lambda *sizes: _KEPT_BYTES[nodes](*sizes) + 4 * k, spacing
    )
    backend, xp = picture.backend, picture.backend.xp
    with backend.active():
        graph = _pixel_nodes(picture, linking) if linking else _region_nodes(picture, regions, k)
        if graph is None or k > graph.affinity.shape[0]:
            raise ValueError(f"k={k} is more than the image has pixels present; ask for fewer")
        values, vectors = spectral.eigenvectors(graph.backend, graph.affinity, k, criterion=criterion, tol=options.tol)
        table = xp.concatenate([xp.full((k, 1), np.nan), backend.adopt(vectors).T], axis=1).astype(np.float32)
        values, pictures = backend.adopt(values), table.take(graph.of_pixel, axis=1)
    return picture.give_back(values), picture.give_back(pictures)


_KEPT_BYTES = {
    "regions": lambda axes, channels: 48 if axes == 2 else 64 + 8 * channels,
    "pixels": lambda axes, channels: 72 * axes + 24 * channels,  # the solver checks its own need
}


def _linking(nodes: Any, regions: Any, given: PixelOptions) -> PixelOptions | None:
    """Return how pixels are linked, or None for regions. The other kind of node's options are refused."""
    options = pixel_options(*given)
    if one_of("nodes", nodes, MAX_NCUT) == "pixels":
        if regions is not None:
            raise ValueError("regions= has no effect with nodes='pixels'; leave out one of the two")
        return options
    for name, value in given._asdict().items():
        if value != PixelOptions._field_defaults[name]:
            raise ValueError(f"{name}={value!r} has no effect with nodes='regions'; add nodes='pixels'")
    return None


def _region_nodes(picture: Picture, regions: Any, n_segments: int | None) -> Nodes | None:
    backend, axes, wanted = picture.backend, len(picture.shape), n_segments or 1
    sketch = sketch_of(picture, sketch_cells(n_segments))
    given = None if regions is None else given_regions(picture, regions)
    labels, found = enough_regions(
        backend, lambda fineness: fine_regions(picture, sketch, fineness) if given is None else given, wanted, axes
    )
    if not found:
        return None
    graph, _ = region_graph(backend, labels, find_cues(backend, sketch.planes), axes, spacing=picture.spacing)
    if given is None and found > (few := max(NODES, NODES_PER_SEGMENT * wanted)):
        graph, groups = coarsened(graph, few)
        labels = paint_groups(backend, labels, groups, 1)
    return Nodes(labels, CPU, region_affinity(graph, SHARPNESS), graph)


def _cut_regions(graph: RegionGraph, affinity: Any, n_segments: int | None, options: spectral.CutOptions) -> np.ndarray:
    """Return each node's segment: clusters, split into connected pieces, and merged until few enough."""
    if n_segments and n_segments <= linked_groups(len(graph.size), graph.ends).max() + 1:
        return linked_groups(len(graph.size), graph.ends)
    clusters = spectral.cut(CPU, affinity, n_segments, options, weights=graph.size).take(graph.ends)
    pieces = linked_groups(len(graph.size), graph.ends[clusters[:, 0] == clusters[:, 1]])
    if n_segments is None or pieces.max() < n_segments:
        return pieces
    return merge_regions(graph.condensed(pieces), n_segments).groups().take(pieces)


def _pixel_nodes(picture: Picture, linking: PixelOptions) -> Nodes | None:
    backend, xp, present = picture.backend, picture.backend.xp, present_pixels(picture).ravel()
    of_pixel, affinity = xp.cumsum(present, dtype=np.int32) * present, pixel_graph(picture, linking)
    if not (count := int(of_pixel.max())):  # host sync: one count
        return None
    if count < math.prod(picture.shape):
        starts = xp.concatenate([affinity.indptr.take(xp.flatnonzero(present)), affinity.indptr[-1:]])
        parts = affinity.data, of_pixel.take(affinity.indices) - 1, starts
        affinity = backend.sparse.csr_array(parts, shape=(count, count))
    return Nodes(of_pixel.reshape(picture.shape), backend, affinity, None)


def _cut_pixels(
    picture: Picture, graph: Nodes, n_segments: int | None, options: spectral.CutOptions, start_label: int
) -> Array:
    backend, xp = picture.backend, picture.backend.xp
    clusters = spectral.cut(backend, graph.affinity, n_segments, options)
    pieces = connected_pieces(backend, xp.concatenate([xp.zeros(1, np.int32), clusters + 1]).take(graph.of_pixel), 1)
    if n_segments is None:  # as many regions as clusters: a cut by a threshold leaves specks beside it
        n_segments = int(clusters.max()) + 1  # host sync: one count
    return merge_down(picture, n_segments, lambda _: pieces, start_label=start_label)
