"""Joining sources that differ in grid, projection and step to the quantity to be forecast."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import xarray as xr

from gustfront.core.archive import Archive, archive_of_frames
from gustfront.core.arrays import Field, Loader, lazy_frames
from gustfront.core.cf.variables import NOMINAL_TIME, TARGET
from gustfront.core.errors import GustfrontError
from gustfront.core.frame_times import frame_times, in_time_order, latest_at
from gustfront.core.frames import Frame
from gustfront.core.grid import Grid
from gustfront.core.observations import assemble, make_observations, split_companions
from gustfront.core.times import MAX_GAP, format_time
from gustfront.core.weather import (
    COMPANIONS,
    LAND_COVER,
    RETRIEVAL_QUALITY,
    VARIABLES,
    WEATHER,
    valid_for,
)
from gustfront.io.regrid import overlaps, reproject, resampler, transfer


def join(frames: Sequence[Frame]) -> xr.Dataset:
    """Observations at the forecast quantity's times and on its grid, with its companions."""
    own, others = split_companions(_relevant(frames))
    if own and all(frame.quantity.name in WEATHER for frame in own):
        return weather_alone(own)
    return _Companions(own, others).assemble(own)


def join_events(frames: Sequence[Frame], max_gap: int = MAX_GAP) -> Archive:
    own, others = split_companions(_relevant(frames))
    return archive_of_frames(own, max_gap, _Companions(own, others).assemble)


def _relevant(frames: Sequence[Frame]) -> Sequence[Frame]:
    """A weather file may hold rain or gusts too. Beside AOD it is weather, and else it is those."""
    weather = {frame.source for frame in frames if frame.quantity.name in WEATHER}
    if not weather:
        return frames
    if wanted := {f.quantity.name for f in frames if f.quantity.companions == "weather"}:
        wanted.update([*WEATHER, RETRIEVAL_QUALITY])
        return [f for f in frames if f.quantity.name in wanted or f.source not in weather]
    return [frame for frame in frames if frame.quantity.name not in WEATHER] or frames


def weather_alone(frames: Sequence[Frame]) -> xr.Dataset:
    """Weather on the grid of its first field, at every time that any field has."""
    timed = [frame for frame in frames if frame.quantity.name != LAND_COVER] or frames
    grid, times = timed[0].grid, np.unique(frame_times(timed))
    variables = {}
    for name in WEATHER:
        if series := [onto(frame, grid) for frame in frames if frame.quantity.name == name]:
            variables[name] = lazy_frames(latest_at(times, in_time_order(series)), grid.shape)
    weather = make_observations(variables, times, grid, {})
    weather.attrs.pop(TARGET, None)
    weather.encoding["sources"] = sorted({frame.source for frame in frames})
    return weather


class _Companions:
    """Companions' frames, sorted so that each event finds its own quickly."""

    def __init__(self, own: Sequence[Frame], others: Sequence[Frame]) -> None:
        groups = defaultdict(list)
        for frame in others:
            groups[frame.quantity.name, _scope(frame)].append(frame)
        self._series = {}
        for key, frames in groups.items():
            frames.sort(key=lambda frame: frame.time)  # type: ignore[arg-type, return-value]
            self._series[key] = frame_times(frames), frames
        if others:
            self._check(own, others)

    def assemble(self, own: Sequence[Frame]) -> xr.Dataset:
        if not own:
            return assemble(own)
        grid = own[0].grid
        return assemble([*own, *(onto(frame, grid) for frame in self._beside(own))])

    def _beside(self, own: Sequence[Frame]) -> list[Frame]:
        """Those that are valid at some time from the first of `own` to the last."""
        found: list[Frame] = []
        times = frame_times(own)
        for name in COMPANIONS.get(own[0].quantity.name, ()):
            for scope in dict.fromkeys(map(_scope, own)):
                if (name, scope) in self._series:
                    held, frames = self._series[name, scope]
                    first = np.searchsorted(held, times.min() - valid_for(name))
                    found += frames[first : np.searchsorted(held, times.max(), "right")]
        return found

    def _check(self, own: Sequence[Frame], others: Sequence[Frame]) -> None:
        """A source that adds nothing anywhere is a mistake. One that has outages is not."""
        wanted = [frame for frame in own if frame.quantity.name in COMPANIONS]
        beside, grids = self._beside(wanted), {frame.grid for frame in wanted}
        first = wanted[0]
        for name, frame in {frame.quantity.name: frame for frame in others}.items():
            what = f"{name} ({frame.source}) and {first.quantity.name} ({first.source})"
            if not any((name, _scope(each)) in self._series for each in wanted):
                raise GustfrontError(
                    f"{what} cannot be joined by times that are only nominal",
                    "give their real times with --first-time, or both variables in one file",
                )
            places = {other.grid for other in beside if other.quantity.name == name}
            if not places:
                spans = (
                    _span(f for f in side if f.quantity is q)
                    for side, q in ((others, frame.quantity), (wanted, first.quantity))
                )
                raise GustfrontError(
                    f"no overlap in time between {what}: {' and '.join(spans)} UTC",
                    "check the time zones, or give other files",
                )
            if not any(_meet(place, grid, what) for place in places for grid in grids):
                raise GustfrontError(
                    f"no overlap in space between {what}: {where(frame.grid)} and "
                    f"{where(first.grid)}",
                    "give files of one area",
                )


def _scope(frame: Frame) -> tuple[str, str | None] | None:
    """Invented times join only what came from one source."""
    return (frame.source, frame.event) if NOMINAL_TIME in frame.marks else None


def _span(frames: Iterable[Frame]) -> str:
    times = frame_times(frames)
    return f"{format_time(times.min())} to {format_time(times.max())}"


def where(grid: Grid) -> str:
    return grid.describe() if grid.footprint is None else describe_box(grid.footprint)


def describe_box(box: Sequence[float]) -> str:
    return "lon {0:.2f} to {2:.2f}, lat {1:.2f} to {3:.2f}".format(*box)


def _meet(source: Grid, target: Grid, what: str) -> bool:
    if source.matches(target):
        return True
    if not (source.crs and target.crs):
        raise GustfrontError(
            f"{what} are on different grids, and one has no georeference", "give --crs"
        )
    return overlaps(source, target)


def onto(frame: Frame, grid: Grid) -> Frame:
    if frame.grid == grid or _same(frame.grid, grid):
        return frame
    load = _load_weather_onto if frame.quantity.name in WEATHER else _load_onto
    return replace(
        frame, grid=grid, load=partial(load, frame.load, frame.quantity.name, frame.grid, grid)
    )


_same = lru_cache(maxsize=64)(Grid.matches)


def _load_onto(load: Loader, name: str, source: Grid, target: Grid) -> Field:
    smooth = partial(reproject, source=source, target=target)
    quantity = VARIABLES[name]
    has_gaps = quantity.has_gaps or name == RETRIEVAL_QUALITY
    return transfer(resampler(source, target) if has_gaps else smooth, quantity, load())


# An hour's weather stands beside several frames in a row, and land cover beside all.
_remembered = lru_cache(maxsize=2 * len(WEATHER))(_load_onto)


def _load_weather_onto(load: Loader, name: str, source: Grid, target: Grid) -> Field:
    return _remembered(load, name, source, target).copy()
