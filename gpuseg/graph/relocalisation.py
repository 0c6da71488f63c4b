"""Scott and Longuet-Higgins's relocalisation of eigenvectors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.backend.blas import serial_blas
from gpuseg.backend.room import check_room
from gpuseg.checks import flag, whole_number
from gpuseg.inputs.arrays import take_array
from gpuseg.inputs.matrices import open_affinity
from gpuseg.stages import spectral
from gpuseg.stages.spectral.embedding import unit_rows
from gpuseg.stages.spectral.options import check_tol


class QMatrix:
    """Scott and Longuet-Higgins's Q = V Vᵀ, of which only the rows asked for are ever made."""

    def __init__(self, backend: Backend, vectors: Array, give_back: Callable[[Array], Any]) -> None:
        self._backend, self._vectors, self._give_back = backend, vectors, give_back

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._vectors), len(self._vectors)

    @property
    def vectors(self) -> Any:
        """V: ``(N, k)`` eigenvectors, with each row at length 1."""
        return self._give_back(self._vectors)

    def rows(self, nodes: Any) -> Any:
        """Return one node's row, or a row for each of an array of nodes: near 1 within its group, and 0 outside."""
        backend, count, given = self._backend, len(self._vectors), take_array("nodes", nodes).array
        if given.dtype.kind not in "iu":
            raise TypeError(f"nodes has dtype {given.dtype}; give integers")
        with backend.active(), serial_blas():
            chosen = backend.adopt(given).astype(np.int64)
            for end in chosen.min(), chosen.max():
                whole_number("nodes", end, most=count - 1)
            check_room(backend, 8 * chosen.size * count, f"making {chosen.size:,} rows", "ask for fewer at a time")
            rows = self._vectors.take(chosen, axis=0) @ self._vectors.T
        return self._give_back(rows)


def scott_longuet_higgins(
    affinity: Any, k: int, *, normalized: bool = True, tol: float = 0.01, device: str = "auto"
) -> QMatrix:
    """Relocalise a graph: Q = V Vᵀ, where V holds the top ``k`` eigenvectors with each row scaled to length 1.

    Parameters
    ----------
    affinity, k, tol, device
        As in :func:`eigenvectors`.
    normalized : bool
        Take the eigenvectors of D^-1/2 W D^-1/2. False takes those of W.

    Returns
    -------
    QMatrix
        Its ``rows(nodes)`` makes rows of Q on demand.

    References
    ----------
    G. Scott and H. C. Longuet-Higgins, "Feature Grouping by Relocalisation of Eigenvectors of the Proximity Matrix",
    BMVC 1990.

    Examples
    --------
    >>> scott_longuet_higgins([[1, 1, 0], [1, 1, 0], [0, 0, 1]], 2).rows(0) > 0.5
    array([ True,  True, False])
    """
    criterion, tol = "normalized_cut" if flag("normalized", normalized) else "average_association", check_tol(tol)
    backend, matrix, give_back, _ = open_affinity(affinity, device)
    k = whole_number("k", k, least=1, most=matrix.shape[0])
    with backend.active():  # the generalized vectors differ only by a factor in each row
        vectors = spectral.eigenvectors(backend, matrix, k, criterion=criterion, tol=tol)[1]
        return QMatrix(backend, unit_rows(backend, vectors), give_back)
