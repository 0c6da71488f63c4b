"""A strict stand-in for CuPy 14, with NumPy underneath and kernels run by `build`.

It offers a subset of CuPy, so code that runs here should run there. It is stricter where CuPy is silently slow
or wrong: host arrays as indices, NumPy functions on device arrays, fancy indices out of range (CuPy wraps them),
arrays of another device, and cooperative grids that do not fit. Floating-point errors are silent, as on a GPU.

`traffic`, `schedule_seed` and `capabilities` are for tests; CuPy has none of them.
"""

import builtins as _builtins
import threading as _threading
from types import ModuleType as _ModuleType
from types import SimpleNamespace as _Namespace

import numpy as _np

from . import build as _build

# The tables below define `all`, `any`, `abs`, `max`, `min`, `round` and `sum` in this module, hiding Python's.
__version__ = "14.2.0"
schedule_seed = 0
capabilities = ("75", "75")  # of each card

_DEVICE_COUNT = 2
_MEMORY_BYTES = 16 << 30
_SCALARS = (bool, int, float, complex, _np.generic)
_SUBMODULES = {}


class _Traffic:
    """How often the host has waited for the device, and how many bytes it has fetched."""

    def __init__(self):
        self.reset()

    def reset(self):
        self.syncs = self.bytes_to_host = 0

    def record(self, nbytes=0, syncs=1):
        self.syncs += syncs
        self.bytes_to_host += nbytes


traffic = _Traffic()


def _submodule(name, **members):
    module = _SUBMODULES[f"cupy.{name}"] = _ModuleType(f"cupy.{name}")
    vars(module).update(members)
    return module


# Devices


class _ThreadState(_threading.local):
    def __init__(self):
        self.device = 0
        self.outer_devices = []


_state = _ThreadState()


class _CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA error {status}")
        self.status = status


class _OutOfMemoryError(MemoryError):
    def __init__(self, size, total, limit=0):
        super().__init__(f"Out of memory allocating {size:,} bytes (allocated so far: {total:,} bytes).")


def _free_bytes():
    return _MEMORY_BYTES


def _existing(device):
    if not 0 <= device < _DEVICE_COUNT:
        raise _CUDARuntimeError(101)  # cudaErrorInvalidDevice
    return device


class _Device:
    def __init__(self, device=None):
        self.id = _state.device if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, _Device) and other.id == self.id

    def __repr__(self):
        return f"<CUDA Device {self.id}>"

    def __enter__(self):
        outer = _state.device
        self.use()
        _state.outer_devices.append(outer)
        return self

    def __exit__(self, *exception):
        _state.device = _state.outer_devices.pop()

    def use(self):
        _state.device = _existing(self.id)
        return self

    def synchronize(self):
        traffic.record()

    @property
    def compute_capability(self):
        return capabilities[_existing(self.id)]

    @property
    def mem_info(self):
        _existing(self.id)
        return _free_bytes(), _MEMORY_BYTES

    @property
    def attributes(self):
        _existing(self.id)
        return {
            "CooperativeLaunch": 1,
            "MaxBlocksPerMultiprocessor": _build.BLOCKS_PER_MULTIPROCESSOR,
            "MaxSharedMemoryPerBlock": 48 << 10,
            "MaxThreadsPerBlock": _build.MAX_THREADS,
            "MaxThreadsPerMultiProcessor": _build.THREADS_PER_MULTIPROCESSOR,
            "MultiProcessorCount": _build.MULTIPROCESSORS,
            "WarpSize": 32,
        }


def _device_properties(device):
    return {
        "name": f"Emulated GPU {_existing(device)}".encode(),
        "major": int(capabilities[device][:-1]),
        "minor": int(capabilities[device][-1]),
        "multiProcessorCount": _build.MULTIPROCESSORS,
        "totalGlobalMem": _MEMORY_BYTES,
    }


_stream = _Namespace(ptr=0, synchronize=traffic.record)

