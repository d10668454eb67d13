"""Blending with a weather model's wind, by how well it has just matched each point."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gustfront.core.arrays import Field
from gustfront.core.station_forecasts import LEVELS
from gustfront.models.breeze.points import PointForecast
from gustfront.models.breeze.record import Record, weighted_means

Sampler = Callable[[str, NDArray[np.float64]], Field]
"""A field of guidance at so many minutes after the reference time, as `(time, point)`."""

FIELDS = ("wind_speed", "wind_gust", "u10", "v10")
_PAST = np.arange(-360.0, 1, 20)
_PRIOR_COUNT = 5.0
"""How many past comparisons the usual error of guidance counts for."""
_GUST_FACTOR = 1.4
_LOW, _MEDIAN, _HIGH = (LEVELS.index(level) for level in (0.1, 0.5, 0.9))
_SIGMAS = 2.563
"""From the 10% to the 90% quantile of a normal distribution."""


def blend(own: PointForecast, record: Record, sample: Sampler) -> PointForecast:
    """Each is weighted by the inverse of its error variance, without the turbulence both miss."""
    minutes = np.append(_PAST, own.minutes)
    guided, usual_ratio = sample("wind_gust" if record.gusts else "wind_speed", minutes), 1.0
    if record.gusts and np.isnan(guided).all():
        guided, usual_ratio = sample("wind_speed", minutes), _GUST_FACTOR
    past, future = guided[: len(_PAST)], guided[len(_PAST) :]
    rows = record.since(10 - _PAST[0])
    observed = weighted_means(abs(record.ages[rows] + _PAST[:, None]) <= 10, record.speed[rows])[0]
    paired = ~np.isnan(observed + past)
    observed, past, count = np.where(paired, observed, 0), np.where(paired, past, 0), paired.sum(0)
    # A mast is more sheltered or more exposed than the model's cell.
    ratio = (observed.sum(0) + usual_ratio) / (past.sum(0) + 1)

    variance = ((own.distribution[_HIGH] - own.distribution[_LOW]) / _SIGMAS) ** 2 + 1e-4
    eddies = variance[1]
    misses = np.maximum(((observed - ratio * past) ** 2).sum(0) - count * eddies / 2, 0)
    usual = (0.6 + 0.15 * own.mean[1]) ** 2
    theirs = (misses + _PRIOR_COUNT * usual) / (count + _PRIOR_COUNT)
    ours = np.maximum(variance - eddies, 0)
    weight = np.where(np.isnan(future), 0, ours / (ours + theirs))
    gap = np.nan_to_num(ratio * future - own.mean)
    # If the two disagree by more than their errors explain, either may be right.
    doubt = weight * (1 - weight) * np.maximum(gap**2 - ours - theirs, 0)
    median = own.distribution[_MEDIAN]
    stretched = median + (own.distribution - median) * np.sqrt(1 + doubt / variance)

    wind = -(sample("v10", own.minutes) + 1j * sample("u10", own.minutes))
    turned = own.direction + weight * (wind * (1 / (abs(wind) + 0.5)) - own.direction)
    direction = np.where(np.isnan(turned), own.direction, turned).astype(np.complex64)
    widened = PointForecast(own.minutes, own.mean, stretched.astype(np.float32), direction)
    return widened.shifted((weight * gap).astype(np.float32))
