"""Fits the network that gives the log odds that a border between two regions is a boundary.

    python -m benchmarks.train_boundaries BSDS_FOLDER

It learns from the borders that come up while the train split's regions are merged, and from synthetic cells, coasts
and volumes. The merges follow the weights that are in place, so each run refines them. It needs PyTorch.
"""

import argparse
from itertools import chain

import numpy as np
import torch
from scipy import ndimage, sparse

from benchmarks.bsds import enlarged, load_split
from gpuseg.backend.devices import CPU
from gpuseg.inputs import open_picture
from gpuseg.stages.regions import merge_costs
from gpuseg.stages.regions.leaves import MIN_SIZE, fine_regions, sketch_for
from gpuseg.stages.regions.merge_costs import FEATURES, FIRST_LEARNT, UNITS, object_cost
from gpuseg.stages.regions.merge_down import graph_of
from gpuseg.stages.regions.merge_tree import root_labels
from gpuseg.stages.regions.merger import Merger
from gpuseg.stages.regions.region_graph import SIZE

SHARE = FEATURES.index("share")
#: A border counts by its share of the image to this power, as mistakes between large regions cost most.
IMPORTANCE, COMMON_SHARE = 0.7, 1 / 150
SHARE_POWER = 0.85  # what the odds themselves call for; merging goes better with a little less
STEPS, BATCH, DECAY = 12000, 2048, 7e-5


def photographs(samples, rng):
    """Yield each picture with its truths and its weight: as it is, and some in grey or enlarged."""
    for number, (_, image, truths) in enumerate(samples):
        yield image, truths, 1.0
        if number % 3 == 0:
            yield (image @ [0.299, 0.587, 0.114]).round().astype(np.uint8), truths, 0.7
        if number % 3:
            factor = (2, 4, 3, 4)[number % 4]
            larger = [truth.repeat(factor, 0).repeat(factor, 1) for truth in truths]
            yield enlarged(image, factor, rng), larger, 0.8
        else:  # as a coarse band is resampled
            yield image.repeat(2, 0).repeat(2, 1), [each.repeat(2, 0).repeat(2, 1) for each in truths], 0.6


def plain_objects(count, rng, side=256):
    """Yield blurred, noisy ellipses that often touch, on a shaded background, as a microscope shows cells."""
    places = np.indices((side, side)).transpose(1, 2, 0)
    for _ in range(count):
        radius, centres = np.exp(rng.uniform(np.log(6), np.log(24))), []
        truth, depth = np.zeros((side, side), int), np.zeros((side, side))
        for _ in range(int(rng.uniform(0.1, 0.5) * (side / radius) ** 2 / np.pi) + 1):
            turn, towards = rng.uniform(0, 2 * np.pi, 2)
            centre = rng.uniform(0, side, 2)
            if centres and rng.random() < 0.5:
                centre = centres[rng.integers(len(centres))] + 1.8 * radius * np.array(
                    [np.cos(towards), np.sin(towards)]
                )
            axes = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) / rng.uniform(
                [1, 0.6], [1.4, 1]
            )
            height = 1 - (((places - centre) @ axes / radius) ** 2).sum(axis=2)
            if (height > 0).any() and (truth[height > 0] > 0).mean() < 0.15:
                centres.append(centre)
                truth[height > depth], depth = len(centres), np.maximum(depth, height)
        shades = np.exp(
            rng.uniform(np.log(25), np.log(130)) + rng.normal(0, rng.uniform(0.1, 0.5), (len(centres) + 1, 1))
        )
        shades = shades * rng.uniform(0.7, 1.2, (len(shades), rng.choice([1, 1, 1, 3])))
        mottle = ndimage.gaussian_filter(rng.normal(size=truth.shape), radius / 4)
        dome = depth ** rng.uniform(0.01, 0.4) * (1 + rng.uniform(0, 0.12) * mottle / mottle.std())
        light = ndimage.gaussian_filter(shades[truth] * dome[..., None], rng.uniform(0, radius / 6), axes=(0, 1))
        light += rng.uniform(0, 0.3) * ndimage.gaussian_filter(light, radius / 2, axes=(0, 1))  # out of focus
        light += rng.uniform(10, 40) + rng.uniform(0, 10) * np.sin(places @ [3 / side, 1.5 / side])[..., None]
        noise = rng.normal(0, rng.uniform(1, 7), light.shape) * (light / np.median(light)) ** rng.uniform(0, 0.5)
        image = (light + noise).round().clip(0, 255).astype(np.uint8)
        yield image if rng.random() < 0.75 else 255 - image, [truth + 1], 1.05