cuda = _submodule(
    "cuda",
    Device=_Device,
    Stream=_Namespace(null=_stream),
    get_current_stream=lambda: _stream,
    is_available=lambda: True,
    memory=_submodule("cuda.memory", OutOfMemoryError=_OutOfMemoryError),
    nvrtc=_submodule("cuda.nvrtc", getVersion=lambda: (13, 0)),
    driver=_submodule(
        "cuda.driver",
        occupancyMaxActiveBlocksPerMultiprocessor=lambda kernel, threads, shared, /: _build.resident_blocks(threads),
    ),
    runtime=_submodule(
        "cuda.runtime",
        CUDARuntimeError=_CUDARuntimeError,
        deviceSynchronize=traffic.record,
        driverGetVersion=lambda: 13000,
        getDevice=lambda: _state.device,
        getDeviceCount=lambda: _DEVICE_COUNT,
        getDeviceProperties=_device_properties,
        is_hip=False,
        memGetInfo=lambda: _Device().mem_info,
        runtimeGetVersion=lambda: 13000,
    ),
)


# Crossing between device arrays and the NumPy arrays under them


def _wrap(value, device=None):
    """Turn the NumPy arrays and scalars of a result into device arrays."""
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(_wrap(item, device) for item in value)
    if not isinstance(value, _np.ndarray | _np.generic):
        return value
    if value.dtype.char not in "?bhilqBHILQefdFD" or not value.dtype.isnative:
        raise ValueError(f"Unsupported dtype {value.dtype}")
    result = object.__new__(ndarray)
    result._host = _np.asarray(value)
    result._device = _state.device if device is None else device
    return result


def _unwrap(value, any_device=False):
    """Turn the device arrays of an argument into NumPy arrays, refusing those that already are."""
    if isinstance(value, ndarray):
        if value._device != _state.device and not any_device:
            raise ValueError(f"The array is on device {value._device}, but the current device is {_state.device}")
        return value._host
    if isinstance(value, _np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>: move it to the device with asarray")
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(_unwrap(item, any_device) for item in value)
    return value


def _require(value, *types):
    if not isinstance(value, (ndarray, *types)):
        raise TypeError(f"Unsupported type {type(value)}: a device array is needed")
    return value


def _operand(value):
    return _unwrap(_require(value, *_SCALARS))


def _holds_device_array(value):
    if isinstance(value, tuple | list):
        return _builtins.any(map(_holds_device_array, value))
    return isinstance(value, ndarray)


def _index(key):
    """A key for NumPy that never yields a scalar, and whether it gathers. Each mask costs a sync."""
    parts = _unwrap(key if isinstance(key, tuple) else (key,))
    arrays = [_np.asarray(part) for part in parts if isinstance(part, _np.ndarray | list)]
    traffic.record(syncs=[array.dtype.kind for array in arrays].count("b"))
    return (parts if _builtins.any(part is Ellipsis for part in parts) else (*parts, Ellipsis)), bool(arrays)


class ndarray:
    """A device array. The tables further down add its operators and most of its methods.

    Like CuPy's, it has no ``__index__``: a size or a bound needs ``int(...)``.
    """

    __slots__ = ("__weakref__", "_device", "_host")
    __array_ufunc__ = None
    __hash__ = None

    def __new__(cls, shape, dtype=float):
        return empty(shape, dtype)

    shape = property(lambda self: self._host.shape)
    dtype = property(lambda self: self._host.dtype)
    ndim = property(lambda self: self._host.ndim)
    size = property(lambda self: self._host.size)
    nbytes = property(lambda self: self._host.nbytes)
    itemsize = property(lambda self: self._host.itemsize)
    strides = property(lambda self: self._host.strides)
    device = property(lambda self: _Device(self._device))
    T = property(lambda self: _wrap(self._host.T, self._device))
    real = property(lambda self: _wrap(self._host.real, self._device))

    @property
    def flags(self):
        return _Flags(self._host.flags)

    @property
    def data(self):
        return _Namespace(ptr=self._host.ctypes.data if self.size else 0, device=self.device, device_id=self._device)

    @property
    def __cuda_array_interface__(self):
        strides = None if self.flags.c_contiguous else self.strides
        data = (self.data.ptr, False)
        return {"shape": self.shape, "typestr": self.dtype.str, "strides": strides, "data": data, "version": 3}

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __array_function__(self, function, types, args, kwargs):
        if function in (_np.shape, _np.ndim, _np.size, _np.result_type, _np.can_cast, _np.iscomplexobj):
            return function(*_unwrap(args, any_device=True), **kwargs)
        return NotImplemented

    def __dlpack_device__(self):
        return 10 if cuda.runtime.is_hip else 2, self._device  # kDLROCM or kDLCUDA

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        return _Capsule(self)

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key):
        key, gathers = _index(key)
        return _wrap(_unwrap(self, any_device=not gathers)[key], self._device)

    def __setitem__(self, key, value):
        with _np.errstate(all="ignore"):
            _unwrap(self)[_index(key)[0]] = _operand(value)

    def get(self, stream=None, order="C", blocking=True):
        traffic.record(self.nbytes)
        return self._host.copy(order)

    def set(self, arr, stream=None):
        if not isinstance(arr, _np.ndarray) or (arr.shape, arr.dtype) != (self.shape, self.dtype):
            raise TypeError("set needs a NumPy array of the same shape and dtype")
        _unwrap(self)[...] = arr

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def tobytes(self, order="C"):
        return self.get().tobytes(order)

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __repr__(self):
        return repr(self.get())

    def __str__(self):
        return str(self.get())

    def __format__(self, spec):
        return format(self.get(), spec)

    def __deepcopy__(self, memo=None):
        return _wrap(self._host.copy(), self._device)

    __copy__ = __deepcopy__

    def copy(self, order="C"):
        return _wrap(self._host.copy(order))

    def astype(self, dtype, order="K", *, copy=True):
        with _np.errstate(all="ignore"):
            host = _unwrap(self).astype(dtype, order, copy=copy)
        return self if host is self._host else _wrap(host)

    def view(self, dtype=None):
        return _wrap(self._host.view(self.dtype if dtype is None else dtype), self._device)

    def reshape(self, *shape, order="C"):
        return _wrap(self._host.reshape(*shape, order=order), self._device)

    def transpose(self, *axes):
        return _wrap(self._host.transpose(*axes), self._device)

    def flatten(self, order="C"):
        return _wrap(_unwrap(self).flatten(order))

    def fill(self, value):
        _unwrap(self).fill(_operand(value))

    def clip(self, min=None, max=None, out=None):
        return globals()["clip"](self, min, max, out)

    def sort(self, axis=-1, kind=None):
        _unwrap(self).sort(axis, _stable(kind))


