"""Eigenvectors of a complete Gaussian graph, from its links to a sample of the nodes.

With C those links and A the links within the sample, W is taken to be C A⁺ Cᵀ. C is made band by band, three times
over, and never kept.
"""

from gpuseg.backend import Array, Backend
from gpuseg.stages.spectral import blocks
from gpuseg.stages.spectral.eigen import fix_signs

RANK_CUTOFF = 1e-10  # of A's largest eigenvalue


class TooFewDirections(ValueError):
    """The sample's affinities have a lower rank than the number of vectors wanted."""


def squared_distances(backend: Backend, points: Array, others: Array) -> Array:
    squared = points @ (-2 * others.T)
    squared += (points * points).sum(axis=1)[:, None]
    squared += (others * others).sum(axis=1)
    return backend.xp.maximum(squared, 0, out=squared)


def approximate_pairs(
    backend: Backend, points: Array, k: int, sample: Array, sigma: float | None
) -> tuple[Array, Array]:
    """Solve ``(D - W) y = λ D y`` for ``(nodes, channels) float64`` points. ``sample`` holds their indices."""
    return approximate(backend, points, k, sample, sigma)[:2]


def approximate(
    backend: Backend, points: Array, k: int, sample: Array, sigma: float | None, weights: Array = None
) -> tuple[Array, Array, Array]:
    """Return those pairs, and the nodes' degrees. A degree of 1 marks a node that the sample does not reach.

    Each affinity is multiplied by the ``weights`` of its two nodes, if given. A degree leaves out the node's own.
    """
    xp, nodes = backend.xp, len(points)
    weights = xp.ones(nodes) if weights is None else weights
    points = points - points.mean(axis=0)  # far from the origin, squared distances would cancel
    landmarks, work = points.take(sample, axis=0), 2 * (len(sample) + points.shape[1])
    within = squared_distances(backend, landmarks, landmarks)
    if sigma is None:
        apart = within[within > 1e-12 * (landmarks * landmarks).sum(axis=1).max()]  # host sync: one count
        sigma = float(xp.median(apart)) ** 0.5 / 2 if len(apart) else 1.0

    def links(band: slice) -> Array:
        return xp.exp(squared_distances(backend, points[band], landmarks) / (-2 * sigma) / sigma)

    strengths, axes = backend.eigh(xp.exp(within / (-2 * sigma) / sigma))
    rank = int(xp.count_nonzero(strengths > RANK_CUTOFF * strengths[-1]))  # host sync: one count
    if rank < k:
        raise TooFewDirections(
            f"k={k} is more than the {rank} independent directions of the sample's affinities; "
            f"lower k, lower sigma from {sigma:.3g}, or raise n_samples"
        )
    whiten = axes[:, -rank:] / xp.sqrt(strengths[-rank:])  # W is F Fᵀ, with F = C @ whiten
    to_degree = blocks.sum_over_bands(backend, nodes, work, lambda band: weights[band] @ links(band)) @ whiten
    degree, vectors = xp.empty(nodes), xp.empty((nodes, k))

    def normalised_gram(band: slice) -> Array:
        factor = links(band) @ whiten
        degree[band] = xp.maximum(factor @ to_degree, 1)  # a true degree counts the node's link to itself
        factor /= xp.sqrt(degree[band] / weights[band])[:, None]
        return factor.T @ factor

    gains, rotation = backend.eigh(blocks.sum_over_bands(backend, nodes, work, normalised_gram))
    gains, rotation = gains[::-1][:k], rotation[:, ::-1][:, :k]
    extension = whiten @ rotation / xp.sqrt(gains)

    def extend(band: slice) -> None:
        vectors[band] = links(band) @ extension / degree[band, None]

    backend.map(extend, backend.bands(nodes, work))
    return xp.maximum(1 - gains, 0), fix_signs(backend, vectors), degree
