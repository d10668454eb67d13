"""From station readings to frames, by inverse distance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from gustfront.core.arrays import Field, lazy_frames
from gustfront.core.errors import GustfrontError
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.grid import Grid, parse_length
from gustfront.core.observations import quantity_of, step_of, times_of
from gustfront.core.readings import DIMS, STATION, as_coordinates, readings_at
from gustfront.core.times import MINUTE, Times, format_duration, infer_step, parse_duration
from gustfront.io.stations.geometry import check_on_grid, grid_around, nearest
from gustfront.io.stations.rainfall import mean_rates, usual_period, with_periods

RADIUS = 15_000.0
MAX_AGE = 60.0
"""The minutes for which a reading is carried forward."""
_STANDS_FOR_A_RATE = 15 * MINUTE
"""The longest period whose mean rain is scored against a single frame."""
_NEAREST, _CANDIDATES = 4, 32
_LONGEST_WAIT, _IRREGULAR_STEP = 15 * MINUTE, 10 * MINUTE
_EPOCH = np.datetime64(0, "s")


@dataclass(frozen=True)
class InverseDistance:
    """The 4 nearest stations that have a reading and lie within the radius, with power 2."""

    shape: tuple[int, int]
    pixels: NDArray[np.intp]
    """The flat indices of those that any station reaches."""
    stations: NDArray[np.int32]
    """`(candidate, pixel)`, nearest first."""
    weights: Field

    @classmethod
    def of(cls, places: xr.Dataset, grid: Grid, radius: float) -> "InverseDistance":
        known = places["lon"].values, places["lat"].values
        lon, lat = (axis.ravel() for axis in grid.lonlat(*np.meshgrid(grid.x, grid.y)))
        pixels = np.flatnonzero(np.isfinite(nearest(lon, lat, *known, 1, radius)[0]))
        count = min(len(known[0]), _CANDIDATES)
        distances, stations = nearest(lon[pixels], lat[pixels], *known, count, radius)
        used = np.isfinite(distances).any(axis=0)
        weights = (1000 / distances.T[used].clip(min=0.01)) ** 2
        return cls(
            grid.shape, pixels, stations.T[used].astype(np.int32), weights.astype(np.float32)
        )

    def __call__(self, readings: Field) -> Field:
        values = np.append(readings, np.float32(np.nan))[self.stations]
        present = ~np.isnan(values)
        weights = self.weights * (present & (present.cumsum(axis=0, dtype=np.int8) <= _NEAREST))
        field = np.full(self.shape, np.nan, np.float32)
        with np.errstate(invalid="ignore"):
            field.flat[self.pixels] = (weights * np.nan_to_num(values)).sum(0) / weights.sum(0)
        return field


def station_frames(
    stations: xr.Dataset,
    source: str,
    options: ReadOptions,
    radar: Sequence[Frame],
    used_options: frozenset[str] = frozenset(),
) -> list[Frame]:
    """A frame for each step that brought a reading, on the radar's grid if there is one."""
    radius = RADIUS if options.radius is None else parse_length(options.radius, "radius")
    if radar:
        grid = radar[0].grid
        check_on_grid(stations, grid)
    else:
        size = options.pixel_size
        grid = grid_around(
            stations, radius, None if size is None else parse_length(size, "pixel size")
        )
    step = None if options.interval is None else parse_duration(options.interval, "interval")
    readings = readings_at(stations, _frame_times(stations, step, source), MAX_AGE)
    readings["reading"].attrs["radius_metres"] = radius
    spread, quantity = InverseDistance.of(readings, grid, radius), quantity_of(stations)
    frame = partial(
        Frame, source=source, event="stations", readings=readings, used_options=used_options
    )
    return [
        frame(time, grid, quantity, partial(spread, row))
        for time, row in zip(times_of(readings), readings["reading"].values, strict=True)
    ]


