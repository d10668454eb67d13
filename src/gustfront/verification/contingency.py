"""Counts of forecast and observed events. An event is `>=` the threshold."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field

Levels = NDArray[np.uint8]
"""How many of the ascending thresholds each pixel reaches: a quarter of the bytes of a field."""


def levels_of(field: Field, thresholds: Sequence[float]) -> Levels:
    """NaN reaches none."""
    levels = np.zeros(field.shape, np.uint8)
    reached = np.empty(field.shape, bool)
    for threshold in np.asarray(thresholds, np.float32):
        levels += np.greater_equal(field, threshold, out=reached).view(np.uint8)
    return levels


def count_levels(forecast: Levels, observed: Levels, thresholds: int) -> NDArray[np.int64]:
    """`(threshold, 3)`: hits, misses and false alarms."""
    counts = np.zeros((thresholds, 3), np.int64)
    for level in range(thresholds):
        said, happened = forecast > level, observed > level
        totals = np.count_nonzero(happened), np.count_nonzero(said)
        if not any(totals):
            break
        hits = np.count_nonzero(np.logical_and(said, happened, out=said))
        counts[level] = hits, totals[0] - hits, totals[1] - hits
    return counts


def count_events(
    forecast: Field, observed: Field, thresholds: Sequence[float]
) -> NDArray[np.int64]:
    """`count_levels` of two fields. Only observed pixels count; a NaN forecast is no event."""
    said = levels_of(forecast, thresholds) * (~np.isnan(observed)).view(np.uint8)
    return count_levels(said, levels_of(observed, thresholds), len(thresholds))


def pool(levels: Levels, sizes: Sequence[int]) -> list[Levels]:
    """The maximum over blocks of each size, which divide each other. Edge blocks may be smaller."""
    pooled, done = [], 1
    for size in sizes:
        factor, done = size // done, size
        for _ in range(2):
            highest = levels[::factor].copy()
            for offset in range(1, factor):
                rows = levels[offset::factor]
                np.maximum(highest[: len(rows)], rows, out=highest[: len(rows)])
            levels = np.ascontiguousarray(highest.T)
        pooled.append(levels)
    return pooled


def csi(counts: np.ndarray) -> NDArray[np.float64]:
    """hits / (hits + misses + false alarms); NaN where there was no event at all."""
    with np.errstate(invalid="ignore"):
        return np.asarray(counts[..., 0] / counts.sum(-1))


def mean_csi(counts: np.ndarray) -> NDArray[np.float64]:
    """CSI-M: the mean over the thresholds that the observations reach.

    The others are left out for every model alike: they would reward nothing but silence.
    """
    reached = counts[..., 0] + counts[..., 1] > 0
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(reached, csi(counts), 0).sum(-1) / reached.sum(-1))
