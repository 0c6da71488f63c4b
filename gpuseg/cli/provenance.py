"""What the command stores in an output's stamp: how it was made, and from which input."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

_RECIPE_DIGITS, _DIGITS = 24, 12


class Provenance(NamedTuple):
    """Hashes, which laid end to end are the stamp's digest."""

    #: Of everything that decides the output's content.
    recipe: str
    #: Of the input's content, which stays when it is moved.
    content: str
    #: Of the input's path, which stays when it is edited.
    absolute_path: str
    #: Of the path from the output to the input, which stays when a folder with both is moved or mounted elsewhere.
    relative_path: str

    @classmethod
    def of(cls, recipe: object, content: str, source: Path, output: Path) -> "Provenance":
        absolute = os.path.join(os.path.realpath(source.parent), source.name)  # noqa: PTH118
        try:
            relative = os.path.relpath(absolute, os.path.realpath(output.parent)).replace(os.sep, "/")
        except ValueError:  # they are on two drives of Windows
            relative = absolute
        return cls(_hash((recipe, content), _RECIPE_DIGITS), *map(_hash, (content, absolute, relative)))

    @classmethod
    def from_digest(cls, digest: str) -> "Provenance | None":
        """Return None for a stamp that names no input: one from version 0.1.0, or from a caller of the writers."""
        if len(digest) != _RECIPE_DIGITS + 3 * _DIGITS:
            return None
        starts = range(_RECIPE_DIGITS, len(digest), _DIGITS)
        return cls(digest[:_RECIPE_DIGITS], *(digest[start : start + _DIGITS] for start in starts))

    @property
    def digest(self) -> str:
        return "".join(self)

    def has_place_of(self, other: "Provenance") -> bool:
        return self.absolute_path == other.absolute_path or self.relative_path == other.relative_path

    def has_input_of(self, other: "Provenance") -> bool:
        return self.content == other.content or self.has_place_of(other)


def _hash(value: object, digits: int = _DIGITS) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:digits]
