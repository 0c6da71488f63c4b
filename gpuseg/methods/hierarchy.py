"""A tree of regions, built once and cut at any scale."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gpuseg.backend import Array
from gpuseg.backend.devices import CPU
from gpuseg.checks import number, whole_number
from gpuseg.inputs import DataRange, Picture, open_picture
from gpuseg.inputs.picture import take_map, without_constant_channels
from gpuseg.methods.nodes import check_min_size, region_bytes
from gpuseg.stages.merging.lookup import lookup
from gpuseg.stages.regions.borders import crossings, distinct_pairs
from gpuseg.stages.regions.leaves import MIN_SIZE, fine_regions, given_regions, present_pixels, sketch_for
from gpuseg.stages.regions.markers import grow_markers
from gpuseg.stages.regions.merge_costs import given_boundaries_cost, object_cost
from gpuseg.stages.regions.merge_down import graph_of
from gpuseg.stages.regions.merge_tree import PRICE_STEPS, PRICE_ZERO, MergeTree
from gpuseg.stages.regions.merger import merge_tree
from gpuseg.stages.regions.splitting import split_to
from gpuseg.stages.tallies.columns import columns_of
from gpuseg.stages.tallies.runs import Stack
from gpuseg.stages.tallies.tally import Tally

#: A merge's strength rises from 0 to 1 with its price. It is 0.5 at a price of 0, and 0.85 at this price.
SPREAD = 3.0
DEFAULT_THRESHOLD = 0.5


class Hierarchy:
    """Nested regions of one image. Make one with :func:`gpuseg.hierarchy`.

    Attributes
    ----------
    n_leaves : int
        The number of starting regions.
    """

    def __init__(self, picture: Picture, leaves: Array, tree: MergeTree, colours: Array, start_label: int) -> None:
        self._backend, self._spacing, self._dims = picture.backend, picture.spacing, picture.dims
        self._give_back: Callable[[Array], Any] = picture.give_back
        self._leaves, self._tree, self._colours, self._start_label = leaves, tree, colours, start_label
        self.n_leaves = tree.leaves
        # Every device rounds a square root alike. As float32, the strengths are exactly the values of the contours.
        prices = (tree.heights - PRICE_ZERO) / PRICE_STEPS
        self._strengths = (0.5 + 0.5 * prices / self._backend.xp.sqrt(prices * prices + SPREAD**2)).astype(np.float32)

    def __repr__(self) -> str:
        return f"<Hierarchy of {self.n_leaves} regions, shape {self._leaves.shape}, on {self._backend.name}>"

    @cached_property
    def strengths(self) -> np.ndarray:
        """The strength of each merge, from 0 to 1, never falling. Pieces that a mask keeps apart are never merged."""
        with self._backend.active():
            strengths = CPU.adopt(self._strengths).astype(np.float64)
        strengths.flags.writeable = False
        return strengths

    def cut(
        self,
        n_segments: int | None = None,
        *,
        threshold: float | None = None,
        markers: Any = None,
        start_label: int | None = None,
    ) -> Any:
        """Return the regions at one scale, or those of some markers. Give at most one of the first three arguments.

        Each region of a cut by ``n_segments`` or ``threshold`` lies inside one region of every coarser such cut.

        Parameters
        ----------
        n_segments : int, optional
            Exactly this many regions. A mask that leaves more pieces gives one region a piece. Beyond ``n_leaves``,
            the largest leaves are split along a grid.
        threshold : float, optional
            Keep only the boundaries stronger than this, from 0 to 1. It means the same in every image, and cuts
            from 0.1 to 0.85 are the useful ones. With no argument, it is 0.5.
        markers : (H, W) array of int, optional
            Dots or scribbles, with 0 where unmarked. Every pixel gets the value of the marker that reaches it over the
            weakest boundaries, so mark the background too. Pixels that are left out, or that none reaches, get 0.
        start_label : int, optional
            The first region's label, if not the one that the hierarchy was given.

        Returns
        -------
        labels : (H, W) array of int32
            Connected regions in raster order of their first pixels, or the markers' values, in an array of the
            image's kind.
        """
        asked = {"n_segments": n_segments, "threshold": threshold, "markers": markers}
        if len(given := [name for name, value in asked.items() if value is not None]) > 1:
            raise ValueError(f"{given[0]} and {given[1]} are both given; give only one")
        if markers is not None and start_label is not None:
            raise ValueError(f"start_label={start_label!r} has no effect with markers, which keep their values")
        start_label = self._start_label if start_label is None else whole_number("start_label", start_label)
        with self._backend.active():
            if markers is not None:
                labels = self._cut_by_markers(markers)
            elif n_segments is not None:
                labels = self._cut_by_count(n_segments, start_label)
            else:
                threshold = DEFAULT_THRESHOLD if threshold is None else number("threshold", threshold, most=1)
                merges = int(self._backend.xp.count_nonzero(self._strengths.astype(np.float64) <= threshold))
                labels = lookup(self._backend, self._tree.labels(merges, start_label), self._leaves)
        return self._give_back(labels)

    def _cut_by_count(self, n_segments: Any, start_label: int) -> Array:
        if isinstance(n_segments, float | np.floating) and 0 < n_segments < 1:
            raise ValueError(f"n_segments={n_segments!r} is not a number of regions; use cut(threshold={n_segments})")
        count = whole_number("n_segments", n_segments, least=1)
        if not 0 < self.n_leaves < count:
            return lookup(self._backend, self._tree.labels(self.n_leaves - count, start_label), self._leaves)
        if count > (pixels := int(self._backend.xp.count_nonzero(self._leaves))):  # host sync: one count
            raise ValueError(f"n_segments={count} is more than the leaves have pixels; give at most {pixels}")
        return split_to(self._backend, self._leaves, count, self._spacing, start_label)

    def _cut_by_markers(self, markers: Any) -> Array:
        backend, given = self._backend, take_map("markers", markers, self._leaves.shape, self._dims)
        if given.dtype.kind == "f":
            raise TypeError(f"markers has dtype {given.dtype}; give integers, with 0 where unmarked")
        given = backend.adopt(given)
        least, most = int(given.min()), int(given.max())  # host sync: two numbers
        if least < 0 or not 0 < most < np.iinfo(np.int32).max:
            raise ValueError(f"markers runs from {least} to {most}; mark some pixels from 1 to 2³¹ - 2, and the rest 0")
        return grow_markers(self._tree, self._leaves, self._colours, given.astype(np.int32, order="C"), self._spacing)

    def contours(self) -> Any:
        """Return the map of boundary strengths, as ``float32`` from 0 to 1 in the image's shape.

        A pixel holds the strength of the strongest boundary between it and the next pixel along any axis. So
        ``contours() > t`` marks the boundaries of ``cut(threshold=t)``, one pixel wide.
        """
        backend = self._backend
        with backend.active():
            found = crossings(backend, self._leaves, 1)
            pairs, pair_of = distinct_pairs(backend, found.regions, self.n_leaves + 1)
            strengths = self._strengths.take(self._tree.joined_by(pairs))
            contours = backend.xp.zeros(self._leaves.size, np.float32)
            backend.xp.maximum.at(contours, found.pixels[:, 0], strengths.take(pair_of))
        return self._give_back(contours.reshape(self._leaves.shape))

    @property
    def linkage(self) -> np.ndarray:
        """The tree as a SciPy linkage matrix, of shape ``(n_leaves - 1, 4)``, whose distances are the strengths.

        Observation ``i`` is the ``i``-th region of ``cut(n_leaves)``. Pieces that a mask keeps apart join at 1.
        """
        return self._linkage.copy()

    @cached_property
    def _linkage(self) -> np.ndarray:
        from gpuseg.stages.regions.dendrogram import linkage_rows  # imports Numba

        with self._backend.active():
            parent, order = CPU.adopt(self._tree.parent), CPU.adopt(self._tree.order)
        roots = np.flatnonzero(parent == np.arange(len(parent)))[1:]
        pairs = np.concatenate([np.column_stack([order, parent[order]]), np.column_stack([roots[:-1], roots[1:]])])
        return linkage_rows(pairs - 1, np.concatenate([self.strengths, np.ones(len(roots[1:]))]))

    def boxes(self) -> np.ndarray:
        """Return the bounding box of every node of :attr:`linkage`: the leaves, and then the merges.

        A row of the ``(2 * n_leaves - 1, 2 * axes)`` NumPy array holds the first index along each axis, and then one
        more than the last, as scikit-image's ``bbox`` does.
        """
        from gpuseg.stages.regions.dendrogram import enclose  # imports Numba

        backend, count, axes = self._backend, self.n_leaves, self._leaves.ndim
        boxes = np.empty((count + len(self._linkage), 2 * axes), np.int64)
        with backend.active():
            tally = Tally(backend, count, axes, 0, ["bbox"])
            tally.add(Stack(backend, self._leaves[(None,) * (4 - axes)], 1, np.array([0, count])), None, None)
            sides = columns_of(tally, backend.xp.arange(count), ["bbox"], (1,) * axes, [])
            boxes[:count] = CPU.adopt(backend.xp.stack(list(sides.values()), axis=1))
        enclose(self._linkage[:, :2].astype(np.int64), boxes)
        return boxes

    def mask(self, node: int) -> Any:
        """Return True for the pixels of one node, numbered as in :meth:`boxes`, in an array of the image's kind."""
        if not self.n_leaves:
            raise ValueError(f"node={node!r} is not in the tree, which has none because every pixel is left out")
        node = whole_number("node", node, most=2 * self.n_leaves - 2)
        (start, stop), places = self._spans[node], self._spans[: self.n_leaves, 0]
        with self._backend.active():
            inside = self._backend.adopt(np.concatenate([[0], (start <= places) & (places < stop)]).astype(np.int32))
            return self._give_back(lookup(self._backend, inside, self._leaves) != 0)

    @cached_property
    def _spans(self) -> np.ndarray:
        from gpuseg.stages.regions.dendrogram import leaf_spans  # imports Numba

        return leaf_spans(self._linkage[:, :2].astype(np.int64), self._linkage[:, 3].astype(np.int64))


