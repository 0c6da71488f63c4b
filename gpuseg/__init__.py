"""Exact classical image segmentation, fast on a GPU or any CPU."""
