"""Slow, plain statements of the algorithms. They share no code with the package."""

import itertools
import math
from collections import Counter

import numpy as np
from scipy.ndimage import gaussian_filter, maximum_filter


def working_values(image, data_range=(0, 255)):
    """Channels last, on the scale of 0 to 255."""
    low, high = data_range
    return (np.asarray(image, np.float64) - low) * 255 / (high - low)


def smooth(values, sigma, present):
    """``sigma`` is a number, or one for each axis."""
    window = [2 * int(4 * along + 0.5) + 1 for along in np.broadcast_to(sigma, present.ndim)]

    def blur(array):
        return gaussian_filter(array, sigma, mode="reflect", truncate=4)

    blurred = np.stack([blur(np.where(present, plane, 0)) for plane in np.moveaxis(values, -1, 0)], axis=-1)
    near_a_gap = present & maximum_filter(~present, window, mode="constant")
    blurred[near_a_gap] /= blur(present * 1.0)[near_a_gap][:, None]
    return blurred


def neighbour_pairs(present, connectivity):
    """Pairs of flat pixel indices, in order of edge id."""
    steps = [
        step
        for step in itertools.product((-1, 0, 1), repeat=present.ndim)
        if step > (0,) * present.ndim and np.count_nonzero(step) <= connectivity
    ]
    index = {pixel: flat for flat, pixel in enumerate(np.ndindex(present.shape)) if present[pixel]}
    for pixel, flat in index.items():
        for step in steps:
            other = tuple(map(sum, zip(pixel, step, strict=True)))
            if other in index:
                yield flat, index[other]


def sorted_edges(values, present, connectivity):
    colours = values.reshape(-1, values.shape[-1]).tolist()
    edges = []
    for u, v in neighbour_pairs(present, connectivity):
        total = 0.0
        for a, b in zip(colours[u], colours[v], strict=True):
            total += (a - b) * (a - b)
        edges.append((math.sqrt(total), u, v))
    return sorted(edges, key=lambda edge: edge[0])


class Sets:
    def __init__(self, count):
        self.parent, self.size, self.inner = list(range(count)), [1] * count, [0.0] * count

    def find(self, node):
        while self.parent[node] != node:
            self.parent[node] = self.parent[self.parent[node]]
            node = self.parent[node]
        return node

    def join(self, a, b, weight=0.0):
        a, b = self.find(a), self.find(b)
        if a != b:
            self.parent[b], self.inner[a] = a, weight
            self.size[a] += self.size[b]

    def merge_by_evidence(self, edges, scale):
        for weight, u, v in edges:
            a, b = self.find(u), self.find(v)
            if weight <= min(self.inner[a] + scale / self.size[a], self.inner[b] + scale / self.size[b]):
                self.join(a, b, weight)

    def merge_by(self, edges, scale=100, threshold=None, cut_at=None):
        """The paper's rule with any threshold function, or the spanning tree's light edges."""
        if threshold is None and cut_at is None:
            return self.merge_by_evidence(edges, scale)
        for weight, u, v in edges:
            roots = self.find(u), self.find(v)
            if weight <= (min(self.inner[r] + threshold(self.size[r]) for r in roots) if threshold else cut_at):
                self.join(u, v, weight)

    def merge_by_size(self, edges, min_size):
        for weight, u, v in edges:
            if min(self.size[self.find(u)], self.size[self.find(v)]) < min_size:
                self.join(u, v, weight)

    def labels(self, present):
        return renumber(np.reshape([self.find(node) for node in range(present.size)], present.shape), present)


def renumber(labels, present=None):
    """Number regions from 1 in raster order, with 0 for the pixels that are not present."""
    present = np.ones(labels.shape, bool) if present is None else present
    numbers, out = {}, np.zeros(labels.shape, np.int32)
    out[present] = [numbers.setdefault(label, len(numbers) + 1) for label in labels[present].tolist()]
    return out


