"""Radially averaged power spectra, which show blur as lost power at short wavelengths."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from gustfront.core.arrays import Field


def radial_spectrum(field: Field, shape: tuple[int, int] | None = None) -> NDArray[np.float64]:
    """Mean power in each ring. Ring k has a wavelength of the grid's longer side over k.

    The field may be a part of a grid of `shape` that is 0 elsewhere. Its place does not matter.
    """
    height, width = shape or field.shape
    rings, copies, sizes = _rings((height, width))
    transform = fft.fft(fft.rfft(field, width, axis=1), height, axis=0, overwrite_x=True)
    power = np.abs(transform)
    power *= power
    # Rows of opposite frequency lie in the same rings, and adding them first halves the counting.
    power[1 : (height + 1) // 2] += power[: height // 2 : -1]
    totals = np.bincount(rings, (power[: height // 2 + 1] * copies).ravel())
    return totals[: len(sizes)] / (sizes * height * width)


@lru_cache(maxsize=4)
def _rings(shape: tuple[int, int]) -> tuple[NDArray[np.intp], Field, NDArray[np.float64]]:
    """The ring of each positive frequency, the copies of each column, and each ring's size."""
    across = fft.rfftfreq(shape[1])
    rings = np.rint(np.hypot(fft.fftfreq(shape[0])[:, None], across) * max(shape)).astype(np.intp)
    copies = np.where((across == 0) | (across == 0.5), 1, 2).astype(np.float32)
    sizes = np.bincount(rings.ravel(), np.broadcast_to(copies, rings.shape).ravel())
    positive = rings[: shape[0] // 2 + 1].ravel()
    return positive, copies, sizes[: (max(shape) + 1) // 2].astype(np.float64)
