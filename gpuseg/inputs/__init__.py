"""The door: whatever a caller hands in becomes a checked :class:`Picture` on one device."""

from gpuseg.inputs.picture import Picture, open_picture, reopen
from gpuseg.inputs.ranges import DataRange

__all__ = ["DataRange", "Picture", "open_picture", "reopen"]
