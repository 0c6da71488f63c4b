"""Refuses a job that cannot fit in a device's memory, before it starts."""

from gpuseg.backend.base import Backend

UNCHECKED_BYTES = 1 << 26  # a job this small is not worth asking the system about


def has_room(backend: Backend, need: int) -> bool:
    return need <= UNCHECKED_BYTES or need <= backend.free_memory()


def check_room(backend: Backend, need: int, job: str, way_out: str) -> None:
    if not has_room(backend, need):
        free = backend.free_memory()
        raise MemoryError(
            f"{job} needs up to {need / 2**30:.1f} GiB, and {backend.name} has {free / 2**30:.1f} GiB free; {way_out}"
        )