def _frame_times(stations: xr.Dataset, step: np.timedelta64 | None, source: str) -> Times:
    """In phase with most readings, and none later than the last, unless reports are irregular."""
    times, last = times_of(stations), times_of(stations)[-1]
    present = stations[quantity_of(stations).name].notnull().values
    steps = [own for column in present.T if (own := infer_step(times[column])) is not None]
    if not present.any():
        raise GustfrontError(f"{source}: every reading failed a check")
    times, counts = times[present.any(axis=1)], present.sum(axis=1)[present.any(axis=1)]
    own = sorted(steps)[len(steps) // 2] if steps else MINUTE
    is_slow = own > _LONGEST_WAIT or bool(60 * MINUTE % own)
    if is_slow and ((times - times[0]) % own).any():
        # Airports report hourly, and at once when a squall comes. That report cannot wait.
        step, own, phase = step or _IRREGULAR_STEP, int(MAX_AGE) * MINUTE, _EPOCH
        last += (phase - last) % min(step, _IRREGULAR_STEP)
    else:
        step = step or own
        offsets = (times - _EPOCH) % min(own, step)
        phase = np.datetime64(int(np.bincount(offsets.astype(int), counts).argmax()), "s")
    following = times + (phase - times) % step
    # With a step shorter than the stations', a reading stands for all the frames until the next.
    repeats = step * np.arange(math.ceil(min(own / MINUTE, MAX_AGE) / (step / MINUTE)))
    frames = np.unique(following[:, None] + repeats)
    return frames[frames <= max(last, frames[0])]


def gridded_again(observations: xr.Dataset, readings: Field) -> xr.Dataset:
    """Observations from stations, with frames made from other `(time, station)` values."""
    grid, name = Grid.of(observations), quantity_of(observations).name
    radius = float(observations["reading"].attrs.get("radius_metres", RADIUS))
    spread = InverseDistance.of(observations, grid, radius)
    values = lazy_frames([partial(spread, row) for row in readings], grid.shape)
    values.attrs = observations[name].attrs
    return observations.assign({name: values})


def interpolated(observations: xr.Dataset) -> xr.Dataset:
    """With readings linear in time, as the wind paper has them. This looks into the future."""
    if STATION not in observations.dims:
        return observations
    minutes = (times_of(observations) - _EPOCH) / MINUTE
    carried = observations["reading"].values
    linear = carried.copy()
    for station, ages in enumerate(observations["reading_age"].values.T):
        if (known := ~np.isnan(ages)).any():
            made, first = np.unique(minutes[known] - ages[known], return_index=True)
            linear[known, station] = np.interp(minutes[known], made, carried[known, station][first])
    return gridded_again(observations, linear)


def with_readings(
    observations: xr.Dataset, stations: xr.Dataset, totals: np.timedelta64 | None = None
) -> xr.Dataset:
    """Observations that carry these stations' readings in place of any of their own.

    Gauges give their mean rate since the frame before, or else their mm in periods of `totals`.
    """
    bare, times = observations.drop_dims(STATION, errors="ignore"), times_of(observations)
    if not quantity_of(stations).accumulates:
        return bare.assign_coords(as_coordinates(readings_at(stations, times, MAX_AGE)))
    stations = with_periods(stations.transpose(*DIMS, ...))
    own, step = usual_period(stations), totals or step_of(observations) or MINUTE
    if own > max(step, 0 * MINUTE if totals else _STANDS_FOR_A_RATE):
        raise GustfrontError(
            f"the gauges give totals over {format_duration(own)}, which say little of the rain in "
            f"{format_duration(step)}",
            f"give --totals='{format_duration(own)}'",
        )
    rates = np.array([mean_rates(stations, time, max(own, step)) for time in times])
    values = rates * (1 if totals is None else totals / (60 * MINUTE))
    places = stations.drop_dims("time").coords
    at_frames = xr.Dataset({quantity_of(stations).name: (DIMS, values)}, {"time": times, **places})
    return bare.assign_coords(as_coordinates(readings_at(at_frames, times, 0)))
