"""Large grids go through a network in tiles, which bounds its memory."""

import numpy as np

from gustfront.core.arrays import Field

TILE = 512
_OVERLAP = 64


def tiles(length: int) -> list[tuple[slice, Field]]:
    """Overlapping spans along an axis, with weights that fade across each seam and sum to 1."""
    if length <= TILE:
        return [(slice(0, length), np.ones(length, np.float32))]
    count = -(-(length - _OVERLAP) // (TILE - _OVERLAP))
    size = -(-(length + _OVERLAP * (count - 1)) // count)
    spans = [slice(s, s + size) for s in np.linspace(0, length - size, count).round().astype(int)]
    ramp = np.minimum(np.arange(size), np.arange(size)[::-1]).clip(max=_OVERLAP) + 0.5
    total = np.zeros(length)
    for span in spans:
        total[span] += ramp**2
    return [(span, (ramp**2 / total[span]).astype(np.float32)) for span in spans]
