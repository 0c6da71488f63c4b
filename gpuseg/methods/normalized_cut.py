"""Shi and Malik's normalized cuts of an image, on a graph of its regions or of its pixels."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.devices import CPU
from gpuseg.checks import whole_number
from gpuseg.inputs import DataRange, Picture, open_picture, reopen
from gpuseg.methods.nodes import KEPT_BYTES, RegionNodes, check_linking, pixel_nodes, region_nodes
from gpuseg.stages import spectral
from gpuseg.stages.regions import region_cut
from gpuseg.stages.regions.leaves import MIN_SIZE
from gpuseg.stages.regions.merge_down import check_n_segments, count_present, merge_down
from gpuseg.stages.regions.pieces import connected_pieces
from gpuseg.stages.regions.pixel_graph import PixelOptions

#: The default ``max_ncut`` for each kind of node.
MAX_NCUT = {"regions": 0.0013, "pixels": 1e-5}


def normalized_cut(
    image: Any,
    n_segments: int | None = None,
    *,
    nodes: str = "regions",
    regions: Any = None,
    min_size: int = MIN_SIZE,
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
    min_size : int
        For ``nodes="regions"``: the smallest object to keep, in pixels. Raising it speeds up a large image.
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
    linking = check_linking(nodes, regions, min_size, PixelOptions(radius, affinity, sigma_color, sigma_space))
    picture = open_picture(image, channel_axis, mask, data_range, device, KEPT_BYTES[nodes], spacing)
    with picture.backend.active():
        n_segments, options = _check_cut(picture, n_segments, nodes, cutting)
        labels = _cut(picture, _Graphing(linking, regions, min_size), n_segments, options, start_label)[0]
    return picture.give_back(labels)


def image_eigenvectors(
    image: Any,
    k: int,
    *,
    nodes: str = "regions",
    regions: Any = None,
    min_size: int = MIN_SIZE,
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
    image, nodes, regions, min_size, radius, affinity, sigma_color, sigma_space
        As for :func:`normalized_cut`.
    k : int
        How many, best first, with the trivial one included.
    criterion, tol
        As for :func:`gpuseg.graph.eigenvectors`.
    spacing, channel_axis, mask, data_range, device
        Options common to all methods; see :mod:`gpuseg`.

    Returns
    -------
    values : (k,) array of float64
    pictures : (k, H, W) array of float32
        NaN where a pixel is left out. Both arrays are of the image's kind, on the image's device.
    """
    k, options = whole_number("k", k, least=1), spectral.cut_options(None, criterion=criterion, tol=tol)
    linking = check_linking(nodes, regions, min_size, PixelOptions(radius, affinity, sigma_color, sigma_space))
    picture = open_picture(image, channel_axis, mask, data_range, device, _bytes_with_vectors(nodes, k), spacing)
    with picture.backend.active():
        if k > count_present(picture):
            raise ValueError(f"k={k} is more than the image has pixels present; ask for fewer")
        values, pictures = _eigenpairs(picture, _Graphing(linking, regions, min_size).solvable(picture, k), k, options)
    return picture.give_back(values), picture.give_back(pictures)


def cut_and_eigenvectors(
    picture: Picture,
    k: int,
    *,
    n_segments: int | None,
    nodes: str,
    regions: Any,
    min_size: int,
    spacing: Any,
    start_label: int,
    **rest: Any,
) -> tuple[Any, Any]:
    """Return :func:`normalized_cut`'s labels, and up to ``k`` of :func:`image_eigenvectors`' pictures of its graph."""
    linking = check_linking(nodes, regions, min_size, PixelOptions(*map(rest.pop, PixelOptions._fields)))
    picture = reopen(picture, _bytes_with_vectors(nodes, k), spacing)
    with picture.backend.active():
        n_segments, options = _check_cut(picture, n_segments, nodes, rest)
        graphing, k = _Graphing(linking, regions, min_size), min(k, count_present(picture))
        labels, graph = _cut(picture, graphing, n_segments, options, start_label, keep_graph=True)
        if not k:
            return picture.give_back(labels), []
        if graph is None or graph.affinity.shape[0] < k:
            graph = graphing.solvable(picture, k)
        return picture.give_back(labels), picture.give_back(_eigenpairs(picture, graph, k, options)[1])