class _Flags:
    def __init__(self, flags):
        self.c_contiguous, self.f_contiguous, self.owndata = flags.c_contiguous, flags.f_contiguous, flags.owndata

    def __getitem__(self, name):
        return {"C_CONTIGUOUS": self.c_contiguous, "F_CONTIGUOUS": self.f_contiguous, "OWNDATA": self.owndata}[name]


class _Capsule:
    def __init__(self, array):
        self.array = array


def from_dlpack(array, /, *, copy=None):
    capsule = array.__dlpack__(stream=1)  # the legacy default stream
    if not isinstance(capsule, _Capsule):
        raise BufferError("from_dlpack needs an array on a CUDA device")
    host = capsule.array._host
    return _wrap(host.copy() if copy else host.view(), capsule.array._device)


def array(obj, dtype=None, copy=True, order="K", *, ndmin=0, blocking=False):
    if isinstance(obj, ndarray):
        copy = copy or obj._device != _state.device or None
        with _np.errstate(all="ignore"):
            host = _np.array(obj._host, dtype, copy=copy, order=order, ndmin=ndmin)
        return obj if host is obj._host else _wrap(host)
    return _wrap(_np.array(_unwrap(obj) if _holds_device_array(obj) else obj, dtype, order=order, ndmin=ndmin))


def asarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    return array(a, dtype, copy, order or "K")


def ascontiguousarray(a, dtype=None):
    _unwrap(_require(a))
    return array(a, dtype, None, "C", ndmin=1)


def asnumpy(a, stream=None, order="C", *, blocking=True):
    return a.get(order=order) if isinstance(a, ndarray) else _np.asarray(a, order=order)


def empty(shape, dtype=float, order="C"):
    nbytes = _np.broadcast_to(_np.zeros((), dtype), shape).nbytes
    if nbytes > _MEMORY_BYTES:
        raise _OutOfMemoryError(nbytes, 0)
    result = _wrap(_np.empty(shape, dtype, order))
    # Floats start as NaN, and integers far from zero.
    result._host.ravel("K").view(_np.uint8).fill({"f": 0xFF, "c": 0xFF, "b": 1}.get(result.dtype.kind, 0xA5))
    return result


