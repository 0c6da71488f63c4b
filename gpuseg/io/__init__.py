"""Read pictures from files, and write labels, pictures, tables and polygons to them."""

from .image import Image, ImageFileError
from .pil import from_pil
from .polygons import write_polygons
from .read import open_image, read_image
from .tables import write_table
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
    "write_polygons",
    "write_table",
]
