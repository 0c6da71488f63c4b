"""The merge and its sort, on graphs that are not grids."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuseg.backend.devices import CPU, select_backend
from gpuseg.stages.merging.banded_merge import BandedGrid
from gpuseg.stages.merging.forest import find_regions, hold, raster_labels, singletons
from gpuseg.stages.merging.grid import forward_offsets, grid_edges
from gpuseg.stages.merging.merge import DEFERRED, Edges, by_evidence, by_size, merge, select
from tests import reference


def random_graph(rng, nodes, edges):
    weights = rng.random(edges) * 10 if rng.random() < 0.5 else rng.integers(0, 6, edges) * 2.0
    return rng.integers(0, nodes, (edges, 2), dtype=np.int32), weights


def expected_labels(ends, weights, nodes, scale, min_size):
    edges = sorted(zip(weights.tolist(), *ends.T.tolist(), strict=True), key=lambda edge: edge[0])
    sets = reference.Sets(nodes)
    sets.merge_by_evidence(edges, scale)
    sets.merge_by_size(edges, min_size)
    return sets.labels(np.ones(nodes, bool))


def merged_labels(backend, ends, weights, nodes, scale, min_size, waiting=()):
    """Each rule runs with some nodes waiting, and then on the edges that this deferred."""
    edges = Edges(backend.adopt(ends), backend.adopt(weights))
    forest, order = singletons(backend, backend.xp.ones(nodes, np.int32), scale), backend.argsort(edges.weights)
    for rule in (by_evidence(scale), by_size(min_size)):
        hold(backend, forest, backend.adopt(np.array(waiting, np.int32)))
        deferred = select(backend, order, merge(backend, edges, order, rule, forest) == DEFERRED)
        forest.size[:] = abs(forest.size)
        merge(backend, edges, deferred, rule, forest)
    regions = find_regions(backend, forest, backend.xp.arange(nodes, dtype=np.int32))
    return CPU.adopt(raster_labels(backend, regions.first, 1).take(regions.of_node))


@pytest.mark.parametrize("seed", range(20))
def test_any_graph_with_any_nodes_waiting(backend, schedule, seed):
    rng = np.random.default_rng(seed)
    nodes = int(rng.integers(1, 600))
    job = (*random_graph(rng, nodes, 3 * nodes), nodes, float(rng.choice([1, 8, 50])), int(rng.choice([0, 4, 30])))
    schedule(window=rng.choice([64, 500]))
    waiting = rng.integers(0, nodes, rng.choice([0, 3, 40]))
    assert_array_equal(merged_labels(backend, *job, waiting), expected_labels(*job))


def test_one_cluster_of_many_batches(backend, schedule):
    rng = np.random.default_rng(0)
    job = (rng.integers(0, 1500, (5000, 2), dtype=np.int32), rng.random(5000), 1500, 0.4, 3)
    schedule(window=5000)
    assert_array_equal(merged_labels(backend, *job), expected_labels(*job))


@pytest.mark.parametrize("scale", [0.3, 3, 300])
@pytest.mark.parametrize("shape", ["path", "star", "tree", "braid"])
def test_long_chains_of_merges(backend, schedule, shape, scale):
    """Nearly every edge adds one node to a growing region, which freezes now and then unless the scale is large."""
    rng, node = np.random.default_rng(1), np.arange(1, 900)
    above = {"path": node - 1, "star": node // 300, "tree": rng.integers(node), "braid": np.maximum(node - 5, 0)}[shape]
    ends = np.concatenate([np.stack([node, above], axis=1), rng.integers(0, 900, (100, 2))]).astype(np.int32)
    job = ends, np.concatenate([np.cumsum(rng.exponential(0.002, 899)), 2 * rng.random(100)]), 900, scale, 6
    schedule(window=1000)
    assert_array_equal(merged_labels(backend, *job, waiting=[450]), expected_labels(*job))


def test_a_gpu_lists_few_edges_between_the_same_regions(cupy):
    backend, rng = select_backend("cuda"), np.random.default_rng(0)
    planes, quadrants = rng.random((1, 16, 64)), np.add.outer(np.arange(16) // 4 * 256, np.arange(64) // 16 * 16)
    forest = singletons(backend, cupy.ones(1024, np.int32), 9.0)._replace(parent=cupy.asarray(quadrants.ravel(), "i4"))
    grid, everything = BandedGrid(backend, cupy.asarray(planes), forward_offsets(2, 2)), [slice(0, 1024)]
    grid._find_live_roots(everything, by_evidence(9.0), forest, 0.0)
    ends, weights = map(CPU.adopt, grid._edges(everything, by_evidence(9.0), 0.0, np.inf))
    all_ends, all_weights = grid_edges(CPU, planes, forward_offsets(2, 2))

    def lightest(ends, weights):
        falling = sorted(zip(weights.tolist(), np.sort(ends).tolist(), strict=True), reverse=True)
        return {(a, b): weight for weight, (a, b) in falling if a != b}

    expected = lightest(quadrants.take(all_ends), all_weights)
    assert lightest(ends, weights) == expected
    assert len(ends) < 2 * len(expected)


@pytest.mark.parametrize("count", [0, 1, 2, 1000, 70_000])
def test_argsort_tells_the_last_bit_and_then_the_ties(backend, count):
    rng = np.random.default_rng(count)
    keys = rng.choice([0, 1e-300, 1, 3.7, np.inf], count) * (1 + rng.integers(0, 50, count) * 2.0**-52)
    ties = rng.integers(0, 2**62, count) >> rng.integers(0, 62, count)
    assert_array_equal(CPU.adopt(backend.argsort(backend.adopt(keys))), np.argsort(keys, kind="stable"))
    assert_array_equal(CPU.adopt(backend.argsort(backend.adopt(keys), backend.adopt(ties))), np.lexsort((ties, keys)))
