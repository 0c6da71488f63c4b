"""Graphs of an image's regions or pixels, and the merging of regions by their boundaries."""
