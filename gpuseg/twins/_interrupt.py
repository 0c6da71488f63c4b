"""Lets Ctrl-C stop a compiled loop, in which Python handles no signals."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from gpuseg.twins import _checkpoint
from gpuseg.twins._jit import inline, intrinsic

#: Work is counted roughly in nanoseconds. Between two looks there is this much, so that taking the GIL costs nothing.
STRETCH = 1 << 26
CACHE_MISS = 64  # the work of a step that goes to a random place in memory


@inline
def pace(work: int) -> int:
    """Call :func:`gpuseg.twins._checkpoint.checkpoint` if enough work has been done. Return the work done since.

    Use it as ``work = pace(work + step)``, in the twin itself: a compiled caller's arrays would not be freed.
    """
    if work >= STRETCH:
        if _checkpoint_raises():
            _return_with_its_error()
            raise AssertionError  # never reached; it makes Numba free every array before the line above
        work = 0
    return work


@intrinsic
def _checkpoint_raises(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        python = context.get_python_api(builder)
        held = python.gil_ensure()
        # Borrowed from sys.modules: an import could run Python code, and so raise.
        find = ir.FunctionType(python.pyobj, [python.cstring])
        name = context.insert_const_string(builder.module, _checkpoint.__name__)
        module = builder.call(cgutils.get_or_insert_function(builder.module, find, "PyImport_AddModule"), [name])
        result = python.call_method(module, "checkpoint")
        python.decref(result)
        python.gil_release(held)
        return cgutils.is_null(builder, result)

    return types.boolean(), generate


@intrinsic
def _return_with_its_error(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        with builder.if_then(cgutils.true_bit):
            context.call_conv.return_exc(builder)

    return types.void(), generate
