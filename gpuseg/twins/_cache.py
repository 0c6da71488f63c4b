"""Keeps compiled loops on disk, in the folder that Numba would use.

Numba's own cache sees only the function's own file, numbers its variants in an index that processes race for, and
raises when it is damaged or full. Here each variant is one checksummed file, named by all that decides its code.
"""

import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, serialize

from gpuseg.twins._fingerprint import digest, fingerprint, source_digest

_SETTINGS = ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")
_CHECKSUM_BYTES = 32


class CodeCache(caching.NullCache):
    """One function's cache. Whatever goes wrong with its files, the function is just compiled again."""

    def __init__(self, function: Callable[..., Any], compiler_file: str) -> None:
        self._function, self._compiler_file = function, compiler_file

    @cached_property
    def _format(self) -> Any:
        try:
            return caching.CompileResultCacheImpl(self._function)
        except (RuntimeError, OSError):  # no folder is writable
            return None

    def _path(self, signature: Any, codegen: Any) -> Path | None:
        """Return ``<function>-<sources>-<variant>.nbc``, or None if the function cannot be cached."""
        files, values = fingerprint(self._function)
        sources = list(map(source_digest, files | {self._compiler_file}))
        if self._format is None or None in sources:
            return None
        versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__
        settings = [vars(numba.config)[name] for name in _SETTINGS]
        variant = digest(values, signature, codegen.magic_tuple(), versions, settings)
        function = f"{self._function.__module__.rpartition('.')[2]}.{self._function.__qualname__}"
        name = f"{function.replace('<', '').replace('>', '')}-{digest(sorted(map(str, sources)))}-{variant}.nbc"
        return Path(self._format.locator.get_cache_path(), name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        if not (path := self._path(signature, context.codegen())):
            return None
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return self._format.rebuild(context, pickle.loads(code)) if checksum == _checksum(path, code) else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not (path := self._path(signature, compiled.codegen)) or not self._format.check_cachable(compiled):
            return
        code = serialize.dumps(self._format.reduce(compiled))
        temporary = path.with_suffix(f".{os.urandom(8).hex()}.tmp")
        function, sources, _ = path.name.rsplit("-", 2)
        with suppress(OSError):
            for other in path.parent.glob(f"{function}-*"):
                if not other.name.startswith(f"{function}-{sources}-"):
                    other.unlink()  # it was compiled from other sources
        with suppress(OSError):
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                temporary.write_bytes(_checksum(path, code) + code)
                temporary.replace(path)
            finally:
                temporary.unlink(missing_ok=True)


def _checksum(path: Path, code: bytes) -> bytes:
    return sha256(path.name.encode() + code).digest()
