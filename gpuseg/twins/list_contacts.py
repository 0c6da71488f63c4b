"""The twin of ``kernels/list_contacts.cu``. It remembers where it listed recent pairs, and so lists most just once."""

import numpy as np

from gpuseg.twins._jit import at, twin

_SLOT_BITS = 14
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@twin
def list_contacts(
    count: int,
    first_line: int,
    labels: np.ndarray,
    depth: int,
    height: int,
    width: int,
    least: int,
    shifts: np.ndarray,
    offsets: np.ndarray,
    directions: int,
    bits: int,
    keys: np.ndarray,
    lengths: np.ndarray,
    listed: np.ndarray,
) -> None:
    recent, crossings, total = np.zeros(1 << _SLOT_BITS, np.uint32), np.empty(width + 1, np.uint64), 0
    keys[0] = -1  # where every slot points at first
    for line in range(first_line, first_line + count // width):
        y, z, shift = line % height, line // height % depth, shifts[line // height // depth]
        for direction in range(directions):
            dz, dy, dx = offsets[3 * direction], offsets[3 * direction + 1], offsets[3 * direction + 2]
            if not (0 <= z + dz < depth and 0 <= y + dy < height):
                continue
            away, found = (dz * height + dy) * width + dx, 0
            for pixel in range(line * width + max(-dx, 0), (line + 1) * width - max(dx, 0)):  # with no branch
                crossings[at(found)] = pixel
                found += labels[at(pixel)] != labels[at(pixel + away)]
            for crossing in range(found):
                mine, other = labels[crossings[crossing]], labels[crossings[crossing] + at(away)]
                if min(mine, other) < least:
                    continue
                key = (min(mine, other) + shift) << bits | (max(mine, other) + shift)
                slot = at(key) * _MIXER >> at(64 - _SLOT_BITS)
                if keys[recent[slot]] == key:
                    lengths[recent[slot]] += 1
                else:
                    recent[slot], keys[at(total)], lengths[at(total)] = total, key, 1
                    total += 1
    listed[0] = total