def coasts(count, rng, side=384):
    """Yield water and land with a long, winding shore. The land is a patchwork, often with a belt along it."""

    def field(sigma):
        noise = ndimage.gaussian_filter(rng.normal(size=(side, side)), sigma)
        return noise / noise.std()

    for _ in range(count):
        scale = np.exp(rng.uniform(np.log(8), np.log(40)))
        is_land = field(scale) + 0.4 * field(scale / 3) + 0.1 * field(scale / 9) > rng.uniform(-0.7, 0.7)
        seeds = rng.random((side, side)) < np.exp(rng.uniform(np.log(3e-4), np.log(3e-3)))
        rows, columns = ndimage.distance_transform_edt(~seeds, return_distances=False, return_indices=True)
        plots = rows * side + columns
        is_belt = ndimage.distance_transform_edt(is_land) < rng.uniform(-3, 8) + 2 * field(scale / 2)
        water, land, belt = rng.uniform(30, 170, (3, 1)) + rng.normal(0, 25, (3, 3))
        colours = land + rng.uniform(3, 25) * (rng.normal(size=(side**2, 1)) + rng.normal(0, 0.4, (side**2, 3)))
        ground = np.where(is_belt[..., None], belt, colours[plots]) + rng.uniform(0, 6) * field(1)[..., None]
        light = np.where(is_land[..., None], ground, water + rng.uniform(0, 5) * field(40)[..., None])
        light = ndimage.gaussian_filter(light, rng.uniform(0.3, 1.3), axes=(0, 1)) + rng.normal(0, 1.5, light.shape)
        pieces = np.where(is_land, ndimage.label(is_land)[0], ndimage.label(~is_land)[0] + side**2)
        truth = np.unique(pieces, return_inverse=True)[1].reshape(side, side)
        # One annotator in three outlines the plots too.
        parts = np.unique(np.where(is_land & ~is_belt, plots + 2 * side**2, pieces), return_inverse=True)[1]
        image = light.round().clip(0, 255).astype(np.uint8)
        yield image if rng.random() < 0.75 else image[..., 1], [truth, truth, parts.reshape(side, side)], 0.5


def plain_volumes(count, rng):
    """Yield blurred, noisy balls and boxes. The shells that a blur leaves along their surfaces are no objects."""
    for _ in range(count):
        shape = rng.integers(16, 56, 3)
        places, truth = np.indices(shape).transpose(1, 2, 3, 0), np.zeros(shape, int)
        for label in range(1, rng.integers(3, 12)):
            offsets = (places - rng.uniform(0, shape)) / (
                shape.mean() * rng.uniform(0.1, 0.45) * rng.uniform(0.7, 1.3, 3)
            )
            truth[np.linalg.norm(offsets, rng.choice([2, np.inf]), axis=3) < 1] = label
        shades = rng.permutation(np.linspace(20, rng.uniform(150, 240), 12))
        light = ndimage.gaussian_filter(shades[truth], max(rng.uniform(-0.7, 1.8), 0))
        volume = (light + rng.normal(0, rng.uniform(1, 12), shape)).round().clip(0, 255).astype(np.uint8)
        yield volume[..., None], [truth + 1], 0.12


