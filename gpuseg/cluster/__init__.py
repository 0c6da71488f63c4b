"""The three methods as scikit-learn estimators, for points.

Each takes what scikit-learn takes, and CuPy arrays and PyTorch tensors too, whose results are of the same kind and on
the same device. Labels are ``int32``, from 0.
"""

try:
    from sklearn.utils.validation import validate_data  # noqa: F401
except ImportError as error:
    raise ImportError(
        'gpuseg.cluster needs scikit-learn 1.6 or later; install gpuseg with the extra "cluster"'
    ) from error

from gpuseg.cluster.felzenszwalb import Felzenszwalb
from gpuseg.cluster.mean_shift import MeanShift
from gpuseg.cluster.spectral import SpectralClustering

__all__ = ["Felzenszwalb", "MeanShift", "SpectralClustering"]
