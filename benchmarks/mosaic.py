"""A picture of any size that is made of photographs, and exists only where it is sliced."""

import numpy as np

from gpuseg.boxes import Tiling, box_shape, overlap, within


class Mosaic:
    """The photographs are cropped to one size, and laid in a seeded order, each flipped at random."""

    dtype = np.dtype(np.uint8)

    def __init__(self, photos, side):
        self.shape, self._photos = (side, side, 3), photos
        self._cells = Tiling.regular((side, side), np.min([photo.shape[:2] for photo in photos], axis=0).tolist()).boxes
        self._choices = np.random.default_rng(0).integers(0, (len(photos), 2, 2), (len(self._cells), 3))

    def __getitem__(self, key):
        box = key[:2]
        pixels = np.empty((*box_shape(box), 3), np.uint8)
        for cell, (photo, down, across) in zip(self._cells, self._choices, strict=True):
            if min(box_shape(part := overlap(cell, box))) > 0:
                pixels[within(part, box)] = self._photos[photo][:: 1 - 2 * down, :: 1 - 2 * across][within(part, cell)]
        return pixels

    def copy_to(self, target):
        for box in Tiling.regular(self.shape[:2], (2048, 2048)).boxes:
            target[box] = self[box]
        return target
