"""Vectors of 16 ``float32``, 4 ``float64`` or 8 ``int64`` lanes, which LLVM maps to whatever registers the CPU has.

Numba's own vectoriser cannot keep sums in registers across the short rows of a window, and across a narrow block of
vectors its set-up costs more than the loop. Functions that end in ``_each`` work on a tuple of ``float32`` vectors, one
for each channel. Bounds are checked only under ``NUMBA_BOUNDSCHECK``.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, overload, register_model

from gpuseg.twins._jit import checks_bounds, intrinsic

LANES, DOUBLE_LANES = 16, 4

_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)


class _VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{dtype}x{lanes}")


_vector = _VectorType(types.float32, LANES)
_VECTOR_OF = {
    kind.dtype: kind for kind in (_vector, _VectorType(types.float64, DOUBLE_LANES), _VectorType(types.int64, 8))
}


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.lanes))


def _shuffle(builder: Any, a: Any, b: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes)))


def _splat(builder: Any, scalar: Any, lanes: int = LANES) -> Any:
    first = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, lanes), None), scalar, ir.IntType(32)(0))
    return _shuffle(builder, first, first, [0] * lanes)


def _element(context: Any, builder: Any, array_type: Any, array: Any, index: Any, lanes: int) -> Any:
    """Return a pointer to the ``lanes`` elements from ``index`` on."""
    view = context.make_array(array_type)(context, builder, array)
    if checks_bounds():
        for end in index, builder.add(index, index.type(lanes - 1)):
            cgutils.do_boundscheck(context, builder, end, view.nitems)
    return builder.gep(view.data, [index])


def _load(builder: Any, pointer: Any, vector: Any = _FLOATS) -> Any:
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=4)


def _store(builder: Any, vector: Any, pointer: Any) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=4)


def _splatter(kind: _VectorType) -> Any:
    def in_every_lane(typing: Any, value: Any) -> Any:
        return kind(kind.dtype), lambda context, builder, signature, given: _splat(builder, given[0], kind.lanes)

    return intrinsic(in_every_lane)


#: Return a number in every lane, as ``float32``, as ``float64`` and as ``int64``.
splat, spread, spread_whole = map(_splatter, _VECTOR_OF.values())


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """Return the vector that starts at ``array[index]``, of the array's dtype."""
    kind = _VECTOR_OF[array.dtype]

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return _load(
            builder, _element(context, builder, array, given[0], given[1], kind.lanes), context.get_value_type(kind)
        )

    return kind(array, types.int64), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        _store(builder, given[2], _element(context, builder, array, given[0], given[1], given[2].type.count))

    return types.void(array, types.int64, _VECTOR_OF[array.dtype]), generate


@intrinsic
def copy_pair(typing: Any, source: Any, index: Any, target: Any, place: Any) -> Any:
    """Copy two neighbouring ``float64`` elements."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        pair = _load(
            builder, _element(context, builder, source, given[0], given[1], 2), ir.VectorType(ir.DoubleType(), 2)
        )
        _store(builder, pair, _element(context, builder, target, given[2], given[3], 2))

    return types.void(source, types.int64, target, types.int64), generate


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring ``array[index]`` into the cache, and do not wait for it."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        pointer, number = _element(context, builder, array, given[0], given[1], 1), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, number, number, number])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [builder.bitcast(pointer, cgutils.voidptr_t), number(0), number(3), number(1)])

    return types.void(array, types.int64), generate


def _define(operation: Callable[..., Any], instruction: str) -> Any:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        name = instruction if a.dtype == types.int64 else f"f{instruction}"
        return a(a, a), lambda context, builder, signature, given: getattr(builder, name)(*given)

    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if a == b and isinstance(a, _VectorType) else None)
    return apply


#: The operators ``+``, ``-`` and ``*``, which also go by these names.
plus, minus, times = _define(operator.add, "add"), _define(operator.sub, "sub"), _define(operator.mul, "mul")


def _reader(read: Callable[..., Any], lanes: int) -> Any:
    @intrinsic
    def read_each(typing: Any, array: Any, index: Any, step: Any, like: Any) -> Any:
        result = types.UniTuple(_vector, len(like))

        def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            values, index, step, _ = given
            indices = [builder.add(index, builder.mul(step, step.type(i))) for i in range(len(like))]
            vectors = [read(builder, _element(context, builder, array, values, index, lanes)) for index in indices]
            return context.make_tuple(builder, result, vectors)

        return result(array, types.int64, types.int64, like), generate

    return read_each


#: ``(array, index, step, like)``: a vector from each of ``index``, ``index + step``..., as many as ``like`` has items.
load_each = _reader(_load, LANES)
#: The same, with one element in every lane.
splat_each = _reader(lambda builder, pointer: _splat(builder, builder.load(pointer)), 1)


@intrinsic
def store_each(typing: Any, array: Any, index: Any, step: Any, vectors: Any) -> Any:
    """The reverse of :func:`load_each`."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        for i, vector in enumerate(cgutils.unpack_tuple(builder, given[3])):
            start = builder.add(given[1], builder.mul(given[2], given[2].type(i)))
            _store(builder, vector, _element(context, builder, array, given[0], start, LANES))

    return types.void(array, types.int64, types.int64, vectors), generate


