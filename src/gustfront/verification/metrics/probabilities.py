"""Sums from probabilities and ensemble members."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field
from gustfront.core.cf.axes import QUANTILES
from gustfront.core.forecasts import Lead
from gustfront.core.totals import ensemble_quantiles
from gustfront.verification.metrics.fields import CommonPixels, ObservedField, Sums

PROBABILITY_STEPS = 100
"""Probabilities are binned to the nearest hundredth, which is exact up to 100 members."""
_BINS = PROBABILITY_STEPS + 1


def probability_sums(lead: Lead, counts: np.ndarray, truth: ObservedField) -> Sums:
    """Per threshold: the squared error, and by probability the pixels, events and probabilities.

    A model with neither probabilities nor members counts as certain. `counts` is its contingency.
    """
    thresholds = truth.settings.thresholds
    bins, squares = np.zeros((len(thresholds), _BINS, 3)), np.zeros(len(thresholds))
    for level, threshold in enumerate(thresholds):
        hits, misses, false_alarms = counts[level]
        chance = _probability(lead, level, threshold)
        if chance is None:
            bins[level, -1] = hits + false_alarms, hits, hits + false_alarms
            squares[level] = false_alarms
        else:
            # Most pixels have no chance at all, and follow from the totals. So do the NaN.
            some = (chance > 0) & truth.known.view(bool)
            p = chance[some].astype(np.float64)
            index = np.rint(p * PROBABILITY_STEPS).astype(np.intp)
            index += (truth.values[some] >= np.float32(threshold)) * np.uint8(_BINS)
            # The first row is of pixels with no event, and the second of those with one.
            pixels, summed = (np.bincount(index, w, 2 * _BINS).reshape(2, -1) for w in (None, p))
            bins[level] = np.transpose([pixels.sum(axis=0), pixels[1], summed.sum(axis=0)])
            squares[level] = max(np.square(p).sum() - 2 * summed[1].sum() + pixels[1].sum(), 0)
        rest = np.array([truth.count, hits + misses]) - bins[level, :, :2].sum(0)
        bins[level, 0, :2] += rest
        squares[level] += rest[1]
    return {"brier": squares, "probabilities": bins}


def _probability(lead: Lead, level: int, threshold: float) -> np.ndarray | None:
    if lead.probability is not None:
        return lead.probability[level]
    if lead.members is not None:
        return (lead.members >= np.float32(threshold)).mean(axis=0)
    return None


def range_sums(low: Field, high: Field, observed: Field, counted: np.ndarray) -> np.ndarray:
    """How many of the `counted` observations lie in their 10-90% range, and how many there are."""
    inside = counted & (low <= observed) & (observed <= high)
    return np.array([np.count_nonzero(inside), np.count_nonzero(counted)], np.float64)


def total_sums(lead: Lead, common: CommonPixels, moments: np.ndarray) -> Sums:
    """The sums of rain totals.

    The range counts only where the lowest amount is expected, since dry places lie in any range.
    """
    inside = np.zeros(2)
    if lead.members is not None:
        wet = common.mask.view(bool) & (lead.field >= common.truth.settings.thresholds[0])
        low, high = ensemble_quantiles(lead.members[:, wet], (QUANTILES[0], QUANTILES[-1]))
        inside = range_sums(low, high, common.observed[wet], wet[wet])
    return {"volume": moments[[3, 1]], "range": inside}


def ensemble_sums(members: Field, common: CommonPixels) -> tuple[float, NDArray[np.float64]]:
    """The sum of CRPS, and the rank histogram of the observations among the members."""
    settings, size = common.truth.settings, len(members)
    nothing = np.float32(settings.quantity.nothing)
    differs = (members != nothing).any(axis=0) | (common.observed != nothing)
    counted = (differs & common.mask.view(bool)).ravel()
    members = members.reshape(size, -1).compress(counted, axis=1)
    observed = common.observed.ravel()[counted]
    # E|X - y| - E|X - X'| / 2; with sorted members the second term is a weighted sum.
    crps = sum(float(np.abs(member - observed).sum(dtype=np.float64)) for member in members) / size
    ranks = _ranks(members, observed, settings.thresholds)
    members.sort(axis=0)
    weights = (2 * np.arange(size) - size + 1) / size**2
    return crps - float(members.sum(axis=1, dtype=np.float64) @ weights), ranks


def _ranks(members: Field, observed: Field, thresholds: Sequence[float]) -> NDArray[np.float64]:
    """Values under the lowest threshold tie, and pixels with only those are left out.

    A tie shares its count evenly among its ranks, so that nothing is drawn at random.
    """
    lowest, size = np.float32(thresholds[0]), len(members)
    dry = observed < lowest
    first = (members < np.where(dry, -np.inf, observed)).sum(axis=0, dtype=np.int32)
    top = np.where(dry, np.nextafter(lowest, np.float32(-np.inf)), observed)
    last = (members <= top).sum(axis=0, dtype=np.int32)
    wet = ~dry | (last < size)
    first, last = first[wet], last[wet]
    share = 1 / (last - first + 1)
    steps = np.bincount(first, share, size + 2) - np.bincount(last + 1, share, size + 2)
    return np.cumsum(steps, dtype=np.float64)[:-1]