class _Graphing(NamedTuple):
    """The options that choose the graph."""

    linking: PixelOptions | None
    regions: Any
    min_size: int

    def coarsened(
        self, picture: Picture, n_segments: int | None, options: spectral.CutOptions
    ) -> tuple[RegionNodes, region_cut.Coarse]:
        nodes = region_nodes(picture, self.regions, self.min_size, n_segments)
        if self.regions is None:
            region_cut.coarsen(nodes.merger, n_segments, options)
        return nodes, region_cut.coarse_graph(nodes.merger, len(picture.shape))

    def solvable(self, picture: Picture, k: int) -> "_Solvable":
        """Return the graph with at least ``k`` nodes."""
        if self.linking:
            return _Solvable(picture.backend, *pixel_nodes(picture, self.linking))
        return _on_host(*self.coarsened(picture, k, spectral.CutOptions()))


class _Solvable(NamedTuple):
    #: The backend that holds ``affinity``.
    backend: Backend
    #: ``int32``: each pixel's node, from 1, or 0 if it is left out.
    of_pixel: Array
    affinity: Any


def _on_host(nodes: RegionNodes, coarse: region_cut.Coarse) -> _Solvable:
    return _Solvable(CPU, region_cut.node_labels(nodes.merger, coarse, nodes.leaves), coarse.affinity)


def _bytes_with_vectors(nodes: str, k: int) -> Callable[[int, int], int]:
    return lambda axes, channels: KEPT_BYTES[nodes](axes, channels) + 4 * k


def _eigenpairs(picture: Picture, graph: _Solvable, k: int, options: spectral.CutOptions) -> tuple[Array, Array]:
    backend, xp = picture.backend, picture.backend.xp
    values, vectors = spectral.eigenvectors(
        graph.backend, graph.affinity, k, criterion=options.criterion, tol=options.tol
    )
    table = xp.concatenate([xp.full((k, 1), np.nan), backend.adopt(vectors).T], axis=1).astype(np.float32)
    return backend.adopt(values), table.take(graph.of_pixel, axis=1)


def _check_cut(
    picture: Picture, n_segments: Any, nodes: str, cutting: dict[str, Any]
) -> tuple[int | None, spectral.CutOptions]:
    n_segments = None if n_segments is None else check_n_segments(picture, n_segments)
    return n_segments, spectral.cut_options(n_segments, **{"max_ncut": MAX_NCUT[nodes], **cutting})


def _cut(
    picture: Picture,
    graphing: _Graphing,
    n_segments: int | None,
    options: spectral.CutOptions,
    start_label: int,
    keep_graph: bool = False,
) -> tuple[Array, _Solvable | None]:
    """Return the labels, and with ``keep_graph``, the graph whose eigenvectors were used, if any were."""
    if not count_present(picture):
        return picture.backend.xp.full(
            picture.shape, start_label - 1, np.int32 if start_label <= 2**31 else np.int64
        ), None
    if graphing.linking:
        graph = graphing.solvable(picture, 1)
        return _cut_pixels(picture, graph, n_segments, options, start_label), graph
    if n_segments and region_cut.cuts_by_merging(n_segments, options):
        nodes, kept = region_nodes(picture, graphing.regions, graphing.min_size, n_segments), None
        region_cut.merge_by_ncut(nodes.merger, n_segments)
    else:
        nodes, coarse = graphing.coarsened(picture, n_segments, options)
        kept = _on_host(nodes, coarse) if keep_graph else None
        region_cut.cut_coarse(nodes.merger, coarse, n_segments, options)
    return region_cut.merged_labels(nodes.merger, nodes.leaves, start_label), kept


def _cut_pixels(
    picture: Picture, graph: _Solvable, n_segments: int | None, options: spectral.CutOptions, start_label: int
) -> Array:
    backend, xp = picture.backend, picture.backend.xp
    clusters = spectral.cut(backend, graph.affinity, n_segments, options)
    pieces = connected_pieces(backend, xp.concatenate([xp.zeros(1, np.int32), clusters + 1]).take(graph.of_pixel), 1)
    if n_segments is None:  # as many regions as clusters: a cut by a threshold leaves specks beside it
        n_segments = int(clusters.max()) + 1  # host sync: one count
    return merge_down(picture, n_segments, lambda _: pieces, start_label=start_label)
