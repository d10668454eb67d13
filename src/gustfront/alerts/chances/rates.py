"""The chance that rain reaches a rate anywhere in a site, at any time in a window.

The likeliest single pixel and lead gives a lower bound. How far the true chance lies above it
depends on the area, the window, the speed and the patchiness of the rain, and was learned.

Every rain rate among the features is relative to the rule's own. Given the rate itself, the pixel
size or the strength of the rain, the network learned to recognise its training radars, and was far
too low for a new radar with small showers.
"""

import numpy as np

from gustfront.alerts.chances import network
from gustfront.alerts.sampling.levels import from_log_odds, log_odds, odds_at, rain_rates, scaled
from gustfront.alerts.sampling.series import SiteSeries
from gustfront.alerts.sampling.surroundings import log_shares
from gustfront.alerts.sites.pixels import Indices
from gustfront.core.arrays import Field


def rate_chances(series: SiteSeries, sites: Indices, levels: Field, leads: slice) -> Field:
    """`(lead, rule)`: the chance of the event by each of `leads`, counting from their first."""
    features, bound = rate_features(series, sites, levels, leads)
    return bound + (1 - bound) * from_log_odds(network.predict("rate", features))


def rate_features(
    series: SiteSeries, sites: Indices, levels: Field, leads: slice
) -> tuple[Field, Field]:
    """The network's input by `(lead, rule, feature)`, and the lower bound."""
    assert series.probability is not None
    quantity, probability, field = series.quantity, series.probability, series.field
    axis, level = scaled(series.thresholds, quantity), scaled(levels, quantity)
    minutes = series.minutes[leads, None]
    steps = np.diff(series.minutes, prepend=np.float32(0))[leads, None]

    def chance(values: Field, shift: float = 0.0) -> Field:
        odds = odds_at(values[leads][..., sites], axis, level + np.float32(shift))
        return np.nan_to_num(from_log_odds(odds))

    def summed(values: np.ndarray) -> Field:
        return np.log(np.cumsum(values * steps, axis=0) + np.float32(0.01))

    def ratio(values: Field) -> Field:
        rates = np.nan_to_num(rain_rates(values, quantity)).clip(0)
        return np.log(rates * np.exp(-level) + np.float32(0.05))

    swept = np.fmax(probability.highest, probability.between)
    highest, mean, path = chance(probability.highest), chance(probability.mean), chance(swept)
    lower, higher = chance(swept, -0.7), chance(swept, 0.7)
    bound = np.maximum.accumulate(highest)
    estimate = np.fmax(field.highest, field.between)[leads][:, sites]
    window = np.cumsum(steps, axis=0)
    now = field.highest[leads.start - 1, sites]
    columns = [
        log_odds(bound),
        *(log_odds(np.maximum.accumulate(each)) for each in (path, mean, lower, higher)),
        *map(summed, (highest, path, mean, lower, path * path)),
        summed(path * minutes) - summed(path),
        summed(np.abs(np.diff(path, axis=0, prepend=path[:1])) / steps),
        ratio(np.fmax.accumulate(estimate)),
        np.where(np.isnan(now), np.nan, ratio(now)),
        np.cumsum(np.isnan(estimate) * steps, axis=0) / window,
        np.log(window),
        np.log1p(minutes[:1] - steps[:1]),
        *site_features(series, sites),
        *_surroundings(series.shares[..., sites], level),
    ]
    return np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=np.float32), bound


def _surroundings(shares: Field, level: Field) -> list[Field]:
    """The shares at the level, and their slopes on either side of it."""
    at_level, wide = log_shares(shares, level), shares[1::2]
    return [
        *at_level,
        *(log_shares(wide, level - np.float32(0.7)) - at_level[1::2]),
        *(log_shares(wide, level + np.float32(0.7)) - at_level[1::2]),
    ]


def site_features(series: SiteSeries, sites: Indices) -> list[Field]:
    km, step = np.float32(series.pixel_km), series.minutes[1]
    sizes = series.sizes[sites]
    return [
        np.log(sizes * km * km),
        1 / np.sqrt(sizes),
        np.log(series.travel[sites] * km * 60 / step + 10),
        *series.texture[:, sites],
    ]
