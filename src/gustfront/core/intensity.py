"""The dust paper's classes of AOD, in which runs and reports say what their data was like."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field

_EDGES = np.array([0.8, 1.5, 2.0, 2.5, 3.0], np.float32)
INTENSITY_CLASSES = ("under 0.8", "0.8-1.5", "1.5-2", "2-2.5", "2.5-3", "from 3")


def intensity_classes(aod: Field) -> NDArray[np.intp]:
    return np.searchsorted(_EDGES, aod, "right")


def count_intensities(frames: Iterable[Field]) -> NDArray[np.float64]:
    """Observed pixels in each class."""
    counts = np.zeros(len(INTENSITY_CLASSES))
    for frame in frames:
        counts += np.bincount(intensity_classes(frame[~np.isnan(frame)]), minlength=len(counts))
    return counts
