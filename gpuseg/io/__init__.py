"""Read pictures from files, and write labels and pictures to them."""

from .image import Image, ImageFileError

__all__ = ["Image", "ImageFileError"]
