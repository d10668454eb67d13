"""The radar's frames before a forecast, multiplied by the lasting bias that the gauges have shown.

The error of one storm, or of one hour's weather, passes with it, and to correct the next hour by it
adds error. So only a ratio that is too large for such a passing error is corrected.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from gustfront.core.arrays import Field
from gustfront.core.observations import times_of
from gustfront.core.times import HOUR, MINUTE, format_duration, format_time, infer_step
from gustfront.core.windows import Window
from gustfront.io.stations.rainfall import usual_period
from gustfront.models.gauges.analysis import (
    ANALYSIS,
    CELL,
    EVERYWHERE,
    REGION,
    STORM,
    Pairs,
    Values,
    working,
)
from gustfront.models.gauges.totals import Period, compare, frames_in

OLDEST_READING = 90 * MINUTE
_SHORTEST, _MOST_PERIODS = 10 * MINUTE, 3
GAUGE_HISTORY = OLDEST_READING + _MOST_PERIODS * HOUR
"""How far back frames and readings are used."""
_ENOUGH_REGIONS = 16
"""Rain in so many regions shows the bias well enough, and earlier frames are not read."""
_FACTORS = (0.5, 3.0)
"""Narrower downwards, since to miss heavy rain is worse than to overstate it."""
_TINY = 1e-6
_LIGHT_MM = 0.5
"""Totals this small say little of the bias: such rain evaporates, or does not tip a bucket."""
_WEATHER_SPREAD, _WEATHER_KM = 0.3, 25.0
"""The relative error that all storms of one hour share, and over what distance."""
_SIGNIFICANT = 2.0
"""In standard errors."""


def correct_window(
    window: Window, observations: xr.Dataset, gauges: xr.Dataset
) -> tuple[Window, str]:
    """Also a line that says what was done. Nothing after the window's time is used."""
    recent = {"time": slice(window.time - GAUGE_HISTORY, window.time)}
    radar, gauges = observations.sel(recent), gauges.sel(recent)
    step = infer_step(times_of(radar)) or window.step
    latest = _latest_period(radar, gauges, window.time, step)
    found = [] if latest is None else _recent_pairs(observations, gauges, latest, step)
    if latest is None or not found:
        return window, "not corrected by gauges: none has a recent reading that the radar covers"
    when = f"the {format_duration(len(found) * latest.length)} to {format_time(latest.end)}"
    wet = [pairs for pairs, _ in found if pairs.mm.size]
    if not wet:
        return window, f"not corrected by gauges: no rain fell at a working gauge in {when}"
    assert window.grid.spacing is not None
    down, right = (
        np.arange(count) * metres / 1000
        for count, metres in zip(window.grid.shape, window.grid.spacing, strict=True)
    )
    factor, faults = _bias(wet, down, right), max(faults for _, faults in found)
    basis = f"the rain at {max(pairs.mm.size for pairs in wet)} gauges in {when}"
    left_out = f", leaving out {faults} as faulty" if faults else ""
    if (factor == 1).all():
        return window, f"not corrected by gauges: {basis} shows no lasting bias{left_out}"
    factors = f"factors from {factor.min():.2f} to {factor.max():.2f}"
    corrected = replace(window, frames=[frame * factor for frame in window.frames])
    return corrected, f"corrected by {factors}, from {basis}{left_out}"


def _recent_pairs(
    observations: xr.Dataset, gauges: xr.Dataset, period: Period, step: np.timedelta64
) -> list[tuple[Pairs, int]]:
    """For `period` and those before it: the working gauges in rain, and how many are faulty."""
    found: list[tuple[Pairs, int]] = []
    while len(found) < _MOST_PERIODS:
        if (compared := compare(frames_in(observations, period), gauges, period, step)) is None:
            break
        pairs, faults = working(compared[1])
        found.append((pairs[pairs.is_wet], faults))
        if not 0 < sum(each.merged(REGION).mm.size for each, _ in found) < _ENOUGH_REGIONS:
            break
        period = Period(period.end - period.length, period.length)
    return found


def _bias(periods: Sequence[Pairs], down: Values, right: Values) -> Field:
    """The ratio of the gauges' sum to the radar's, over the field and then by region."""
    periods = [_capped(pairs) for pairs in periods]
    mm, radar = [pairs.mm for pairs in periods], [pairs.terms["total"] for pairs in periods]
    spreads = ANALYSIS["total"]
    of_storms = _scatter(np.concatenate(mm), np.concatenate(radar))
    of_storms += spreads[CELL] ** 2 + spreads[STORM] ** 2
    of_weather = _scatter(*(np.array([each.sum() for each in side]) for side in (mm, radar)))
    of_weather = max(of_weather * len(mm) / max(len(mm) - 1, 1), _WEATHER_SPREAD**2)
    squares = [pairs.merged(STORM) for pairs in periods]
    values = [(s.mm, s.terms["total"], _variances(s, of_storms, of_weather)) for s in squares]
    factor = np.ones((1, 1), np.float32)
    for length in (EVERYWHERE, REGION):
        sums = [
            [own.weighted_sum(each, length, down, right) for each in three]
            for own, three in zip(squares, values, strict=True)
        ]
        caught, seen, variance = np.sum(sums, axis=0) + np.float32(_TINY)
        change = np.log((caught / seen).clip(1 / _FACTORS[1], _FACTORS[1]) / factor)
        by_chance = _SIGNIFICANT**2 * variance / np.square((caught + seen) / 2)
        # Nothing up to what chance explains, and soon after it all of the change.
        kept = 1 - np.square(by_chance / np.maximum(np.square(change), by_chance))
        factor = factor * np.exp(kept * change)
    return factor.clip(*_FACTORS)


def _capped(pairs: Pairs) -> Pairs:
    """One gauge must not decide for a whole region."""
    most = 1 + 2 * _FACTORS[1] * np.maximum(pairs.terms["total"], pairs.terms["smooth"])
    return replace(pairs, mm=np.minimum(pairs.mm, most))


def _scatter(mm: Values, radar: Values) -> float:
    """The relative variance that is left once the radar is scaled to the gauges' sum."""
    scaled = radar * mm.sum() / max(radar.sum(), _TINY)
    return float(np.sum((mm - scaled) ** 2) / max(np.sum(((mm + scaled) / 2) ** 2), _TINY))


def _variances(squares: Pairs, of_storms: float, of_weather: float) -> Values:
    """What each storm-sized square adds to the variance of a sum over squares, in mm²."""
    depth = (squares.mm + squares.terms["total"]) / 2
    (down, rows), (right, columns) = (
        np.unique(km // STORM, return_inverse=True) for km in (squares.down, squares.right)
    )
    around = squares.weighted_sum(depth, _WEATHER_KM, STORM * (down + 0.5), STORM * (right + 0.5))
    return depth * (of_storms * depth + of_weather * around[rows, columns]) + _LIGHT_MM**2


def _latest_period(
    observations: xr.Dataset, gauges: xr.Dataset, now: np.datetime64, step: np.timedelta64
) -> Period | None:
    """Up to an hour that both cover, ending when most of the gauges last reported."""
    times, frames = times_of(gauges), times_of(observations)
    reports = gauges["rain_rate"].count("station").values * (times >= now - OLDEST_READING)
    if not reports.any():
        return None
    end, own = times[2 * reports >= reports.max()][-1], usual_period(gauges)
    if step > own:  # the coarser clock sets the end
        end = max(frames[frames <= end], default=end)
    unit, start = max(own, step), max(times[0] - own, frames[0] - step)
    length = min(HOUR, end - start) // unit * unit
    return Period(end, length) if length >= _SHORTEST else None
