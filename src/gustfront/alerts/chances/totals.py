"""Rain totals over a rolling period: what has fallen, what is expected, and a total's chance."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from gustfront.alerts.chances import network
from gustfront.alerts.chances.rates import site_features
from gustfront.alerts.sampling.levels import (
    from_log_odds,
    log_odds,
    odds_at,
    running_argmax,
    scaled,
    supports,
)
from gustfront.alerts.sampling.series import SiteSeries
from gustfront.alerts.sites.pixels import Indices
from gustfront.core.arrays import Field
from gustfront.core.quantities import QUANTITIES
from gustfront.core.times import HOUR, JITTER, MAX_GAP, Times, infer_step

RATES = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
"""The rain rates whose probabilities describe the distribution."""
_WIDTHS = np.array([0.75, 0.69, 1.39, 2.77, 5.55, 11.1, 24.0], np.float32)
"""A mean is the integral of the chance of each rate. These are the trapezoid rule's weights on a
logarithmic axis, with the two tails added to the first and the last."""
_SHARE_OF_OBSERVED = np.float32(0.94)
"""On the training cases, that integral came to this share of the rain that fell."""


def has_distribution(thresholds: Sequence[float]) -> bool:
    return all(supports(thresholds, rate, QUANTITIES["rain_rate"]) for rate in RATES)


def fallen(
    observed: Mapping[np.datetime64, Field], times: Times, period: np.timedelta64, count: int
) -> tuple[Field, NDArray[np.bool_]]:
    """`(time, site)`: the observed mm of the `period` up to each time, and whether that is all.

    The first of `times` is the reference time. Each rate stands for the time since the one before,
    so an absent frame or two are bridged. What is not known adds nothing.
    """
    start = times[0]
    ends = np.array(sorted(time for time in observed if time <= start), "datetime64[s]")
    step = infer_step(ends) or times[1] - start
    begins = np.concatenate([ends[:1] - step, ends[:-1]])
    broken = (ends - begins) / step > MAX_GAP + JITTER
    begins[broken] = ends[broken] - step
    hours = _hours_shared(begins, ends, times, period)
    rates = np.reshape([observed[time] for time in ends], (len(ends), count))
    needed = ((start - (times - period)) / HOUR).clip(0)[:, None]
    return (hours @ np.nan_to_num(rates)).astype(np.float32), (
        hours @ ~np.isnan(rates) >= needed - 1e-5
    )


def future_hours(times: Times, period: np.timedelta64) -> Field:
    """`(time, lead)`: the hours of each lead's step that lie in the `period` up to each time."""
    return _hours_shared(times[:-1], times[1:], times, period)


def _hours_shared(begins: Times, ends: Times, times: Times, period: np.timedelta64) -> Field:
    shared = np.minimum(ends, times[:, None]) - np.maximum(begins, times[:, None] - period)
    return (shared / HOUR).clip(0).astype(np.float32)


def rate_distribution(series: SiteSeries, sites: Indices) -> Field:
    """`(rate, lead, rule)`: the share of the site that is expected to reach each of `RATES`."""
    assert series.probability is not None
    axis, chances = scaled(series.thresholds, series.quantity), series.probability.mean[1:]
    odds = np.stack([odds_at(chances[..., sites], axis, np.log(np.float32(r))) for r in RATES])
    return np.where(odds < -8, 0, from_log_odds(odds))


def expected_rates(distribution: Field) -> Field:
    return np.tensordot(_WIDTHS, distribution, 1) / _SHARE_OF_OBSERVED


def total_chances(
    series: SiteSeries, sites: Indices, needed: Field, period: np.timedelta64, leads: slice
) -> Field:
    """`(lead, rule)`: the chance that some total up to each of `leads` gains its `needed` mm."""
    chances = from_log_odds(
        network.predict("total", total_features(series, sites, needed, period, leads))
    )
    return np.where(np.minimum.accumulate(needed) <= 0, np.float32(1), chances)


def total_features(
    series: SiteSeries, sites: Indices, needed: Field, period: np.timedelta64, leads: slice
) -> Field:
    """`(lead, rule, feature)`. Most describe the total that comes nearest to the rule."""
    hours, minutes = future_hours(series.times, period)[leads], series.minutes
    distribution = np.nan_to_num(rate_distribution(series, sites))
    rates, needed = np.tensordot(_WIDTHS, distribution, 1), needed.clip(0) + np.float32(0.02)
    span = hours.sum(axis=1, keepdims=True)
    expected = hours @ rates + np.float32(0.002)
    ratio = np.log(expected / needed)
    best, nearest = np.maximum.accumulate(ratio), running_argmax(ratio)
    estimate = series.field.mean[1:, sites]
    of_nearest = [
        np.log(needed),
        np.log(expected),
        np.log(hours @ np.nan_to_num(estimate).clip(0) / needed + np.float32(0.03)),
        np.log(hours @ (rates * minutes[1:, None]) / expected + 2),
        np.log(hours @ np.square(rates) * span / np.square(expected) + np.float32(0.1)),
        np.log(span + 0 * needed),
        hours @ np.isnan(estimate) / span,
        *(log_odds(hours @ distribution[row] / span) for row in (0, 2, 4, 5)),
    ]
    columns = [
        best,
        np.log(np.cumsum(np.exp(ratio) * minutes[1], axis=0)) - best,
        *(np.take_along_axis(each, nearest, 0) for each in of_nearest),
        np.log(minutes[leads, None]),
        np.log1p(series.field.mean[0, sites].clip(0)),
        *site_features(series, sites),
    ]
    return np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=np.float32)
