"""The merge of regions in rounds, against plain references."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuseg.backend.devices import CPU
from gpuseg.inputs import open_picture
from gpuseg.stages.regions import merge_costs
from gpuseg.stages.regions.leaves import fine_regions, sketch_for
from gpuseg.stages.regions.merge_costs import FEATURES, FLOOR, LINEAR, UNITS, cost_of, object_cost
from gpuseg.stages.regions.merge_down import graph_of
from gpuseg.stages.regions.merge_tree import root_labels
from gpuseg.stages.regions.merger import Merger, merge_tree
from gpuseg.stages.regions.region_graph import region_graph
from tests.pictures import photograph, scene

SCENE = scene(np.random.default_rng(0), (26, 30))


def graph_and_leaves(image, device="cpu", labels=None):
    picture = open_picture(image, -1, None, None, device)
    sketch = sketch_for(picture, 20)
    leaves = fine_regions(picture, sketch, 20) if labels is None else picture.backend.adopt(labels)
    return graph_of(picture, sketch, leaves), CPU.adopt(leaves)


def test_merged_sums_equal_those_of_the_merged_labels(backend, device):
    graph, leaves = graph_and_leaves(SCENE, device)
    merger = Merger(backend, graph)
    merger.merge(object_cost(), down_to=12)
    label_of, live, parent = map(CPU.adopt, (root_labels(backend, merger.parent), merger.live, merger.parent))
    expected = graph_and_leaves(SCENE, labels=label_of[leaves])[0]
    roots = np.flatnonzero(parent == np.arange(len(parent)))
    assert len(roots) == len(expected.sums) == 13
    for name in ("sums", "outlines", "histograms"):
        assert_array_equal(CPU.adopt(getattr(graph, name))[roots], getattr(expected, name)[label_of[roots]])
    ends, sums = label_of[CPU.adopt(graph.ends)[live]], CPU.adopt(graph.border_sums)[live]
    sums[ends[:, 0] > ends[:, 1], graph.outlines.shape[1] :] *= -1
    order = np.lexsort(np.sort(ends).T[::-1])
    assert_array_equal(np.sort(ends)[order], expected.ends)
    assert_array_equal(sums[order], expected.border_sums)


def test_prices_are_the_networks(backend, device):
    merger, weights = Merger(backend, graph_and_leaves(SCENE, device)[0]), object_cost().weights.astype(float)
    prices = CPU.adopt(merger.prices(object_cost()))
    units = np.log(CPU.adopt(merger.features)) @ weights[:-2] + weights[-2]
    floor = np.minimum(units[:, FLOOR], weights[-1, FLOOR] + units[:, FLOOR] / 128)
    expected = np.maximum(units[:, LINEAR] + units[:, :UNITS].clip(0) @ weights[-1, :UNITS], floor)
    assert_allclose(prices, expected, atol=0.3)


def test_features_against_the_pixels():
    image = np.random.default_rng(0).integers(0, 60, (30, 40, 1)).astype("u1")
    labels = np.ones((30, 40), np.int32)
    labels[5:15, 10:30] = 2
    image[labels == 2] += 100
    merger = Merger(CPU, graph_and_leaves(image, labels=labels)[0])
    merger.prices(object_cost())
    found, small, large = dict(zip(FEATURES, merger.features[0], strict=True)), image[labels == 2], image[labels == 1]
    pair, gap = 200 * 1000 / 1200, (small.mean() - large.mean()) ** 2
    expected = {"share": pair / 1200, "merged_share": 1, "contact": 1.02, "size_ratio": 0.22, "fine_size": pair + 8}
    expected |= {"border_elongation": 60**2 / pair + 0.01, "small_elongation": 60**2 / 200 + 1}
    expected |= {"light_difference": gap + 9, "light_unlikeness": 2.02, "least_light": large.mean() ** 2 + 2500}
    expected |= {"most_variance": max(small.var(), large.var()) + 9, "chroma_difference": 4}
    expected |= {"standing_out": (gap + 1) / (large.var() + small.var() / 4 + 9)}
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("feature", FEATURES[merge_costs.FIRST_LEARNT :])
def test_no_cue_is_lost(feature, priced_photograph):
    """Holding any one feature still moves the prices."""
    logs, weights = priced_photograph.copy(), object_cost().weights
    logs[:, FEATURES.index(feature)] = logs[:, FEATURES.index(feature)].mean()
    full, held = (each @ weights[:-2] + weights[-2] for each in (priced_photograph, logs))
    change = (full[:, :UNITS].clip(0) - held[:, :UNITS].clip(0)) @ weights[-1, :UNITS] + (full - held)[:, LINEAR]
    assert abs(change).max() > 0.02


@pytest.fixture(scope="module")
def priced_photograph():
    merger, logs = Merger(CPU, graph_and_leaves(photograph())[0]), []
    for regions in (10**6, 30):
        merger.merge(object_cost(), regions)
        merger.prices(object_cost())
        logs.append(np.log(merger.features))
    return np.concatenate(logs)


@pytest.mark.parametrize("seed", range(3))
def test_small_steps_give_the_greedy_order(seed):
    sizes = np.random.default_rng(seed).permutation(np.arange(1, 13) ** 3 + 40)
    labels = np.repeat(np.arange(1, 13, dtype=np.int32), sizes)
    tree = merge_tree(CPU, region_graph(CPU, labels, None, 1, (1,)), cost_of(merged_share=1, rise=1e-4))
    runs = [[size] for size in sizes.tolist()]
    for merges in range(1, 12):
        place = min(range(len(runs) - 1), key=lambda place: sum(runs[place] + runs[place + 1]))
        runs[place : place + 2] = [runs[place] + runs[place + 1]]
        assert_array_equal(tree.labels(merges)[1:], np.repeat(np.arange(len(runs)) + 1, list(map(len, runs))))


def test_a_background_takes_in_many_specks_in_few_rounds():
    image = np.zeros((600, 600, 1), np.uint8)
    image[1::3, 1::3, 0] = np.random.default_rng(0).integers(1, 255, (200, 200))
    labels = 1 + (np.cumsum(image > 0).reshape(600, 600) * (image[..., 0] > 0)).astype(np.int32)
    merger, rounds = Merger(CPU, graph_and_leaves(image, labels=labels)[0]), 0
    weights = merger.start(object_cost())
    while len(merger.live):
        rounds += merger.take_round(weights, object_cost().rise)
    assert merger.regions == 1
    assert rounds < 80


def test_a_stack_is_merged_as_one_graph():
    graphs = [graph_and_leaves(image)[0] for image in (SCENE, SCENE[::-1] // 3, photograph()[:26, :30])]
    starts = np.cumsum([0, *(len(graph.sums) for graph in graphs)], dtype=np.int32)
    names = "border_sums", "sums", "outlines", "histograms", "frame", "keys"
    stack = graphs[0]._replace(
        ends=np.concatenate([graph.ends + start for graph, start in zip(graphs, starts, strict=False)]),
        **{name: np.concatenate([getattr(graph, name) for graph in graphs]) for name in names},
    )
    together = merge_tree(CPU, stack, object_cost())
    for graph, start, stop in zip(graphs, starts, starts[1:], strict=False):
        alone, own = merge_tree(CPU, graph, object_cost()), (start <= together.order) & (together.order < stop)
        assert_array_equal(together.parent[start:stop] - start, alone.parent)
        assert_array_equal(together.order[own] - start, alone.order)
        assert_array_equal(together.heights[own], alone.heights)


@pytest.mark.parametrize("image", [SCENE, SCENE[..., :1] // 128 * 200])
def test_no_thread_schedule_changes_the_tree(fake_cupy, image):
    blocks = (1 + np.arange(13 * 15, dtype=np.int32)).reshape(13, 15).repeat(2, 0).repeat(2, 1)
    expected = merge_tree(CPU, graph_and_leaves(image, labels=blocks)[0], object_cost())
    for fake_cupy.schedule_seed in range(2):
        backend = open_picture(image, -1, None, None, "cuda").backend
        found = merge_tree(backend, graph_and_leaves(image, "cuda", blocks)[0], object_cost())
        for ours, theirs in zip(found[1:], expected[1:], strict=True):
            assert_array_equal(ours.get(), theirs)
