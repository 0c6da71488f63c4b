"""Images of one shape as a single picture with one more axis, so that they share kernel launches."""

from collections.abc import Sequence

import numpy as np

from gpuseg.backend import Array, Backend
from gpuseg.boxes import Box
from gpuseg.inputs import Picture
from gpuseg.inputs.picture import vary_plainly, varying_channels
from gpuseg.inputs.ranges import black_and_span

LARGEST_LABEL = np.iinfo(np.int32).max


class Stack:
    """Reads like a :class:`Picture` of shape ``(images, *shape)``, in which each image keeps its own data range.

    ``pixels`` is ``(channels, images, *shape)`` and ``mask`` is ``(images, *shape)``, on the backend's device.
    ``pictures`` are the same images, anywhere.
    """

    def __init__(self, backend: Backend, pixels: Array, mask: Array | None, pictures: Sequence[Picture]) -> None:
        self.backend, self.shape, self.channels = backend, pixels.shape[1:], len(pixels)
        self.complete = all(picture.complete for picture in pictures)
        self._whole = pictures[0]._replace(backend=backend, pixels=pixels, mask=mask, complete=self.complete)
        self._whole = self._whole._replace(saturates=any(picture.saturates for picture in pictures))
        self._pictures, self._ranges = pictures, None
        if len({picture.data_range for picture in pictures}) > 1:
            ranges = np.stack([black_and_span(picture.data_range, self.channels) for picture in pictures], axis=2)
            self._ranges = backend.adopt(ranges.reshape(2, self.channels, *self._per_image))

    @property
    def _per_image(self) -> tuple[int, ...]:
        """The shape in which one number for each image spreads over its pixels."""
        return (self.shape[0],) + (1,) * (len(self.shape) - 1)

    @property
    def spacings(self) -> set[tuple[float, ...]]:
        """The distinct spacings of the images."""
        return {picture.spacing for picture in self._pictures}

    def apart(self, first: int | None = None) -> list[Picture]:
        """Return each image alone, or the first few, on the stack's device."""
        pixels, masks = self._whole.pixels, self._whole.mask
        return [
            picture._replace(backend=self.backend, pixels=pixels[:, row], mask=None if masks is None else masks[row])
            for row, picture in enumerate(self._pictures[:first])
        ]

    def end_to_end(self, gap: int) -> Picture | None:
        """Return the images as one, each followed along its first axis by ``gap`` missing rows, if they are alike."""
        if self._ranges is not None or len(self.spacings) > 1:
            return None
        xp, whole, (images, rows, *rest) = self.backend.xp, self._whole, self.shape
        pixels = xp.zeros((self.channels, images, rows + gap, *rest), whole.pixels.dtype)
        mask = xp.zeros(pixels.shape[1:], bool)
        pixels[:, :, :rows], mask[:, :rows] = whole.pixels, True if whole.mask is None else whole.mask
        shape = images * (rows + gap), *rest
        return whole._replace(pixels=pixels.reshape(-1, *shape), mask=mask.reshape(shape), complete=False)

    def varying_channels(self) -> list[list[int]]:
        """Return each image's channels that are not constant. One look at all images mostly settles it."""
        if self.channels == 1 or vary_plainly(self._whole, stacked=True):
            return [list(range(self.channels))] * self.shape[0]
        return [varying_channels(picture) for picture in self.apart()]

    def read(self, box: Box) -> Array:
        """Return what :meth:`Picture.read` gives for each image."""
        return self._whole.read(box, None if self._ranges is None else self._ranges[:, :, box[0]])

    def number_apart(self, labels: Array, start_label: int) -> Array:
        """Turn labels that run from 1 through the whole stack into labels that start anew in each image."""
        xp, rows = self.backend.xp, labels.reshape(len(labels), -1)
        if self.complete:
            return labels - (rows[:, 0] - start_label).reshape(self._per_image)
        first = xp.where(rows > 0, rows, LARGEST_LABEL).min(axis=1).reshape(self._per_image)
        return xp.where(labels > 0, labels - first + start_label, start_label - 1)
