"""Images too large for memory: the single call's labels, from one tile at a time."""

from gpuseg.tiled.call import segment_tiled

__all__ = ["segment_tiled"]