def borders_met(image, truths, weight, rng):
    """Return a sample of the borders that merging meets: their log features, whether they are true, and weights."""
    picture = open_picture(image, None if image.ndim == 2 else -1, None, None, "cpu")
    sketch = sketch_for(picture, MIN_SIZE)
    leaves = fine_regions(picture, sketch, MIN_SIZE)
    merger, cost, found = Merger(CPU, graph_of(picture, sketch, leaves)), object_cost(), []
    overlaps = [sparse.coo_array((np.ones(leaves.size), (leaves.ravel(), truth.ravel()))).tocsr() for truth in truths]
    weights, every, last_sizes = merger.start(cost), np.arange(len(merger.parent)), 0
    while len(merger.live):
        ends, label, sizes = merger.graph.ends[merger.live], root_labels(CPU, merger.parent), merger.graph.sums[:, SIZE]
        fresh, last_sizes = np.flatnonzero((sizes != last_sizes)[ends].any(axis=1)), sizes.copy()
        merger.take_round(weights, cost.rise)
        importance = weight * (merger.features[fresh, SHARE] / COMMON_SHARE) ** IMPORTANCE
        drawn = rng.random(len(fresh)) < importance
        members, (a, b) = sparse.csr_array((np.ones(len(label)), (label, every))), label[ends[fresh[drawn]]].T
        # Two regions are the same object as far as they are spread alike over an annotator's segments.
        sides = [((members[a] @ each).toarray(), (members[b] @ each).toarray()) for each in overlaps]
        alike = [(p * q).sum(axis=1) / np.sqrt((p * p).sum(axis=1) * (q * q).sum(axis=1)) for p, q in sides]
        logs = np.log(merger.features[fresh[drawn]])
        found.append(np.column_stack([logs, 1 - np.mean(alike, axis=0), np.maximum(importance[drawn], 1)]))
    return np.concatenate(found).astype(np.float32)


def fit(rows):
    """Return the weights in the layout of ``boundary_weights.txt``. The image's share enters by a fixed power."""
    torch.manual_seed(0)
    logs = rows[:, FIRST_LEARNT:-2]
    mean, deviation = logs.mean(axis=0), logs.std(axis=0)
    inputs, (share, truth, weight) = torch.tensor((logs - mean) / deviation), torch.tensor(rows[:, [SHARE, -2, -1]]).T
    first, last = torch.nn.Linear(len(mean), UNITS + 1), torch.nn.Linear(UNITS, 1, bias=False)
    optimiser = torch.optim.Adam([*first.parameters(), *last.parameters()], 1e-2)
    schedule, centre = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS), float(share.mean())
    for batch in torch.multinomial(weight, STEPS * BATCH, replacement=True).reshape(STEPS, BATCH):
        units = first(inputs[batch])
        odds = units[:, UNITS] + last(units[:, :UNITS].relu())[:, 0] + SHARE_POWER * (share[batch] - centre)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(odds, truth[batch].clamp(0, 1))
        optimiser.zero_grad()
        (loss + DECAY * (first.weight[:UNITS].square().sum() + last.weight.square().sum())).backward()
        optimiser.step()
        schedule.step()
    matrix = first.weight.detach().numpy().T / deviation[:, None]
    biases = first.bias.detach().numpy() - mean @ matrix
    biases[UNITS] -= SHARE_POWER * centre
    return np.vstack([matrix, biases, np.append(last.weight.detach().numpy(), 0)])


def gather(folder):
    rng = np.random.default_rng(0)
    pictures = chain(
        photographs(load_split(folder, "train"), rng),
        plain_objects(200, rng),
        coasts(100, rng),
        plain_volumes(150, rng),
    )
    return np.concatenate([borders_met(*picture, rng) for picture in pictures])


def save(weights):
    header = (
        "The log odds of a boundary, fitted by benchmarks/train_boundaries.py to the train split of BSDS500.\n"
        "The rows are the learnt features, the biases and the output weights. The last column is the linear part."
    )
    np.savetxt(merge_costs.WEIGHTS_FILE, weights, "%8.4f", header=header)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("bsds", help="the folder that holds images/train and groundTruth/train")
    save(fit(gather(parser.parse_args().bsds)))
