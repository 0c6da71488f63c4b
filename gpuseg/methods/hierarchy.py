"""A tree of regions, built once and cut at any scale."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.checks import number, whole_number
from gpuseg.inputs import DataRange, Picture, open_picture
from gpuseg.inputs.arrays import take_array
from gpuseg.inputs.axes import check_spatial
from gpuseg.inputs.picture import without_constant_channels
from gpuseg.methods.nodes import region_bytes
from gpuseg.stages.filters.cues import find_cues
from gpuseg.stages.filters.sketch import sketch_of
from gpuseg.stages.regions.leaves import fine_regions, given_regions, present_pixels
from gpuseg.stages.regions.merge_down import paint_groups
from gpuseg.stages.regions.merge_tree import Merges, merge_regions
from gpuseg.stages.regions.region_graph import Borders, region_graph
from gpuseg.stages.regions.region_spectrum import spectral_strength

SPECTRAL_WEIGHT = 0.45
#: A merge's strength is the logistic function of its log price, which is 0.5 at MIDDLE and has this SPREAD.
MIDDLE, SPREAD = -0.2, 0.6
DEFAULT_THRESHOLD = 0.5


class Hierarchy:
    """Nested regions of one image. Make one with :func:`gpuseg.hierarchy`.

    Attributes
    ----------
    n_leaves : int
        The number of starting regions, which is the most that a cut can have.
    strengths : (merges,) NumPy array
        The strength of each merge, from 0 to 1, never falling. Pieces that a mask keeps apart are never merged.
    """

    def __init__(self, picture: Picture, leaves: Array, borders: Borders, merges: Merges, start_label: int) -> None:
        self._backend: Backend = picture.backend
        self._give_back: Callable[[Array], Any] = picture.give_back
        self._leaves, self._borders, self._merges, self._start_label = leaves, borders, merges, start_label
        self.n_leaves = merges.nodes
        # As float32 they are exactly the values of the contours.
        self.strengths = (1 / (1 + np.exp((MIDDLE - merges.height) / SPREAD))).astype(np.float32).astype(np.float64)
        self.strengths.flags.writeable = False

    def __repr__(self) -> str:
        return f"<Hierarchy of {self.n_leaves} regions, shape {self._leaves.shape}, on {self._backend.name}>"

    def cut(
        self, n_segments: int | None = None, *, threshold: float | None = None, start_label: int | None = None
    ) -> Any:
        """Return the regions at one scale. Each region of a cut lies inside one region of every coarser cut.

        Parameters
        ----------
        n_segments : int, optional
            Exactly this many regions, at most ``n_leaves``. A mask that leaves more pieces gives one region a piece.
        threshold : float, optional
            Keep only the boundaries stronger than this, from 0 to 1. It means the same in every image, and cuts
            from 0.1 to 0.85 are the useful ones. With neither argument, it is 0.5.
        start_label : int, optional
            The first region's label, if not the one that the hierarchy was given.

        Returns
        -------
        labels : (H, W) array of int32
            Connected regions in raster order of their first pixels, in an array of the image's kind.
        """
        start_label = self._start_label if start_label is None else whole_number("start_label", start_label)
        if n_segments is None:
            threshold = DEFAULT_THRESHOLD if threshold is None else number("threshold", threshold, most=1)
            merges = int(np.searchsorted(self.strengths, threshold, side="right"))
        elif threshold is not None:
            raise ValueError(f"n_segments={n_segments!r} and threshold={threshold!r} are both given; give only one")
        elif (merges := self.n_leaves - whole_number("n_segments", n_segments, least=1)) < 0 < self.n_leaves:
            raise ValueError(
                f"n_segments={n_segments} is more than the hierarchy's {self.n_leaves} leaves; "
                "ask for fewer, or build it from finer regions="
            )
        with self._backend.active():
            labels = paint_groups(self._backend, self._leaves, self._merges.groups(merges), start_label)
        return self._give_back(labels)

    def contours(self) -> Any:
        """Return the map of boundary strengths, as ``float32`` from 0 to 1 in the image's shape.

        A pixel holds the strength of the strongest boundary between it and the next pixel along any axis. So
        ``contours() > t`` marks the boundaries of ``cut(threshold=t)``, one pixel wide.
        """
        backend, (pixels, edge) = self._backend, self._borders
        with backend.active():
            strengths = backend.adopt(self.strengths.astype(np.float32).take(self._merges.closed_by))
            contours = backend.xp.zeros(self._leaves.size, np.float32)
            backend.xp.maximum.at(contours, pixels[:, 0], strengths.take(edge))
        return self._give_back(contours.reshape(self._leaves.shape))

    @property
    def linkage(self) -> np.ndarray:
        """The tree as a SciPy linkage matrix, of shape ``(n_leaves - 1, 4)``, whose distances are the strengths.

        Observation ``i`` is the ``i``-th region of ``cut(n_leaves)``. Pieces that a mask keeps apart join at 1.
        """
        from gpuseg.stages.regions.greedy import linkage_rows  # imports Numba

        pairs = self._merges.pairs
        apart = np.setdiff1d(np.arange(1, self.n_leaves, dtype=np.int32), pairs[:, 1])
        pairs = np.concatenate([pairs, np.column_stack([np.zeros_like(apart), apart])])
        return linkage_rows(pairs, np.concatenate([self.strengths, np.ones(len(apart))]))


def hierarchy(
    image: Any,
    *,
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

    A boundary's strength combines local contrast in colour and texture, the two regions' histograms, sizes and
    shapes, and the eigenvectors of the normalized cut. Large images are judged at about 160,000 pixels, and their
    boundaries then follow the full-resolution pixels.

    Parameters
    ----------
    image : (H, W) or (H, W, C) array, or a volume
        A NumPy, CuPy or PyTorch array, a PIL image or a :class:`gpuseg.io.Image`. It is not modified.
    regions : (H, W) array of int, optional
        The regions to start from, such as superpixels. Each connected piece of each value, 0 too, is a leaf.
        The default is a fine Felzenszwalb segmentation, of about a thousand regions in a photograph.
    boundaries : (H, W) array, optional
        Boundary strengths on any scale from 0 up, as from an edge detector. They replace the local contrast.
    spacing, channel_axis, mask, data_range, start_label, device
        Options common to all methods; see :mod:`gpuseg`.

    Returns
    -------
    Hierarchy
        Its ``cut`` gives labels, and its ``contours`` a map of boundary strengths.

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
    start_label = whole_number("start_label", start_label)
    picture = open_picture(image, channel_axis, mask, data_range, device, region_bytes, spacing)
    backend = picture.backend
    with backend.active():
        picture = without_constant_channels(picture)
        boundaries = None if boundaries is None else _boundary_map(picture, boundaries)
        sketch = sketch_of(picture)
        leaves = fine_regions(picture, sketch, 1, boundaries) if regions is None else given_regions(picture, regions)
        cues = find_cues(backend, sketch.planes)
        graph, borders = region_graph(backend, leaves, cues, len(picture.shape), boundaries, picture.spacing)
    graph = graph._replace(strength=graph.strength + SPECTRAL_WEIGHT * np.sqrt(spectral_strength(graph)))
    return Hierarchy(picture, leaves, borders, merge_regions(graph), start_label)


def _boundary_map(picture: Picture, boundaries: Any) -> Array:
    """Return a caller's map as ``float32`` from 0 to 1. Its values at missing pixels are ignored."""
    backend, given = picture.backend, take_array("boundaries", boundaries).array
    check_spatial("boundaries", given, picture.shape)
    values = backend.xp.where(present_pixels(picture), backend.adopt(given).astype(np.float64), 0.0)
    least, most = float(values.min()), float(values.max())  # host sync: two numbers
    if not 0 <= least <= most < np.inf:
        raise ValueError(f"boundaries runs from {least:g} to {most:g}; give finite strengths from 0 up")
    return (values / (most or 1)).astype(np.float32)
