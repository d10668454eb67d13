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
    power *= copies
    return np.bincount(rings, power.ravel())[: len(sizes)] / (sizes * height * width)


@lru_cache(maxsize=4)
def _rings(shape: tuple[int, ...]) -> tuple[NDArray[np.intp], Field, NDArray[np.float64]]:
    """Each frequency's ring; how often the full transform holds each column; each ring's size."""
    across = fft.rfftfreq(shape[1])
    rings = np.rint(np.hypot(fft.fftfreq(shape[0])[:, None], across) * max(shape)).astype(np.intp)
    copies = np.where((across == 0) | (across == 0.5), 1, 2).astype(np.float32)
    sizes = np.bincount(rings.ravel(), np.broadcast_to(copies, rings.shape).ravel())
    return rings.ravel(), copies, sizes[: (max(shape) + 1) // 2].astype(np.float64)
