"""What must hold of any labels, by SciPy's own connected components."""

import numpy as np
from numpy.testing import assert_array_equal
from scipy import ndimage


def count_pieces(present, connectivity):
    return ndimage.label(present, ndimage.generate_binary_structure(present.ndim, connectivity))[1]


def assert_regions(labels, present, count, connectivity):
    """There are ``count`` connected regions, from 1 in raster order, and they cover exactly the pixels present."""
    assert labels.dtype == np.int32
    assert_array_equal(labels > 0, present)
    names, first = np.unique(labels[present], return_index=True)
    assert_array_equal(names, np.arange(1, count + 1))
    assert (np.diff(first) > 0).all()
    for name, box in enumerate(ndimage.find_objects(labels), start=1):
        assert count_pieces(labels[box] == name, connectivity) == 1


def objects_found(labels, truth):
    """Count the objects, labelled from 1, that some region overlaps by more than half of their union."""
    pairs, overlaps = np.unique(np.stack([labels[truth > 0], truth[truth > 0]]), axis=1, return_counts=True)
    sizes = np.bincount(labels.ravel())[pairs[0]] + np.bincount(truth.ravel())[pairs[1]]
    return int((overlaps > (sizes - overlaps) / 2).sum())