def hierarchy(
    image: Any,
    *,
    min_size: int = MIN_SIZE,
    regions: Any = None,
    boundaries: Any = None,
    spacing: Sequence[float] | None = None,
    channel_axis: int | str | None = "auto",
    mask: Any = None,
    data_range: DataRange = None,
    start_label: int = 1,
    device: str = "auto",
) -> Hierarchy:
    """Build a tree of regions, by merging fine ones across their weakest boundaries.

    A boundary's strength combines contrast in colour and texture, at the scale that suits its two regions, with their
    histograms, sizes and shapes. A plain object that stands out from its surroundings is kept, however small its share
    of the image. The tree is the same on every device and thread count.

    Parameters
    ----------
    image : (H, W) or (H, W, C) array, or a volume
        A NumPy, CuPy or PyTorch array, a PIL image or a :class:`gpuseg.io.Image`. It is not modified.
    min_size : int
        The smallest object to keep, in pixels. Raising it speeds up a large image, which is then judged on a
        smaller copy.
    regions : (H, W) array of int, optional
        The regions to start from, such as superpixels. Each connected piece of each value, 0 too, is a leaf.
        The default is a fine Felzenszwalb segmentation.
    boundaries : (H, W) array, optional
        Boundary strengths on any scale from 0 up, as from an edge detector. They replace the local contrast.
    spacing, channel_axis, mask, data_range, start_label, device
        Options common to all methods; see :mod:`gpuseg`.

    Returns
    -------
    Hierarchy
        Its ``cut`` gives labels, its ``contours`` a map of boundary strengths, and its ``boxes`` object proposals.

    References
    ----------
    Arbeláez, Maire, Fowlkes and Malik, "Contour Detection and Hierarchical Image Segmentation", TPAMI 2011.

    Examples
    --------
    >>> tree = hierarchy([[0, 0, 90, 90, 250, 250]] * 2, regions=[[1, 1, 2, 2, 3, 3]] * 2)
    >>> tree.cut(2)
    array([[1, 1, 1, 1, 2, 2],
           [1, 1, 1, 1, 2, 2]], dtype=int32)
    """
    start_label, min_size = whole_number("start_label", start_label), check_min_size(min_size, regions)
    picture = open_picture(image, channel_axis, mask, data_range, device, region_bytes, spacing)
    with picture.backend.active():
        picture = without_constant_channels(picture)
        boundaries = None if boundaries is None else _boundary_map(picture, boundaries)
        sketch = sketch_for(picture, min_size)
        if regions is None:
            leaves = fine_regions(picture, sketch, min_size, boundaries=boundaries)
        else:
            leaves = given_regions(picture, regions)
        graph = graph_of(picture, sketch, leaves, boundaries=boundaries)
        colours, cost = graph.mean_colours(), object_cost() if boundaries is None else given_boundaries_cost()
        return Hierarchy(picture, leaves, merge_tree(picture.backend, graph, cost), colours, start_label)


def _boundary_map(picture: Picture, boundaries: Any) -> Array:
    """Return a caller's map as ``float32`` from 0 to 1. Its values at missing pixels are ignored."""
    backend, given = picture.backend, take_map("boundaries", boundaries, picture.shape, picture.dims)
    values = backend.xp.where(present_pixels(picture), backend.adopt(given).astype(np.float64), 0.0)
    least, most = float(values.min()), float(values.max())  # host sync: two numbers
    if not 0 <= least <= most < np.inf:
        raise ValueError(f"boundaries runs from {least:g} to {most:g}; give finite strengths from 0 up")
    return (values / (most or 1)).astype(np.float32)
