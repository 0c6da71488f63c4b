"""How other libraries do each job that :mod:`gpuseg.bench.peers` does not cover.

Each imports its own library, so that a cold start pays for no other.
"""

import numpy as np

from gpuseg.bench.peers import OPENCV_FILTER


def on_threads(peer, images):
    return list(peer.iterate(images))


def opencv_command(peer, source, target):
    import cv2

    result = peer.run(cv2.imread(source))
    cv2.imwrite(target, result if peer == OPENCV_FILTER else result.astype(np.uint16))


def opencv_read(path):
    import cv2

    return cv2.imread(path, cv2.IMREAD_UNCHANGED)


def opencv_write(path, pixels):
    import cv2

    cv2.imwrite(path, pixels)


def mark_boundaries(image, labels):
    from skimage.segmentation import mark_boundaries

    return mark_boundaries(image, labels)


def find_boundaries(labels):
    from skimage.segmentation import find_boundaries

    return find_boundaries(labels)


def mean_by_bincount(image, labels):
    """scikit-image's ``label2rgb(kind="avg")`` passes over the image once for each region, and is far slower."""
    flat, planes = labels.ravel(), np.atleast_3d(image).reshape(labels.size, -1).T
    sizes = np.maximum(np.bincount(flat), 1)
    means = np.column_stack([np.bincount(flat, plane) / sizes for plane in planes])
    return means.astype(image.dtype).take(labels, axis=0)


def variation_of_information(labels, truth):
    from skimage.metrics import variation_of_information

    return variation_of_information(truth, labels)


def rand_score(labels, truth):
    from sklearn.metrics import rand_score

    return rand_score(truth.ravel(), labels.ravel())


def img_to_graph(plane):
    from sklearn.feature_extraction.image import img_to_graph

    graph = img_to_graph(plane.astype(float)).tocsr()
    graph.data = np.exp(-graph.data / 25)
    return graph


def spanning_tree(costs):
    from scipy.sparse.csgraph import minimum_spanning_tree

    return minimum_spanning_tree(costs)


def embedding(affinity, k, solver):
    from sklearn.manifold import spectral_embedding

    return spectral_embedding(affinity, n_components=k, eigen_solver=solver, drop_first=False, random_state=0)


def spectral_clustering(affinity, k, solver):
    from sklearn.cluster import spectral_clustering

    return spectral_clustering(affinity, n_clusters=k, eigen_solver=solver, assign_labels="discretize", random_state=0)


def cut_value(affinity, labels):
    links = affinity.tocoo()
    own = labels[links.row]
    return (np.bincount(own, links.data * (own != labels[links.col])) / np.bincount(own, links.data)).sum()


def nystroem(points, k, samples):
    from sklearn.decomposition import TruncatedSVD
    from sklearn.kernel_approximation import Nystroem

    factor = Nystroem(gamma=0.5, n_components=samples, random_state=0).fit_transform(points)
    factor /= np.sqrt(np.maximum(factor @ factor.sum(axis=0), 1))[:, None]
    return TruncatedSVD(k, random_state=0).fit_transform(factor)


def neighbour_tree(points):
    from sklearn.neighbors import kneighbors_graph

    return spanning_tree(kneighbors_graph(points, 4, mode="distance", n_jobs=-1))


def token_cut(features):
    from scipy.linalg import eigh

    rows = features.reshape(-1, features.shape[-1])
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    affinity = np.where(rows @ rows.T > 0.2, 1, 1e-5)
    degree = np.diag(affinity.sum(axis=1))
    vector = eigh(degree - affinity, degree, subset_by_index=[1, 2])[1][:, 0]
    upper = vector > vector.mean()
    return 1 + (upper != upper[0]).reshape(features.shape[:-1])
