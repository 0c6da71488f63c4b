"""Streams, events and pinned memory for the stand-in for CuPy. Importing this adds them to it.

Work on the default stream happens at once. A copy on another stream happens as late as it may: when something
waits for it. So code that forgets to wait reads garbage. Such a copy is refused unless its stream has waited for
all that the thread has put on the default stream, and `faults` lists the arrays that were freed under one.

A copy between cards runs on the target's stream alone, as CuPy's does. It is refused while the source's card has
work that the thread has not waited for, and its source must live until the thread has waited for the target's card.
"""

import threading
import weakref
from collections import defaultdict, deque
from types import SimpleNamespace

import numpy as np

from . import fake_cupy

faults = []
#: "upload" and "download" as each is put on a stream, and "kernel" for each launch. For tests of overlap.
log = deque(maxlen=100_000)
#: The sizes of the pinned blocks that were made since the pool last gave its own back.
pinned_pool = deque(maxlen=100_000)

_lock = threading.RLock()
_pinned = weakref.WeakValueDictionary()


class _Clock(threading.local):
    """Counts the thread's work on the default stream."""

    now = 0

    def __init__(self):
        #: The cards with work that the host has not waited for, and what each one is reading from other cards.
        self.busy, self.reading = set(), defaultdict(list)


_clock = _Clock()


class StreamError(Exception):
    """On a GPU, this would be a race, or a copy that blocks."""


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self._stream, self._position, self._time = None, 0, -1

    def _complete(self):
        if self._stream:
            self._stream._run_until(self._position)

    def synchronize(self):
        fake_cupy.traffic.record()
        self._complete()


class _DefaultStream:
    ptr = 0

    def record(self, event=None):
        event = event or Event()
        event._stream, event._time = None, _clock.now
        return event

    def wait_event(self, event):
        event._complete()

    def synchronize(self):
        fake_cupy.traffic.record()
        _clock.busy.discard(device := fake_cupy.cuda.runtime.getDevice())
        for watch in _clock.reading.pop(device, ()):
            watch.detach()


class Stream:
    null = _DefaultStream()

    def __init__(self, null=False, ptds=False, non_blocking=False):
        if not non_blocking:
            raise StreamError("a stream that is not non_blocking waits for the default stream, and overlaps nothing")
        self._device, self._queue, self._done, self._seen = fake_cupy.cuda.runtime.getDevice(), deque(), 0, -1

    def record(self, event=None):
        event = event or Event()
        with _lock:
            event._stream, event._position = self, self._done + len(self._queue)
        return event

    def wait_event(self, event):
        self._seen = max(self._seen, event._time)
        self._queue.append(event._complete)

    def synchronize(self):
        self.record().synchronize()

    def _run_until(self, position):
        with _lock:
            while self._done < position:
                self._done += 1
                self._queue.popleft()()

    def _copy(self, kind, array, host):
        memory = host
        while isinstance(memory, np.ndarray | memoryview):
            memory = memory.base if isinstance(memory, np.ndarray) else memory.obj
        if id(memory) not in _pinned:
            raise StreamError(f"this {kind} is from or to memory that is not pinned")
        if (host.shape, host.dtype) != (array.shape, array.dtype) or not host.flags.c_contiguous:
            raise StreamError(f"this {kind} needs C-contiguous arrays of one shape and dtype")
        if array.device.id != self._device:
            raise StreamError(f"the array is on device {array.device.id}, and the stream on {self._device}")
        if self._seen < _clock.now:
            raise StreamError(f"this {kind} does not wait for the default stream")
        watches = [weakref.finalize(each, faults.append, f"freed during its {kind}") for each in (array, host)]
        on_device, on_host = fake_cupy._unwrap(array), host.view()
        source, target = (on_host, on_device) if kind == "upload" else (on_device, on_host)

        def run():
            target[...] = source
            for watch in watches:
                watch.detach()

        log.append(kind)
        self._queue.append(run)


class _PinnedMemory(bytearray):
    pass


def alloc_pinned_memory(size):
    memory = _PinnedMemory(b"\xa5" * size)
    _pinned[id(memory)] = memory
    pinned_pool.append(size)
    return memory


def _check_copy(source):
    if isinstance(source, fake_cupy.ndarray) and source.device.id != (device := fake_cupy.cuda.runtime.getDevice()):
        if source.device.id in _clock.busy:
            raise StreamError("this copy does not wait for the card that it reads")
        if not (source.flags.c_contiguous or source.flags.f_contiguous):
            raise StreamError("CuPy would gather this array on its own card, and not wait for that")
        _clock.reading[device].append(weakref.finalize(source, faults.append, "freed during its copy to another card"))


def _extend():
    plain_get, plain_set = fake_cupy.ndarray.get, fake_cupy.ndarray.set
    wrap, launch = fake_cupy._wrap, fake_cupy.RawKernel.__call__

    def get(self, stream=None, order="C", out=None, blocking=True):
        if not isinstance(stream, Stream):
            return plain_get(self, order=order) if out is None else np.copyto(out, plain_get(self)) or out
        fake_cupy.traffic.record(self.nbytes, syncs=0)
        stream._copy("download", self, out)
        if blocking:
            stream.synchronize()
        return out

    def set(self, arr, stream=None):
        return stream._copy("upload", self, arr) if isinstance(stream, Stream) else plain_set(self, arr)

    def checked(copy):
        return lambda source, *arguments, **options: _check_copy(source) or copy(source, *arguments, **options)

    def counted_wrap(*arguments):
        _clock.now += 1
        _clock.busy.add(fake_cupy._state.device)
        return wrap(*arguments)

    def counted_launch(*arguments, **options):
        _clock.now += 1
        _clock.busy.add(fake_cupy._state.device)
        log.append("kernel")
        return launch(*arguments, **options)

    fake_cupy.ndarray.get, fake_cupy.ndarray.set = get, set
    fake_cupy._wrap, fake_cupy.RawKernel.__call__ = counted_wrap, counted_launch
    fake_cupy.array, fake_cupy.ndarray.copy = checked(fake_cupy.array), checked(fake_cupy.ndarray.copy)
    fake_cupy.get_default_pinned_memory_pool = lambda: SimpleNamespace(free_all_blocks=pinned_pool.clear)
    vars(fake_cupy.cuda).update(
        Stream=Stream, Event=Event, get_current_stream=lambda: Stream.null, alloc_pinned_memory=alloc_pinned_memory
    )


_extend()
