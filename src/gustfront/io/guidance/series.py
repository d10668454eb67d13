"""From the frames of one run to its fields: totals become rates, and winds east and north."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np

from gustfront.core.air import WINDS
from gustfront.core.arrays import Field, Loader
from gustfront.core.cf.variables import GRID_RELATIVE
from gustfront.core.frames import Frame
from gustfront.core.grid import Grid
from gustfront.core.guidance import Series
from gustfront.core.observations import CONVERSIONS

_Fields = dict[str, tuple[Series, ...]]
_Period = tuple[np.datetime64, np.datetime64, Loader]


def fields_of(frames: Sequence[Frame], issued: np.datetime64, grid: Grid) -> _Fields:
    """With the wind's speed, and rain from reflectivity, where the run lacks them."""
    grouped: dict[str, dict[int, list[Frame]]] = defaultdict(lambda: defaultdict(list))
    for frame in frames:
        grouped[frame.quantity.name][frame.member or 0].append(frame)
    fields = {
        name: tuple(_series(members[number], issued) for number in sorted(members))
        for name, members in grouped.items()
    }
    if "wind_speed" not in fields and (speed := _combined(fields, ("u10", "v10"), np.hypot)):
        fields["wind_speed"] = speed
    turned = {frame.quantity.name for frame in frames if GRID_RELATIVE in frame.marks}
    for pair in (pair for pair in WINDS if grid.crs and turned & set(pair)):
        parts = [_combined(fields, pair, partial(turn, grid)) for turn in (_eastward, _northward)]
        fields |= dict(zip(pair, parts, strict=True))
    for name, (source, convert) in CONVERSIONS.items():
        if name not in fields:
            fields[name] = _combined(fields, [source], convert)
    return {name: members for name, members in fields.items() if members}


def _series(frames: Sequence[Frame], issued: np.datetime64) -> Series:
    """Of snapshots or of totals, whichever the run has at more times."""
    snapshots: dict[np.datetime64, _Period] = {}
    totals: list[_Period] = []
    for frame in frames:
        assert frame.time is not None
        if frame.period:
            totals.append((frame.time - frame.period, frame.time, frame.load))
        elif frame.time == issued and frame.quantity.accumulates:
            snapshots[issued] = issued, issued, partial(_unless_dry, frame.load)
        else:
            snapshots[frame.time] = frame.time, frame.time, frame.load
    chosen = max(snapshots, _shortest_periods(totals), key=len)
    starts, times, loaders = zip(*(chosen[time] for time in sorted(chosen)), strict=True)
    return Series(np.array(times, "datetime64[s]"), np.array(starts, "datetime64[s]"), loaders)


def _shortest_periods(totals: Sequence[_Period]) -> dict[np.datetime64, _Period]:
    """By their ends. Totals with one start, of the run or of a 6-hour block, are subtracted."""
    shortest: dict[np.datetime64, _Period] = {}
    previous: dict[np.datetime64, tuple[np.datetime64, Loader]] = {}
    for start, end, load in sorted(totals, key=lambda total: total[1]):
        period = start, end, load
        if start in previous and (split := previous[start][0]) < end:
            share = float((split - start) / (end - start))
            period = split, end, partial(_remainder, load, previous[start][1], share)
        previous[start] = end, load
        if end not in shortest or period[0] > shortest[end][0]:
            shortest[end] = period
    return shortest


def _remainder(whole: Loader, first: Loader, share: float) -> Field:
    """The mean over the rest of a period. Packing can make a later total a little smaller."""
    return ((whole() - np.float32(share) * first()) / np.float32(1 - share)).clip(min=0)


def _unless_dry(load: Loader) -> Field:
    """Many models, HRRR among them, write zeros for the rain before their first time step."""
    values = load()
    return values if (values > 0).any() else np.full_like(values, np.nan)


def _combined(
    fields: _Fields, names: Sequence[str], how: Callable[..., Field]
) -> tuple[Series, ...]:
    """For each member, at the times that all the named fields have."""
    members = []
    for parts in zip(*(fields.get(name, ()) for name in names), strict=False):
        by_time = [dict(zip(part.times, part.loaders, strict=True)) for part in parts]
        shared = np.array([all(time in each for each in by_time) for time in parts[0].times])
        times, starts = parts[0].times[shared], parts[0].starts[shared]
        loaders = (partial(_apply, how, [each[time] for each in by_time]) for time in times)
        members += [Series(times, starts, tuple(loaders))] if shared.any() else []
    return tuple(members)


def _apply(how: Callable[..., Field], loaders: Sequence[Loader]) -> Field:
    return how(*(load() for load in loaders))


def _eastward(grid: Grid, u: Field, v: Field) -> Field:
    east, north = _direction_of_x(grid)
    return u * east - v * north


def _northward(grid: Grid, u: Field, v: Field) -> Field:
    east, north = _direction_of_x(grid)
    return u * north + v * east


@lru_cache(maxsize=4)
def _direction_of_x(grid: Grid) -> tuple[Field, Field]:
    """The eastward and northward parts of a unit step along each row."""
    lon, lat = grid.lonlat(*np.meshgrid(grid.x, grid.y))
    east = np.gradient(np.unwrap(lon, period=360), axis=1) * np.cos(np.radians(lat))
    angle = np.arctan2(np.gradient(lat, axis=1), east).astype(np.float32)
    return np.cos(angle), np.sin(angle)
