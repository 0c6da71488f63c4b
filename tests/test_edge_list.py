"""Felzenszwalb's method on graphs."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuseg.backend.devices import CPU
from gpuseg.stages.edge_list import segment_edges
from tests.test_merge import expected_labels, random_graph


@pytest.mark.parametrize("seed", range(6))
def test_an_edge_list_equals_the_sequential_algorithm(backend, seed):
    rng = np.random.default_rng(seed)
    ends, weights = random_graph(rng, 200, 150 * seed)
    job = 200, float(rng.choice([1, 8, 50])), int(rng.choice([1, 4, 30]))
    labels = segment_edges(backend, backend.adopt(ends.astype(np.int64)), backend.adopt(weights), *job)
    assert_array_equal(CPU.adopt(labels) + 1, expected_labels(ends, weights, *job))
