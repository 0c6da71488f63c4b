"""Read pictures from files, and write labels, pictures, tables and polygons to them."""

from typing import TYPE_CHECKING

from gpuseg.lazy import lazy_names

from .image import Image, ImageFileError
from .pil import from_pil

if TYPE_CHECKING:
    from .polygons import write_polygons
    from .read import open_image, read_image
    from .tables import write_table
    from .write import check_output, write_image, write_labels
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "polygons": ["write_polygons"],
            "read": ["open_image", "read_image"],
            "tables": ["write_table"],
            "write": ["check_output", "write_image", "write_labels"],
        },
    )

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
