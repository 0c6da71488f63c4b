"""Many images in one call: side by side on CPU cores, in shared launches on a GPU, or on a Dask cluster."""

from gpuseg.batch.calls import iter_segment, segment_batch

__all__ = ["iter_segment", "segment_batch"]
