"""A strict stand-in for the parts of cupyx that gpuseg uses, with SciPy underneath.

As in cupyx, products and sums first put their operands' entries in order, in place, and keep the zeros that they
make. Products with dense arrays are left out, because cuSPARSE does not repeat them exactly, and so is
``eliminate_zeros``, which drops negative values in CuPy 14.2.
"""

from types import ModuleType

import numpy as np

from .fake_cupy import _require, _state, _unwrap, _wrap, ndarray, traffic


def _scipy():
    import scipy.sparse

    return scipy.sparse


class _Sparse:
    __array_ufunc__ = None
    format = None

    def __init__(self, arg1, shape=None):
        make = getattr(_scipy(), f"{self.format}_array")
        if _scipy().issparse(arg1):
            host = make(arg1, copy=True)
        elif isinstance(arg1, _Sparse):
            host = make(arg1._here())
        elif isinstance(arg1, ndarray):
            traffic.record()
            host = make(_unwrap(arg1))
        else:
            data, indices, indptr = (_unwrap(_require(part)) for part in arg1)
            traffic.record(2 * indptr.itemsize)  # cupyx fetches both ends of indptr, to check them
            host = make((data, indices, indptr), shape=shape)
        if host.dtype.char not in "?fdFD":
            raise ValueError("Only bool, float32, float64, complex64 and complex128 are supported")
        self._host, self._device = host, _state.device

    @classmethod
    def _of(cls, host):
        result = object.__new__(cls)
        result._host, result._device = host, _state.device
        return result

    def _here(self):
        if self._device != _state.device:
            raise ValueError(f"The matrix is on device {self._device}, but the current device is {_state.device}")
        return self._host

    shape = property(lambda self: self._host.shape)
    ndim = property(lambda self: self._host.ndim)
    dtype = property(lambda self: self._host.dtype)
    nnz = property(lambda self: self._host.nnz)
    data = property(lambda self: _wrap(self._host.data, self._device))
    indices = property(lambda self: _wrap(self._host.indices, self._device))
    indptr = property(lambda self: _wrap(self._host.indptr, self._device))

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def get(self, stream=None):
        traffic.record(self._host.data.nbytes + self._host.indices.nbytes + self._host.indptr.nbytes, syncs=3)
        return self._host.copy()

    def tocsr(self, copy=False):
        return csr_array._of(self._here().tocsr(copy))


class csc_array(_Sparse):
    format = "csc"


class csr_array(_Sparse):
    format = "csr"

    @property
    def T(self):
        return csc_array._of(self._here().T)

    def copy(self):
        return self._of(self._here().copy())

    def diagonal(self):
        return _wrap(self._here().diagonal())

    def toarray(self):
        return _wrap(self._here().toarray())

    def sum_duplicates(self):
        traffic.record()
        self._here().sum_duplicates()

    def __getitem__(self, key):
        parts = key if isinstance(key, tuple) else (key,)
        traffic.record()
        return self._of(self._here()[tuple(map(_unwrap, parts)) if len(parts) > 1 else _unwrap(key)])

    def _combine(self, other, operation, pattern_operation):
        if not isinstance(other, csr_array):
            return NotImplemented
        self.sum_duplicates()
        other.sum_duplicates()
        left, right = self._here(), other._here()
        result = pattern_operation(left._with_data(np.ones(left.nnz)), right._with_data(np.ones(right.nnz)))
        result.sort_indices()
        if result.nnz:
            result.data = operation(left, right)[result.tocoo().coords]
        traffic.record()
        return self._of(result)

    def __matmul__(self, other):
        return self._combine(other, lambda a, b: a @ b, lambda a, b: a @ b)

    def __add__(self, other):
        return self._combine(other, lambda a, b: a + b, lambda a, b: a + b)

    def __sub__(self, other):
        return self._combine(other, lambda a, b: a - b, lambda a, b: a + b)


MODULES = {name: ModuleType(name) for name in ("cupyx", "cupyx.scipy", "cupyx.scipy.sparse")}
MODULES["cupyx"].scipy = MODULES["cupyx.scipy"]
MODULES["cupyx.scipy"].sparse = MODULES["cupyx.scipy.sparse"]
vars(MODULES["cupyx.scipy.sparse"]).update(
    csr_array=csr_array, csc_array=csc_array, issparse=lambda x: isinstance(x, _Sparse)
)
