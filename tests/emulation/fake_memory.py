"""Allocators for the stand-in for CuPy. Importing this adds them to it.

Arrays are counted only inside `counted`, as that is slow. A block stays with its pool until the pool gives it back.
"""

import itertools
import threading
import weakref
from collections import Counter
from contextlib import contextmanager
from unittest import mock

from . import fake_cupy

_addresses = itertools.count(1)
_pools = weakref.WeakSet()


class Pool:
    """A caching allocator. All of them share one card."""

    def __init__(self, out_of_memory=lambda size: fake_cupy.cuda.memory.OutOfMemoryError(size, 0)):
        self._out_of_memory = out_of_memory
        self._used, self._free, self._limit = {}, Counter(), 0
        _pools.add(self)

    def take(self, size):
        if self._free[size]:
            self._free[size] -= 1
        elif size > self._room():
            self.free_all_blocks()
            if size > self._room():
                raise self._out_of_memory(size)
        self._used[address := next(_addresses)] = size
        return address

    def put_back(self, address):
        self._free[self._used.pop(address)] += 1

    def _room(self):
        return min(free_on_card(), self._limit - self.total_bytes()) if self._limit else free_on_card()

    def malloc(self, size):
        return _Block(self.put_back, self.take(size))

    def used_bytes(self):
        return sum(list(self._used.values()))

    def free_bytes(self):
        return sum(size * count for size, count in list(self._free.items()))

    def total_bytes(self):
        return self.used_bytes() + self.free_bytes()

    def free_all_blocks(self):
        self._free.clear()

    def set_limit(self, size):
        self._limit = size

    def get_limit(self):
        return self._limit


class _Block:
    def __init__(self, free, *arguments):
        weakref.finalize(self, free, *arguments)


class PythonFunctionAllocator:
    def __init__(self, malloc_func, free_func):
        self._malloc, self._free = malloc_func, free_func

    def malloc(self, size):
        device = fake_cupy.cuda.runtime.getDevice()
        return _Block(self._free, self._malloc(size, device), device)


def free_on_card():
    return fake_cupy._MEMORY_BYTES - sum(pool.total_bytes() for pool in _pools)


class _ThreadState(threading.local):
    allocator = None


_state, _default_pool = _ThreadState(), Pool()


def get_allocator():
    return _state.allocator or _default_pool.malloc


@contextmanager
def using_allocator(allocator):
    before, _state.allocator = _state.allocator, allocator or (lambda size: None)
    try:
        yield
    finally:
        _state.allocator = before


@contextmanager
def counted(card_bytes):
    """Take each new array from the current allocator, on an empty card of this size."""
    wrap, blocks = fake_cupy._wrap, {}

    def counted_wrap(*arguments):
        result = wrap(*arguments)
        if isinstance(result, fake_cupy.ndarray) and result.size:
            owner = result._host if result._host.base is None else result._host.base
            if id(owner) not in blocks:
                blocks[id(owner)] = get_allocator()(owner.nbytes)
                weakref.finalize(owner, blocks.pop, id(owner))
        return result

    with (
        mock.patch.multiple(fake_cupy, _wrap=counted_wrap, _MEMORY_BYTES=card_bytes),
        mock.patch.dict(globals(), _pools=weakref.WeakSet()),
    ):
        globals()["_default_pool"] = Pool()
        yield


fake_cupy._free_bytes = free_on_card
fake_cupy.get_default_memory_pool = lambda: _default_pool
vars(fake_cupy.cuda).update(
    MemoryPool=Pool,
    PythonFunctionAllocator=PythonFunctionAllocator,
    get_allocator=get_allocator,
    using_allocator=using_allocator,
)
