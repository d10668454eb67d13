"""Counts of forecast and observed events, and the scores that come from them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field


def count_events(
    forecast: Field, observed: Field, thresholds: Sequence[float]
) -> NDArray[np.int64]:
    """`(threshold, 3)`: hits, misses and false alarms.

    An event is `>=` the threshold. Only observed pixels count; a NaN forecast is no event.
    """
    seen = ~np.isnan(observed)
    counts = []
    for threshold in np.asarray(thresholds, np.float32):
        said, happened = (forecast >= threshold) & seen, observed >= threshold
        hits = np.count_nonzero(said & happened)
        counts.append((hits, np.count_nonzero(happened) - hits, np.count_nonzero(said) - hits))
    return np.array(counts, np.int64)


def csi(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """hits / (hits + misses + false alarms); NaN where there was no event at all."""
    with np.errstate(invalid="ignore"):
        return np.asarray(counts[..., 0] / counts.sum(-1))