def empty_like(prototype, dtype=None, order="K", *, shape=None):
    if order in "KA":
        order = "F" if _require(prototype).flags.f_contiguous and not prototype.flags.c_contiguous else "C"
    return empty(prototype.shape if shape is None else shape, prototype.dtype if dtype is None else dtype, order)


# Elementwise functions and operators


class ufunc:
    def __init__(self, name):
        self.name = self.__name__ = name
        self._function = getattr(_np, name)

    def __call__(self, *args, out=None, dtype=None, casting="same_kind"):
        if len(args) == self._function.nin + 1 and out is None:
            *args, out = args
        target = {} if out is None else {"out": _unwrap(_require(out))}
        with _np.errstate(all="ignore"):
            result = self._function(*map(_operand, args), **target, dtype=dtype, casting=casting)
        return _wrap(result) if out is None else out

    def at(self, a, indices, b):
        if self.name not in _SCATTER_DTYPES:
            raise NotImplementedError(f"`{self.name}.at` is not supported")
        if _require(a).dtype.name not in _SCATTER_DTYPES[self.name]:
            raise TypeError(f"cupy.{self.name}.at only supports {', '.join(_SCATTER_DTYPES[self.name])}")
        with _np.errstate(all="ignore"):
            self._function.at(_unwrap(a), _index(indices)[0], _np.asarray(_operand(b)).astype(a.dtype))


_SCATTER_DTYPES = {
    "add": ("int32", "int64", "uint32", "uint64", "float16", "float32", "float64"),
    "maximum": ("int32", "uint32", "uint64", "float32", "float64"),
    "minimum": ("int32", "uint32", "uint64", "float32", "float64"),
}
_UFUNCS = """
    abs absolute add arccos arcsin arctan arctan2 bitwise_and bitwise_not bitwise_or bitwise_xor cbrt ceil conj
    conjugate copysign cos divide divmod equal exp exp2 expm1 fabs floor floor_divide fmax fmin fmod frexp greater
    greater_equal hypot invert isfinite isinf isnan ldexp left_shift less less_equal log log10 log1p log2
    logical_and logical_not logical_or logical_xor maximum minimum mod multiply negative nextafter not_equal
    positive power reciprocal remainder right_shift rint sign signbit sin sqrt square subtract tan tanh
    true_divide trunc
"""
_SHARED_WITH_NUMPY = """
    bool_ complex64 complex128 complexfloating dtype e finfo float16 float32 float64 floating generic iinfo inexact
    inf int8 int16 int32 int64 integer intp isscalar issubdtype nan newaxis number pi promote_types s_
    signedinteger uint8 uint16 uint32 uint64 uintp unsignedinteger
"""
globals().update({name: ufunc(name) for name in _UFUNCS.split()})
globals().update({name: getattr(_np, name) for name in _SHARED_WITH_NUMPY.split()})


def _operator_method(name):
    def method(self, *others):
        for other in others:
            if not isinstance(other, (ndarray, _np.ndarray, list, tuple, *_SCALARS)):
                return NotImplemented
        with _np.errstate(all="ignore"):
            result = getattr(_unwrap(self), name)(*map(_operand, others))
        return self if result is self._host else _wrap(result)

    return method


_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor"
_OTHER_OPERATORS = "eq ne lt le gt ge neg pos abs invert divmod rdivmod"
for _name in [form + name for name in _ARITHMETIC.split() for form in ("", "r", "i")] + _OTHER_OPERATORS.split():
    setattr(ndarray, f"__{_name}__", _operator_method(f"__{_name}__"))


