"""From a window to leads: at stations with a map drawn from them, or else pixel by pixel."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from gustfront.core.arrays import Field, in_threads
from gustfront.core.cf.axes import QUANTILES, member_axis, quantile_axis, threshold_axis
from gustfront.core.forecasts import Extra, Lead
from gustfront.core.grid import METRES_PER_DEGREE
from gustfront.core.observations import has_nominal_time, times_of
from gustfront.core.readings import DIRECTION, STATION
from gustfront.core.station_forecasts import (
    DISTRIBUTION,
    LEVELS,
    chance_in_window,
    chance_of,
    value_at,
)
from gustfront.core.times import MINUTE
from gustfront.core.windows import Window, read_window
from gustfront.io.guidance.sampling import sample_grid, sample_points
from gustfront.io.stations.geometry import pixels_of
from gustfront.models.breeze.guidance import blend
from gustfront.models.breeze.maps import SmoothMap
from gustfront.models.breeze.members import STATION_SHARE, normal_draws
from gustfront.models.breeze.points import PointForecast, forecast_points
from gustfront.models.breeze.record import Record
from gustfront.models.feed.history import sound_frames
from gustfront.models.protocol import Request

_FRAMES = 24
"""Of gridded wind."""
_PIXELS_AT_A_TIME = 4096


def nowcast_of(
    weights: Mapping[str, Field], window: Window, reach: float
) -> "StationNowcast | GridNowcast":
    """`reach` is the last lead, in steps."""
    stations, minutes = window.stations, reach * (window.step / MINUTE)
    if stations is not None and window.quantity.name in stations and stations.sizes["time"]:
        return StationNowcast(weights, window, stations, float(minutes))
    return GridNowcast(weights, window, float(minutes))


def _valid_times(window: Window, minutes: NDArray[np.float64]) -> NDArray[np.datetime64]:
    return window.time + np.rint(60 * minutes).astype("timedelta64[s]")


class StationNowcast:
    def __init__(
        self, weights: Mapping[str, Field], window: Window, stations: xr.Dataset, reach: float
    ) -> None:
        self.window, self.stations = window, stations
        self.lon, self.lat = stations["lon"].values, stations["lat"].values
        self.record = Record.of(stations, window.quantity.name, window.time)
        self.points = forecast_points(weights, self.record, reach, neighbours=True)
        if window.guidance:
            self.points = blend(self.points, self.record, self._guidance)

    def _guidance(self, name: str, minutes: NDArray[np.float64]) -> Field:
        times = _valid_times(self.window, minutes)
        return sample_points(self.window.guidance, name, times, self.lon, self.lat)

    @cached_property
    def draw(self) -> SmoothMap:
        covered, known = ~np.isnan(self.window.frames[-1]), ~np.isnan(self.points.mean[0])
        return SmoothMap.of(self.window.grid, covered, self.lon, self.lat, known)

    def change(self, minutes: NDArray[np.float64]) -> Field:
        """`(lead, y, x)`: the forecast minus the last frame, as training sees it."""
        return self.draw(self.points.at(minutes).mean - self.record.last)

    def leads(self, request: Request, changes: Field | None = None) -> Iterator[Lead]:
        """`changes` is `(lead, y, x)`: what a trained network adds."""
        step, thresholds = float(self.window.step / MINUTE), request.thresholds
        minutes = request.leads * step
        # A threshold can also be reached at the readings between two leads.
        every = np.union1d(minutes.round(6), np.arange(step, minutes[-1], step).round(6))
        wanted = np.searchsorted(every, minutes.round(6))
        plain = points = self.points.at(every)
        if changes is not None:
            rows, columns, inside = pixels_of(self.window.grid, self.lon, self.lat)
            own = np.nan_to_num(changes[:, rows, columns]) * inside
            points = plain.shifted(own[np.searchsorted(wanted, np.arange(len(every)))])
        shape = len(thresholds), *points.mean.shape
        chances, so_far = np.empty(shape, np.float32), np.empty(shape, np.float32)
        for index, threshold in enumerate(thresholds):
            chances[index] = chance_of(points.distribution, threshold)
            so_far[index] = chance_in_window(points.distribution, every, threshold)
        draws = normal_draws(self._km(), minutes, request.members, request.seed, STATION_SHARE)
        for number, lead in enumerate(wanted):
            extras = self._extras(points, lead, thresholds, chances[:, lead], so_far[:, lead])
            field, members = self.draw(plain.mean[lead]), None
            if request.members:
                values = value_at(points.distribution[:, lead], next(draws))
                extras["station_members"] = self._speeds(
                    values, "Members", member_axis(len(values))
                )
                members = self.draw(values - points.mean[lead] + plain.mean[lead])
            if changes is None:
                probability = self.draw(chances[:, lead])
            else:
                field = np.maximum(field + changes[number], 0)
                members = None if members is None else members + changes[number]
                change = np.nan_to_num(changes[number])
                probability = self.draw.chances(plain.distribution[:, lead], thresholds, change)
            members = None if members is None else np.maximum(members, 0)
            yield Lead(field, probability.clip(0, 1) if thresholds else None, members, extras)

    def _km(self) -> NDArray[np.float64]:
        lon, lat = np.radians(self.lon), np.radians(self.lat)
        axes = np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)
        return np.asarray(np.degrees(np.stack(axes, axis=1)) * METRES_PER_DEGREE / 1000)

    @cached_property
    def _places(self) -> dict[str, xr.Variable]:
        return {name: self.stations.variables[name] for name in (STATION, "lon", "lat")}

    def _speeds(self, values: Field, label: str, axis: Mapping[str, xr.Variable]) -> Extra:
        quantity, coords = self.window.quantity, {**axis, **self._places}
        label = f"{label} of {quantity.name} at the station"
        return Extra(values, label, quantity.unit, (*axis, STATION), coords)

    def _extras(
        self,
        points: PointForecast,
        lead: int,
        thresholds: tuple[float, ...],
        chances: Field,
        so_far: Field,
    ) -> dict[str, Extra]:
        distribution = points.distribution[:, lead]
        quantiles = np.maximum(distribution[[LEVELS.index(level) for level in QUANTILES]], 0)
        levels = {
            "level": xr.Variable("level", np.array(LEVELS), quantile_axis()["quantile"].attrs)
        }
        extras = {
            "station_value": self._speeds(points.mean[lead], "Expected value", {}),
            "station_direction": Extra(
                np.angle(points.direction[lead], deg=True) % np.float32(360),
                "Direction that the wind comes from at the station",
                "degree",
                (STATION,),
                self._places,
                attributes={"standard_name": DIRECTION},
            ),
            "station_quantile": self._speeds(quantiles, "Quantile", quantile_axis()),
            DISTRIBUTION: self._speeds(np.maximum(distribution, 0), "Quantile", levels),
        }
        if not thresholds:
            return extras
        event = f"Probability of {self.window.quantity.name} >= threshold at the station"
        coords = threshold_axis(thresholds, self.window.quantity) | self._places
        single = Extra(chances, event, "1", ("threshold", STATION), coords)
        any_time = replace(single, values=so_far, label=f"{event}, at any time up to this lead")
        return extras | {"station_probability": single, "station_window_probability": any_time}


class GridNowcast:
    """Each pixel is taken as a mast that stands alone."""

    def __init__(self, weights: Mapping[str, Field], window: Window, reach: float) -> None:
        self.window, grid, past = window, window.grid, window
        if window.earlier is not None:
            times = times_of(window.earlier)[-_FRAMES:]
            earlier = sound_frames(window.earlier, times[0], times[-1])
            past = read_window(earlier, list(range(len(times))), window.step)
            past.frames[-1] = window.frames[-1]  # it may stand in for a faulty one
        ages, speed = (
            past.ages * (window.step / MINUTE),
            np.reshape(past.frames, (len(past.ages), -1)),
        )
        whole = Record(ages, speed, window.quantity.name == "wind_gust")
        real = grid.crs and window.earlier is not None and not has_nominal_time(window.earlier)
        x, y = (axis.ravel() for axis in np.meshgrid(grid.x, grid.y))

        def part(start: int) -> PointForecast:
            pixels = slice(start, start + _PIXELS_AT_A_TIME)
            # What is unknown now stays unknown.
            record = replace(whole, speed=speed[:, pixels] + 0 * speed[-1, pixels])
            if real:
                lon, lat = grid.lonlat(x[pixels], y[pixels])
                record = replace(record, time=np.array([window.time]), lon=lon, lat=lat)
            return forecast_points(weights, record, reach, neighbours=False)

        self.points = PointForecast.joined(in_threads(part, range(0, len(x), _PIXELS_AT_A_TIME)))
        if window.guidance:
            self.points = blend(self.points, whole, self._guidance)

    def _guidance(self, name: str, minutes: NDArray[np.float64]) -> Field:
        times, window = _valid_times(self.window, minutes), self.window
        return sample_grid(window.guidance, name, times, window.grid).reshape(len(times), -1)

    def change(self, minutes: NDArray[np.float64]) -> Field:
        last, points = self.window.frames[-1], self.points
        means = replace(points, distribution=points.distribution[:0]).at(minutes).mean
        return means.reshape(-1, *last.shape) - last

    def leads(self, request: Request, changes: Field | None = None) -> Iterator[Lead]:
        minutes, shape = request.leads * (self.window.step / MINUTE), self.window.grid.shape
        draws = self._draws(minutes, request)
        for number in range(len(minutes)):
            points = self.points.at(minutes[number : number + 1])
            if changes is not None:
                points = points.shifted(changes[number].reshape(1, -1))
            distribution = points.distribution.reshape(-1, *shape)
            chances = [chance_of(distribution, threshold) for threshold in request.thresholds]
            members = None
            if request.members:
                members = value_at(distribution, next(draws).reshape(-1, *shape))
            yield Lead(points.mean.reshape(shape), np.array(chances) if chances else None, members)

    def _draws(self, minutes: NDArray[np.float64], request: Request) -> Iterator[Field]:
        grid = self.window.grid
        # With no georeference, a pixel is taken as 1 km.
        per_unit = (grid.spacing or (1000, 1000))[0] / abs(grid.dy) / 1000
        if grid.crs and not grid.is_projected:
            per_unit = METRES_PER_DEGREE / 1000
        km = np.stack(np.meshgrid(grid.x, grid.y), axis=-1).reshape(-1, 2) * per_unit
        yield from normal_draws(km, minutes, request.members, request.seed, 0)
