"""Looking up many ``int32`` indices in a table."""

import numpy as np

from gpuseg.backend import Array, Backend


def lookup(backend: Backend, table: Array, indices: Array) -> Array:
    """Return ``table.take(indices)``, without the 64-bit copy of the indices that NumPy makes, and on every core."""
    if table.dtype != np.int32:
        return table.take(indices)
    table, flat = table.ravel(), indices.ravel()
    out = backend.xp.empty(indices.size, np.int32)
    backend.map(
        lambda band: backend.launch("look_up", len(out[band]), flat[band], table, out[band]), backend.bands(len(out), 1)
    )
    return out.reshape(indices.shape)