# Other functions. A row lists the parameters that CuPy and NumPy share, in CuPy's order:
#   @x  a device array     ~x  a device array or a scalar     [x  a sequence of device arrays
#   x   anything but a host array     *  the rest are keyword-only     ...  the last parameter repeats
# After the colon: "view" needs no kernel, so works from any device, and each "sync" is a wait for the device.
_FUNCTIONS = """
    zeros shape dtype order
    ones shape dtype order
    full shape ~fill_value dtype order
    zeros_like @a dtype order * shape
    ones_like @a dtype order * shape
    full_like @a ~fill_value dtype order * shape
    arange start stop step dtype
    linspace start stop num endpoint * dtype
    eye N M k dtype
    identity n dtype
    indices dimensions dtype
    meshgrid @xi ... * indexing sparse copy
    diag @v k
    tril @m k
    triu @m k
    copy @a order
    copyto @dst ~src casting @where
    shape @a : view
    ndim @a : view
    size @a axis : view
    result_type arrays_and_dtypes ... : view
    can_cast from_ to casting : view
    may_share_memory @a @b : view
    shares_memory @a @b : sync
    reshape @a shape order : view
    ravel @a order : view
    transpose @a axes : view
    moveaxis @a source destination : view
    swapaxes @a axis1 axis2 : view
    squeeze @a axis : view
    expand_dims @a axis : view
    broadcast_to @array shape : view
    broadcast_arrays @args ... : view
    atleast_1d @arys ... : view
    atleast_2d @arys ... : view
    atleast_3d @arys ... : view
    flip @a axis : view
    diagonal @a offset axis1 axis2 : view
    split @ary indices_or_sections axis : view
    array_split @ary indices_or_sections axis : view
    concatenate [tup axis @out * dtype casting
    stack [tup axis @out * dtype casting
    hstack [tup * dtype casting
    vstack [tup * dtype casting
    dstack [tup
    column_stack [tup
    append @arr values axis
    tile @A reps
    repeat @a repeats axis
    roll @a shift axis
    pad @array pad_width mode * constant_values
    take @a indices axis @out
    take_along_axis @a @indices axis
    put_along_axis @arr @indices ~values axis
    put @a ind v
    putmask @a @mask ~values
    fill_diagonal @a ~val wrap
    unravel_index @indices dims order : sync
    where @condition ~x ~y
    nonzero @a : sync
    flatnonzero @a : sync
    argwhere @a : sync
    unique @ar return_index return_inverse return_counts axis * equal_nan : sync
    bincount @x @weights minlength : sync sync
    histogram @x bins range density @weights : sync
    searchsorted @a @v side @sorter
    isin @element @test_elements assume_unique invert
    sort @a axis kind
    argsort @a axis kind
    lexsort @keys
    partition @a kth axis
    argpartition @a kth axis
    all @a axis @out keepdims
    any @a axis @out keepdims
    max @a axis @out keepdims
    min @a axis @out keepdims
    amax @a axis @out keepdims
    amin @a axis @out keepdims
    nanmax @a axis @out keepdims : sync
    nanmin @a axis @out keepdims : sync
    ptp @a axis @out keepdims
    argmax @a axis * @out keepdims
    argmin @a axis * @out keepdims
    count_nonzero @a axis
    sum @a axis dtype @out keepdims
    nansum @a axis dtype @out keepdims
    prod @a axis dtype @out keepdims
    mean @a axis dtype @out keepdims
    nanmean @a axis dtype @out keepdims
    var @a axis dtype @out ddof keepdims
    std @a axis dtype @out ddof keepdims
    median @a axis @out * keepdims
    percentile @a q axis @out * method keepdims : sync
    quantile @a q axis @out * method keepdims : sync
    packbits @a * bitorder
    cumsum @a axis dtype @out
    cumprod @a axis dtype @out
    diff @a n axis ~prepend ~append
    clip @a ~a_min ~a_max @out
    round @a decimals @out
    around @a decimals @out
    nan_to_num @x copy nan posinf neginf
    interp @x @xp @fp left right
    isposinf @x @out
    isneginf @x @out
    isclose @a ~b rtol atol equal_nan
    allclose @a ~b rtol atol equal_nan
    array_equal @a1 @a2 equal_nan
    matmul @x1 @x2 @out
    dot @a @b @out
    vdot @a @b
    inner @a @b
    outer @a @b @out
    tensordot @a @b axes
    trace @a offset axis1 axis2 dtype @out
    einsum subscripts @operands ... * dtype optimize
"""
_LINALG_FUNCTIONS = """
    norm @x ord axis keepdims
    cholesky @a
    qr @a mode
    svd @a full_matrices compute_uv
    eigh @a UPLO
    eigvalsh @a UPLO
    det @a
    slogdet @a
    matrix_rank @M tol
    solve @a @b
    lstsq @a @b rcond
    inv @a
    pinv @a rcond
"""
_METHODS = """
    all any argmax argmin argpartition argsort cumprod cumsum diagonal dot max mean min nonzero prod put ravel repeat
    round searchsorted squeeze std sum swapaxes take trace var
"""


