"""Checks on readings. Each looks only backwards in time, as a live forecast has to."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gustfront.core.arrays import Field
from gustfront.core.errors import log
from gustfront.core.times import Times
from gustfront.io.stations.geometry import nearest
from gustfront.io.stations.measurements import Measurement

Mask = NDArray[np.bool_]

FAULTS = ("impossible", "frozen", "stuck", "spike")
"""Flags 1 to 4. A sound reading's is 0."""

_FROZEN_STATIONS, _FROZEN_REPEATS = 3, 10
_STUCK_TIME, _STUCK_READINGS = np.timedelta64(3, "h"), 12
_NEIGHBOURHOOD = 50_000.0
_SPIKE_TIME = np.timedelta64(15, "m")
"""Given more time than this, a storm can bring any rise."""
_LEADS_UP_TO_CODE = 0.4
"""A value that may be a code is believed only after a reading of at least this share of it."""


def find_faults(
    values: Field,
    may_be_code: Mask,
    times: Times,
    lon: NDArray[np.float64],
    lat: NDArray[np.float64],
    measurement: Measurement,
) -> NDArray[np.int8]:
    """A flag for each cell of a table of times by stations."""
    low, high = measurement.quantity.plausible
    tests: dict[str, Callable[[Field], Mask]] = {
        "impossible": lambda table: (
            (table < low) | (table > high) | _codes(table, may_be_code, high)
        ),
        "frozen": _frozen,
        "stuck": lambda table: _stuck(table, times, measurement.steady),
        "spike": lambda table: _spikes(table, times, lon, lat, measurement.spike),
    }
    values, flags = values.copy(), np.zeros(values.shape, np.int8)
    for fault in measurement.faults:
        failed = tests[fault](values) & ~np.isnan(values)
        flags[failed], values[failed] = FAULTS.index(fault) + 1, np.nan
    return flags


def report_faults(flags: NDArray[np.int8], values: Field, names: pd.Index) -> None:
    parts = []
    for flag, fault in enumerate(FAULTS, start=1):
        counts = (flags == flag).sum(axis=0)
        if len(where := names[counts > 0]):
            which = ", ".join(where) if len(where) <= 3 else f"{len(where)} stations"
            parts.append(f"{counts.sum()} {fault} ({which})")
    if parts:
        total = (~np.isnan(values)).sum()
        log.warning(
            "of %d readings, these failed a check and are dropped: %s", total, ", ".join(parts)
        )


def _last_row(happened: Mask) -> NDArray[np.int32]:
    """The latest row, up to each, in which it happened; -1 before the first."""
    rows = np.arange(len(happened), dtype=np.int32).reshape(-1, *[1] * (happened.ndim - 1))
    return np.maximum.accumulate(np.where(happened, rows, np.int32(-1)))


def _latest(values: Field) -> Field:
    if not (missing := np.isnan(values)).any():
        return values
    return np.take_along_axis(values, _last_row(~missing).clip(0), 0)


def _previous(values: Field) -> Field:
    return np.concatenate([np.full_like(values[:1], np.nan), _latest(values)[:-1]])


def _codes(values: Field, may_be_code: Mask, highest: float) -> Mask:
    """99 km/h is a missing code after a light wind, and a reading in a storm."""
    if not may_be_code.any():
        return may_be_code
    before = _previous(np.where(may_be_code | (values > highest), np.float32(np.nan), values))
    return may_be_code & ~(before >= _LEADS_UP_TO_CODE * values)


def _frozen(values: Field) -> Mask:
    """Every station repeats itself, more often than chance allows. Calm is no evidence."""
    frozen = np.zeros(values.shape, bool)
    if values.shape[1] < _FROZEN_STATIONS:
        return frozen
    repeats = values == _previous(values)
    still = (repeats | np.isnan(values)).all(axis=1)
    rows, moved = np.flatnonzero(still), _last_row(~still)[still]
    repeats = repeats[rows]
    evidence = pd.Series((repeats & (values[rows] > 0)).sum(axis=1)).groupby(moved).cumsum()
    witnesses = np.append(rows, -1)[_last_row(repeats)] > moved[:, None]
    certain = (evidence.to_numpy() >= _FROZEN_REPEATS) & (witnesses.sum(axis=1) >= _FROZEN_STATIONS)
    frozen[rows] = repeats & certain[:, None]
    return frozen


def _stuck(values: Field, times: Times, steady: float) -> Mask:
    """Hours of one value. The sensor is not trusted again until it moves twice in a row."""
    stations, rows = np.nonzero(~np.isnan(values.T))
    own, first = values[rows, stations], np.diff(stations, prepend=-1) != 0
    changed = (np.diff(own, prepend=np.float32(np.nan)) != 0) | first
    start = _last_row(changed)
    long = np.flatnonzero((np.arange(len(own)) - start >= _STUCK_READINGS) & (own > steady))
    long = long[times[rows[long]] - times[rows[start[long]]] >= _STUCK_TIME]
    stuck, began = np.zeros(values.shape, bool), np.zeros(len(own), bool)
    if len(long):
        began[long] = True
        moving = first | (changed & np.r_[True, changed][:-1])
        stuck[rows, stations] = _last_row(began) > _last_row(moving)
    return stuck


def _spikes(
    values: Field, times: Times, lon: NDArray[np.float64], lat: NDArray[np.float64], jump: float
) -> Any:
    """Far above the station's last reading and its neighbours' latest, or a repeat of that."""
    previous = _previous(values)
    spikes = values > np.fmax(previous, 0) + jump
    if not spikes.any():
        return spikes
    rows, stations = np.nonzero(spikes)
    _, near = nearest(lon, lat, lon, lat, 5, _NEIGHBOURHOOD)
    near = np.where(near == np.arange(len(near))[:, None], len(near), near)
    latest = np.pad(_latest(values), ((0, 0), (0, 1)), constant_values=np.nan)
    around = np.fmax.reduce(latest[rows[:, None], near[stations]], axis=1)
    before = _last_row(~np.isnan(values))[(rows - 1).clip(0), stations].clip(0)
    is_sudden = times[rows] - times[before] <= _SPIKE_TIME
    is_far_above = values[rows, stations] > np.fmax(previous[rows, stations], around) + jump
    spikes[rows, stations] = is_sudden & is_far_above
    changed = (values != previous) & ~np.isnan(values)
    return np.take_along_axis(spikes, _last_row(changed).clip(0), 0)
