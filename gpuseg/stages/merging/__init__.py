"""Felzenszwalb and Huttenlocher's merge, on any graph, and the forests that it works on."""
