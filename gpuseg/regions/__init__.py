"""From labels to results: tables, graphs, and values moved between pixels and regions.

Labels are any integers, with 1 to 3 axes. Every function takes these options:

start_label : int
    Row ``i`` of a result is the region labelled ``start_label + i``, and lesser labels are left out.
batch : bool
    The first axis counts images. Each has the rows up to its own greatest label, after those of the image before.
device : "auto", "cpu", "cuda" or "cuda:N"
    As for the methods; see :mod:`gpuseg`.
"""

from gpuseg.regions.graph import adjacency
from gpuseg.regions.pooling import paint, pool, vote
from gpuseg.regions.table import measure

__all__ = ["adjacency", "measure", "paint", "pool", "vote"]
