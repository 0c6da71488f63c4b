"""Read pictures from files, and write labels and pictures to them."""

from .image import Image, ImageFileError
from .pil import from_pil
from .read import open_image, read_image
from .write import check_output, write_image, write_labels

__all__ = [
    "Image",
    "ImageFileError",
    "check_output",
    "from_pil",
    "open_image",
    "read_image",
    "write_image",
    "write_labels",
]