def _stable(kind):
    if kind not in (None, "stable"):
        raise ValueError(f"kind can only be None or 'stable', not {kind!r}")
    return "stable"


def _where(condition, *choices):
    if not choices:
        traffic.record()
    return _np.where(condition, *choices)


def _repeat(a, repeats, axis=None):
    if isinstance(repeats, _np.ndarray):
        traffic.record()  # the size of the result is on the device
    return _np.repeat(a, repeats, axis)


_DIFFERENT_FROM_NUMPY = {
    "sort": lambda a, axis=-1, kind=None: _np.sort(a, axis, _stable(kind)),
    "argsort": lambda a, axis=-1, kind=None: _np.argsort(a, axis, _stable(kind)),
    "where": _where,
    "repeat": _repeat,
    "count_nonzero": lambda a, axis=None: _np.asarray(_np.count_nonzero(a, axis)),
    "allclose": lambda *args, **kwargs: _np.bool_(_np.allclose(*args, **kwargs)),
    "array_equal": lambda *args, **kwargs: _np.bool_(_np.array_equal(*args, **kwargs)),
}


def _check_argument(parameter, value):
    if value is None:
        return
    if parameter[0] == "@":
        _require(value)
    elif parameter[0] == "~":
        _require(value, *_SCALARS)
    elif parameter[0] == "[":
        for item in value:
            _require(item)


def _function(row, source):
    declaration, _, traits = row.partition(":")
    name, *words = declaration.split()
    parameters = [word for word in words if word not in ("*", "...")]
    positional = [word for word in (words[: words.index("*")] if "*" in words else words) if word != "..."]
    by_name = {parameter.lstrip("@~["): parameter for parameter in parameters}
    implementation = _DIFFERENT_FROM_NUMPY.get(name) or getattr(source, name)
    is_view, syncs = "view" in traits, traits.count("sync")

    def function(*args, **kwargs):
        if len(args) > len(positional) and "..." not in words:
            raise TypeError(f"{name}() takes at most {len(positional)} positional arguments")
        for position, value in enumerate(args):
            _check_argument(positional[position] if position < len(positional) else positional[-1], value)
        for keyword, value in kwargs.items():
            if keyword not in by_name:
                raise TypeError(f"{name}() got an unexpected keyword argument {keyword!r}")
            _check_argument(by_name[keyword], value)
        with _np.errstate(all="ignore"):
            result = implementation(*_unwrap(args, is_view), **{k: _unwrap(v, is_view) for k, v in kwargs.items()})
        traffic.record(syncs=syncs)
        given = [value for value in (*args, *kwargs.values()) if isinstance(value, ndarray)]
        for value in given:
            if result is value._host:
                return value
        return _wrap(result, given[0]._device if given else None)

    function.__name__ = function.__qualname__ = name
    return function


def _functions(table, source):
    return {row.split()[0]: _function(row, source) for row in table.strip().splitlines()}


globals().update(_functions(_FUNCTIONS, _np))
linalg = _submodule("linalg", LinAlgError=_np.linalg.LinAlgError, **_functions(_LINALG_FUNCTIONS, _np.linalg))
for _name in _METHODS.split():
    setattr(ndarray, _name, globals()[_name])


# Kernels


class RawKernel:
    """Built at first use, like CuPy's."""

    def __init__(self, code, name, options=(), *, enable_cooperative_groups=False):
        if not isinstance(options, tuple):
            raise TypeError(f"options must be a tuple, not {type(options).__name__}")
        self.code, self.name, self.options = code, name, options
        self.enable_cooperative_groups = enable_cooperative_groups
        self._built = None

    def compile(self, log_stream=None):
        if cuda.runtime.is_hip or int(capabilities[_state.device]) < 75:
            raise RuntimeError("CompileException: this card lacks what the kernel uses")
        self._built = self._built or _build.Kernel(self.code, self.name, self.options)

    @property
    def kernel(self):
        self.compile()
        return _Namespace(ptr=id(self._built))

    @property
    def max_threads_per_block(self):
        self.compile()
        return self._built.max_threads

    def __call__(self, grid, block, args):
        if not isinstance(args, tuple):
            raise TypeError(f"args must be a tuple, not {type(args).__name__}")
        self.compile()
        self._built(grid, block, _unwrap(args), cooperative=self.enable_cooperative_groups, seed=schedule_seed)
