"""The segmentation methods, one to a module."""