def feature_edges(values, present, spacing, n_neighbors, pixels_per_level):
    """Each pixel's nearest others in (position, colour), by brute force, with ties by index."""
    pixels = np.flatnonzero(present).tolist()
    points = np.concatenate([np.argwhere(present) * spacing, values[present] * pixels_per_level], axis=1)
    edges = []
    for index, point in enumerate(points):
        squares = sum(column * column for column in (points - point).T)
        nearest = [other for other in np.argsort(squares, kind="stable") if other != index][:n_neighbors]
        edges += [(math.sqrt(squares[other]) / pixels_per_level, pixels[index], pixels[other]) for other in nearest]
    return sorted(edges, key=lambda edge: edge[0])


def felzenszwalb(
    values,
    scale=100,
    sigma=0.8,
    min_size=20,
    connectivity=None,
    mask=None,
    *,
    spacing=1,
    form="grid",
    n_neighbors=10,
    pixels_per_level=5,
    **rule,
):
    """``values`` are working values, with channels last."""
    values = np.asarray(values, np.float64)
    present = np.ones(values.shape[:-1], bool) if mask is None else mask
    spacing = np.divide(spacing, np.min(spacing))
    smoothed, sets = smooth(values, sigma / spacing, present), Sets(present.size)
    if form == "features":
        edges = feature_edges(smoothed, present, spacing, n_neighbors, pixels_per_level)
    else:
        edges = sorted_edges(smoothed, present, connectivity or present.ndim)
    if form == "channels":
        planes = np.split(values, values.shape[-1], axis=-1)
        alone = [felzenszwalb(plane, scale, sigma, 0, connectivity, mask, spacing=spacing, **rule) for plane in planes]
        for _, u, v in edges:
            if all(labels.flat[u] == labels.flat[v] for labels in alone):
                sets.join(u, v)
    else:
        sets.merge_by(edges, scale, **rule)
    sets.merge_by_size(edges, min_size)
    return sets.labels(present)


def mean_shift_modes(values, spatial_radius, range_radius, tol, max_iter, present, spacing=1):
    """Each pixel's mode, as position and colour. Missing pixels get NaN."""
    positions = np.moveaxis(np.indices(present.shape), 0, -1) * np.asarray(spacing)
    points = np.concatenate([positions, values], axis=-1)[present].astype(np.float64)
    radii = np.array([spatial_radius] * present.ndim + [range_radius] * values.shape[-1])
    found = []
    for mode in points:
        for _ in range(max_iter):
            last, mode = mode, points[(((points - mode) / radii) ** 2).sum(axis=1) <= 1 + 1e-12].mean(axis=0)
            if np.linalg.norm((mode - last) / radii) < max(tol, 1e-12):
                break
        found.append(mode)
    modes = np.full((*present.shape, len(radii)), np.nan)
    modes[present] = np.reshape(found, (-1, len(radii)))
    return modes


def mean_shift_labels(modes, spatial_radius, range_radius, min_size, present):
    axes, pairs = present.ndim, list(neighbour_pairs(present, 1))
    modes = modes.reshape(present.size, -1)
    points = np.concatenate([modes[:, :axes] / spatial_radius, modes[:, axes:] / range_radius], axis=1)
    sets = Sets(present.size)
    for u, v in pairs:
        if np.linalg.norm(points[u] - points[v]) < 0.5:
            sets.join(u, v)

    def boundaries(by_length=False):
        """(distance between mean colours, the two regions' first pixels), most similar first."""
        members = {}
        for pixel in np.flatnonzero(present).tolist():
            members.setdefault(sets.find(pixel), []).append(pixel)
        first = {pixel: group[0] for group in members.values() for pixel in group}
        mean = {group[0]: modes[group, axes:].mean(axis=0) for group in members.values()}
        lengths = Counter(tuple(sorted((first[u], first[v]))) for u, v in pairs if first[u] != first[v])
        return sorted(
            (np.linalg.norm(mean[a] - mean[b]) / (math.sqrt(length) if by_length else 1), a, b)
            for (a, b), length in lengths.items()
        )

    for stage in (1, 2, 3):
        while close := [(a, b) for distance, a, b in boundaries() if distance < range_radius / 2]:
            for a, b in close:
                sets.join(a, b)
        sets.merge_by_size(boundaries(by_length=stage > 1), min(30**stage, min_size))
        if 30**stage >= min_size:
            break
    return sets.labels(present)
