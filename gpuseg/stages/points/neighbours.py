"""Exact nearest neighbours among points.

A distance is the root of the squared gaps, added up axis by axis in ``float64``. Every way of searching ranks by
that number and then by index, so all of them give the same bits.
"""

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.blas import serial_blas
from gpuseg.stages.points.grid import point_grid

FEW_AXES = 12  # with more, trees and grids rule out too little to beat matrix products
GRID_RUN = 16
PRODUCT_BLOCK = 1024


def nearest_neighbours(backend: Backend, points: Array, k: int, *, distinct: bool = False) -> tuple[Array, Array]:
    """Return the ``(n, k) int32`` indices and ``float64`` distances of each point's nearest others, nearest first.

    ``points`` is ``(n, d) float64``, within ±1e150. Equal distances are in order of index. With fewer than ``k``
    other points, there are only ``n - 1`` columns. ``distinct`` promises that no point is repeated, which saves a pass.
    """
    xp, k = backend.xp, max(min(k, len(points) - 1), 0)
    points = xp.ascontiguousarray(points)
    if not k:
        return xp.empty((len(points), 0), np.int32), xp.empty((len(points), 0))
    # Of equal points, those after the first k + 1 are no one's neighbours, and share those of the last one kept.
    stand_in = None if distinct else stand_ins(backend, points, k + 1)
    if stand_in is None:
        return _search(backend, points, k)
    is_kept = stand_in == xp.arange(len(points))
    kept = xp.flatnonzero(is_kept)  # host sync: one count
    indices, distances = _search(backend, points.take(kept, axis=0), k)
    rows = (xp.cumsum(is_kept) - 1).take(stand_in)
    return kept.astype(np.int32).take(indices).take(rows, axis=0), distances.take(rows, axis=0)


def stand_ins(backend: Backend, points: Array, copies: int) -> Array | None:
    """Return each point's own index or, after ``copies`` equal points, the index of the last of those.

    None means that no point has so many before it. Where hashes collide, a few more copies stand for themselves.
    """
    xp, (count, width) = backend.xp, points.shape
    hashes = xp.empty(count, np.int64)
    backend.launch("hash_points", count, points.view(np.uint64), width, hashes)
    ranked = hashes.take(order := backend.argsort(hashes))
    spare = xp.flatnonzero(ranked[copies:] == ranked[:-copies]) + copies  # host sync: one count
    if not len(spare):
        return None
    spare, last = order.take(spare), order.take(xp.searchsorted(ranked, ranked.take(spare)) + (copies - 1))
    stand_in = xp.arange(count)
    stand_in[spare] = xp.where((points.take(spare, axis=0) == points.take(last, axis=0)).all(axis=1), last, spare)
    return stand_in


def _search(backend: Backend, points: Array, k: int) -> tuple[Array, Array]:
    xp = backend.xp
    indices, distances = xp.zeros((len(points), k), np.int32), xp.full((len(points), k), np.inf)
    if points.shape[1] > FEW_AXES:
        _search_products(backend, points, indices, distances)
    elif not backend.search_tree(points, indices, distances):
        _search_grid(backend, points, indices, distances)
    return indices, distances


def _search_grid(backend: Backend, points: Array, indices: Array, distances: Array) -> None:
    grid, found = point_grid(backend, points, GRID_RUN), (indices.copy(), distances.copy())
    backend.launch("search_grid", len(points), grid.points, points.shape[1], *grid[1:], indices.shape[1], *found)
    indices[grid.order], distances[grid.order] = found


def _search_products(backend: Backend, points: Array, indices: Array, distances: Array) -> None:
    xp, (count, width) = backend.xp, points.shape
    centred = points - xp.median(points[:: max(count // 255, 1)], axis=0)
    # Centring, the products and the exact distance each err by at most about `width` roundings of the squared lengths.
    floors = (centred * centred).sum(axis=1) * (1 - 8 * (width + 8) * 2.0**-53) - 1e-300

    def search(band: slice) -> None:
        for first in range(0, count, PRODUCT_BLOCK):
            products = xp.ascontiguousarray(centred[first : first + PRODUCT_BLOCK] @ centred[band].T)
            block = band.start, first, len(products), products, floors
            lists = indices.shape[1], indices, distances
            backend.launch("screen_products", products.shape[1], *block, points, width, *lists)

    with serial_blas():
        backend.map(search, backend.bands(count, 2 * PRODUCT_BLOCK))
