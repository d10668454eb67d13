"""The chance of a rule's event from a map of AOD or wind.

A map gives the chance at one pixel and one lead, but a rule asks about a whole site and window.
`python -m benchmarks.warning_maps` fits the coefficients here. Arrays are by `(lead, rule)`.
"""

import numpy as np

from gustfront.alerts.sampling.levels import (
    from_log_odds,
    log_odds,
    odds_at,
    running_argmax,
    scaled,
)
from gustfront.alerts.sampling.series import SiteSeries
from gustfront.alerts.sites.pixels import Indices
from gustfront.core.arrays import Field
from gustfront.core.station_forecasts import LEVELS, chance_in_window

AOD_WEIGHTS = np.array([-1.57, 0.68, 0.26, 0.6], np.float32)
UNMEASURED_WEIGHTS = np.array([-0.51, 2.63, 0.41], np.float32)
_CENTRE = 20.0
_CELL_KM = 15.0
"""Errors of gridded wind are taken as independent this far apart."""


def aod_chances(series: SiteSeries, sites: Indices, levels: Field, leads: slice) -> Field:
    features, bound = aod_features(series, sites, levels, leads)
    return np.maximum(from_log_odds(features @ AOD_WEIGHTS) * (bound > 0), bound)


def aod_features(
    series: SiteSeries, sites: Indices, levels: Field, leads: slice
) -> tuple[Field, Field]:
    """The terms of the log odds by `(lead, rule, term)`, and the lower bound.

    They say how likely the likeliest pixel is, and over how many pixels and minutes that holds.
    """
    single = np.nan_to_num(_likeliest_pixel(series, sites, levels, leads))
    bound, steps = np.maximum.accumulate(single), np.diff(series.minutes, prepend=np.float32(0))
    weights = (single + np.float32(1e-9)) * steps[leads, None]
    minutes = np.cumsum(weights, axis=0) / (bound + np.float32(1e-9))
    pixels = np.cumsum(weights * _likely_pixels(series, sites, levels, leads), axis=0)
    terms = 1, log_odds(bound), np.log(pixels / np.cumsum(weights, axis=0)), np.log(minutes / 5)
    return np.stack(np.broadcast_arrays(*terms), axis=-1, dtype=np.float32), bound


def wind_chances(
    series: SiteSeries, sites: Indices, levels: Field, leads: slice, from_stations: bool
) -> Field:
    single = np.nan_to_num(_likeliest_pixel(series, sites, levels, leads))
    if from_stations:
        # A place with no station has its own exposure, which no neighbour shows.
        window = series.minutes[leads] - series.minutes[leads.start - 1]
        features = unmeasured_features(series.field.highest[leads][:, sites], levels, window)
        return np.fmax(from_log_odds(features @ UNMEASURED_WEIGHTS), single)
    pixels = np.take_along_axis(
        _likely_pixels(series, sites, levels, leads), running_argmax(single), 0
    )
    cells = np.maximum(pixels * min(series.pixel_km / _CELL_KM, 1) ** 2, 1)
    return 1 - (1 - _in_window(single, series.minutes[leads])) ** cells


def unmeasured_features(speeds: Field, levels: Field, minutes: Field) -> Field:
    """The terms of the log odds by `(lead, rule, term)`. `minutes` is the window's length."""
    nearest = np.fmax.accumulate(np.log((speeds + 1) / (levels.clip(0) + 1)))
    terms = 1, nearest, np.log(minutes[:, None] / 60)
    return np.stack(np.broadcast_arrays(*terms), axis=-1, dtype=np.float32)


def _likeliest_pixel(series: SiteSeries, sites: Indices, levels: Field, leads: slice) -> Field:
    assert series.probability is not None
    quantity, chances = series.quantity, series.probability.highest[leads][..., sites]
    median = scaled(series.field.highest[leads][:, sites], quantity)
    axis, wanted = scaled(series.thresholds, quantity), scaled(levels, quantity)
    found = from_log_odds(odds_at(chances, axis, wanted, median))
    for row, threshold in enumerate(series.thresholds):
        found = np.where(np.isclose(levels, threshold, 1e-3), chances[:, row], found)
    return found


def _likely_pixels(series: SiteSeries, sites: Indices, levels: Field, leads: slice) -> Field:
    """How many pixels as likely as the likeliest would give the site's sum of chances."""
    assert series.probability is not None
    rows = abs(np.subtract.outer(series.thresholds, levels[0])).argmin(axis=0)
    mean, highest = (
        a[leads][:, rows, sites] for a in (series.probability.mean, series.probability.highest)
    )
    return np.fmax(series.sizes[sites] * mean / (highest + np.float32(1e-6)), 1)


def _in_window(single: Field, minutes: Field) -> Field:
    """With errors correlated in time as they are at a station."""
    # Any distribution will do that gives these chances. This one is logistic, and never below 0.
    distribution = (
        _CENTRE + log_odds(np.array(LEVELS, np.float32))[:, None, None] + log_odds(single)
    )
    return chance_in_window(distribution, minutes, _CENTRE) * (np.maximum.accumulate(single) > 0)