@intrinsic
def add_squared_gaps(typing: Any, total: Any, points: Any, centres: Any) -> Any:
    """Return ``total + (point - centre) ** 2`` for each channel in turn, each rounded once, as by CUDA's ``fmaf``."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        fma = cgutils.get_or_insert_function(builder.module, ir.FunctionType(_FLOATS, [_FLOATS] * 3), "llvm.fma.v16f32")
        total, points, centres = given[0], *(cgutils.unpack_tuple(builder, vectors) for vectors in given[1:])
        for point, centre in zip(points, centres, strict=True):
            gap = builder.fsub(point, centre)
            total = builder.call(fma, [gap, gap, total])
        return total

    return _vector(total, points, centres), generate


@intrinsic
def add_each_within(typing: Any, sums: Any, values: Any, distance: Any, limit: Any) -> Any:
    """Return ``sums + values`` in the lanes where ``distance <= limit``, and ``sums`` in the others."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        inside = builder.fcmp_ordered("<=", *given[2:])
        pairs = zip(*(cgutils.unpack_tuple(builder, vectors) for vectors in given[:2]), strict=True)
        return context.make_tuple(builder, sums, [builder.select(inside, builder.fadd(a, b), a) for a, b in pairs])

    return sums(sums, values, distance, limit), generate


@intrinsic
def first_least(typing: Any, vector: Any) -> Any:
    """Return the first lane that holds the least number, or ``LANES`` if none is finite. None may be negative."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        word, mask = ir.IntType(32), ir.IntType(LANES)
        bits = builder.bitcast(given[0], _INTS)  # they sort as the numbers do, with NaN after infinity
        reduce = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(word, [_INTS]), f"llvm.vector.reduce.umin.v{LANES}i32"
        )
        least = builder.call(reduce, [bits])
        lane = builder.cttz(
            builder.bitcast(builder.icmp_unsigned("==", bits, _splat(builder, least)), mask), cgutils.true_bit
        )
        is_finite = builder.icmp_unsigned("<", least, word(0x7F800000))
        return builder.zext(builder.select(is_finite, lane, mask(LANES)), ir.IntType(64))

    return types.int64(vector), generate


@intrinsic
def store_total_each(typing: Any, totals: Any, index: Any, vectors: Any) -> Any:
    """Add up the lanes of each of ``LANES`` vectors, which hold whole numbers, into an ``int32`` array."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        level = [builder.fptosi(vector, _INTS) for vector in cgutils.unpack_tuple(builder, given[2])]
        # Each round adds neighbouring lanes of two vectors into one, so that the sums share their shuffles.
        for _ in range(LANES.bit_length() - 1):
            level = [
                builder.add(*(_shuffle(builder, a, b, range(first, 2 * LANES, 2)) for first in (0, 1)))
                for a, b in zip(level[::2], level[1::2], strict=True)
            ]
        (vector,) = level
        _store(builder, vector, _element(context, builder, totals, given[0], given[1], LANES))

    return types.void(totals, types.int64, vectors), generate
