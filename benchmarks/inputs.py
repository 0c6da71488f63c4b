"""What the benchmarks work on. With ``smoke``, pictures are few and tiny."""

from itertools import cycle, islice, product

import numpy as np
import scipy.sparse
from PIL import Image
from scipy import ndimage

from gpuseg.bench.pictures import synthetic_photograph

CORNERS = np.array(list(product([0.0, 6.0], repeat=3)))  # near enough that the neighbour graph is in one piece


def read_rgb(path):
    """Return a photograph as ``uint8`` RGB. It needs only Pillow, which a bare GPU machine can be given."""
    with Image.open(path) as image:
        return np.array(image.convert("RGB"))


def files_in(folder):
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
    if not paths:
        raise FileNotFoundError(f"there is no JPEG or PNG file in {folder}")
    return paths


def named_photos(folder, smoke):
    """Return every photograph of a folder by its file's stem, or synthetic ones of 2560 × 1600 and 3840 × 2160."""
    if folder:
        step = 20 if smoke else 1
        return {path.stem: np.ascontiguousarray(read_rgb(path)[::step, ::step]) for path in files_in(folder)}
    shapes = [(80, 128), (108, 192)] if smoke else [(1600, 2560), (1600, 2560), (2160, 3840)]
    return {f"synthetic_{seed}": synthetic_photograph(shape, seed) for seed, shape in enumerate(shapes)}


def small_photos(bsds, smoke):
    """Return 200 pictures of 481 × 321, either way up: from the folder of BSDS500, or synthetic."""
    count, step = (4, 8) if smoke else (200, 1)
    if bsds:
        distinct = [read_rgb(path) for path in files_in(bsds / "images")[:count]]
    else:
        distinct = [synthetic_photograph((321, 481), seed) for seed in range(min(count, 20))]
    return [np.ascontiguousarray(photo[::step, ::step]) for photo in islice(cycle(distinct), count)]


def shaded_blobs(shape):
    """Shaded blobs with noise, alike in any number of axes."""
    rng = np.random.default_rng(0)
    field = ndimage.zoom(ndimage.gaussian_filter(rng.normal(size=[side // 4 for side in shape]), 3), 4, order=1)
    field /= field.std()
    return (128 + 30 * field.round() + 10 * field + rng.normal(0, 6, shape)).clip(0, 255).astype(np.uint8)


def grid_affinity(photo):
    """Link pixels that share a side by exp(-4 c) + 1e-8, with c their colour distance over its mean."""
    colours = ndimage.gaussian_filter(photo.astype(float), (1, 1, 0)).reshape(-1, 3)
    index = np.arange(len(colours), dtype=np.int32).reshape(photo.shape[:2])
    a, b = np.r_[index[:-1].ravel(), index[:, :-1].ravel()], np.r_[index[1:].ravel(), index[:, 1:].ravel()]
    distance = np.linalg.norm(colours[a] - colours[b], axis=1)
    half = scipy.sparse.csr_array((np.exp(-4 * distance / distance.mean()) + 1e-8, (a, b)), shape=(index.size,) * 2)
    return half + half.T


def feature_map(side):
    """A square map, 384 deep, of an object on a background, with smooth and with rough noise."""
    rng = np.random.default_rng(0)
    inside = np.hypot(*(np.indices((side, side)) / side - 0.45)) < 0.3
    smooth = ndimage.gaussian_filter(rng.normal(size=(side, side, 384)), (side / 10, side / 10, 0))
    mixed = ndimage.gaussian_filter(inside * 1.0, side / 30)[..., None]
    kinds = mixed * rng.normal(size=384) + (1 - mixed) * rng.normal(size=384)
    return (0.6 * kinds + smooth / smooth.std() + rng.normal(size=smooth.shape)).astype(np.float32)


def point_blobs(count, centres):
    """Return Gaussian blobs in 3-D, and each point's blob."""
    from sklearn.datasets import make_blobs

    return make_blobs(count, centers=CORNERS[:centres], random_state=0)
