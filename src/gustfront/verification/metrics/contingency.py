"""Counts of forecast and observed events. An event is `>=` the threshold."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field

Bits = NDArray[np.uint64]
"""`(threshold, word)`: a bit for each pixel, so that one instruction counts 64 of them."""


def reaching(values: np.ndarray, thresholds: Sequence[float]) -> NDArray[np.bool_]:
    """`(threshold, ...)`: which values reach each threshold. NaN reaches none."""
    return values >= np.asarray(thresholds, values.dtype).reshape(-1, *[1] * values.ndim)


def pack(events: NDArray[np.bool_]) -> Bits:
    packed = np.packbits(events.reshape(len(events), -1), axis=1)
    words = np.zeros((len(events), -(-packed.shape[1] // 8)), np.uint64)
    words.view(np.uint8)[:, : packed.shape[1]] = packed
    return words


def count_bits(bits: Bits) -> NDArray[np.int64]:
    return np.asarray(np.bitwise_count(bits).sum(axis=1, dtype=np.int64))


def count_packed(forecast: Bits, observed: Bits) -> NDArray[np.int64]:
    """`(threshold, 3)`: hits, misses and false alarms."""
    hits, happened, said = map(count_bits, (forecast & observed, observed, forecast))
    return np.stack([hits, happened - hits, said - hits], axis=1)


def count_events(
    forecast: Field, observed: Field, thresholds: Sequence[float]
) -> NDArray[np.int64]:
    """`count_packed` of two fields. Only observed pixels count; a NaN forecast is no event."""
    said = pack(reaching(forecast, thresholds)) & pack(~np.isnan(observed)[None])
    return count_packed(said, pack(reaching(observed, thresholds)))


def csi(counts: np.ndarray) -> NDArray[np.float64]:
    """hits / (hits + misses + false alarms); NaN where there was no event at all."""
    with np.errstate(invalid="ignore"):
        return np.asarray(counts[..., 0] / counts.sum(-1))


def mean_csi(counts: np.ndarray) -> NDArray[np.float64]:
    """CSI-M: the mean over the thresholds that the observations reach.

    The others are left out for every model alike: there, only a model with no events would gain.
    """
    reached = counts[..., 0] + counts[..., 1] > 0
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(reached, csi(counts), 0).sum(-1) / reached.sum(-1))
