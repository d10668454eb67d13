"""The stations of a forecast, and the sites that take their values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from gustfront.alerts.sampling.series import AtSites
from gustfront.alerts.sites.pixels import Indices
from gustfront.alerts.sites.site import Site
from gustfront.core.arrays import Field
from gustfront.core.forecasts import Extra
from gustfront.core.grid import METRES_PER_DEGREE, Grid
from gustfront.core.readings import STATION

_AT_STATION_METRES = 250.0
_AT_NAMESAKE_METRES = 3000.0
"""An airport's listed position can be this far from its anemometer."""
_MOST_INSIDE = 12


@dataclass(frozen=True)
class StationSeries:
    """Arrays whose last axis is the station. The first time is the reference time."""

    names: list[str]
    readings: Field
    ages: Field
    """Of the readings, in minutes."""
    intervals: Field
    """The usual minutes between each station's reports. NaN if the forecast does not say."""
    values: Field | None
    """`(lead, station)`, from a model that forecasts at the stations themselves."""
    distribution: Field | None
    """`(level, lead, station)`."""
    directions: Field
    """`(time, station)`."""
    nearest: Indices
    """For each site: its own station, or else the nearest one that has a reading."""
    at_station: np.ndarray
    """For each site: whether it is a point at that station."""
    inside: Indices
    """`(2, pair)`: each area with the stations in it that have the highest values."""

    def merged_into(self, field: AtSites) -> AtSites:
        """A pixel mixes the stations around it, so a station's own values replace or raise it."""
        highest, mean = field.highest.copy(), field.mean.copy()
        sites = np.flatnonzero(self.at_station)
        highest[:, sites] = mean[:, sites] = self._series(sites, self.nearest[sites], field)
        areas, stations = self.inside
        np.fmax.at(highest.T, areas, self._series(areas, stations, field).T)
        return replace(field, highest=highest, mean=mean)

    def pairs(self, sites: Indices) -> tuple[Indices, Indices]:
        """Positions in `sites`, each with a station that is at that site or inside it."""
        own = np.flatnonzero(self.at_station[sites])
        positions, pairs = np.nonzero(sites[:, None] == self.inside[0])
        stations = np.concatenate([self.nearest[sites[own]], self.inside[1, pairs]])
        return np.concatenate([own, positions]), stations

    def _series(self, sites: Indices, stations: Indices, field: AtSites) -> Field:
        """Where the model has only a map, a station changes as the map does."""
        readings = self.readings[stations]
        if self.values is not None:
            return np.vstack([readings, self.values[:, stations]])
        change = field.mean[1:, sites] - field.mean[0, sites]
        return np.vstack([readings, (readings + change).clip(0)])


def station_series(
    leads: Sequence[Mapping[str, Extra]], sites: Sequence[Site], grid: Grid
) -> StationSeries | None:
    """From the variables at stations of each lead. None if the forecast has no stations."""
    first = leads[0]
    if "station_reading" not in first:
        return None
    coords, readings = first["station_reading"].coords, first["station_reading"].values
    names, lon, lat = (coords[name].values for name in (STATION, "lon", "lat"))

    def by_lead(name: str) -> Field | None:
        return np.stack([lead[name].values for lead in leads], axis=-2) if name in first else None

    now = first.get("station_reading_direction")
    directions = np.tile(readings * np.nan if now is None else now.values, (len(leads) + 1, 1))
    if (forecast := by_lead("station_direction")) is not None:
        directions[1:] = forecast
    listed = [str(name) for name in names]
    values = by_lead("station_value")
    peaks = readings if values is None else np.fmax(readings, np.fmax.reduce(values))
    nearest, at_station = _matches(sites, grid, listed, lon, lat, np.isnan(readings))
    return StationSeries(
        listed,
        readings,
        first["station_age"].values,
        first["station_interval"].values if "station_interval" in first else readings * np.nan,
        values,
        by_lead("station_distribution"),
        directions,
        nearest,
        at_station,
        _strongest_inside(sites, lon, lat, peaks),
    )


def _strongest_inside(
    sites: Sequence[Site], lon: np.ndarray, lat: np.ndarray, peaks: Field
) -> Indices:
    order, pairs = np.argsort(-peaks), []
    for index, site in enumerate(sites):
        if site.in_degrees and not site.is_point:
            inside = order[shapely.contains_xy(site.geometry, lon[order], lat[order])]
            pairs += [(index, station) for station in inside[:_MOST_INSIDE]]
    return np.array(pairs, np.intp).reshape(-1, 2).T


def _matches(
    sites: Sequence[Site],
    grid: Grid,
    names: list[str],
    lon: np.ndarray,
    lat: np.ndarray,
    silent: np.ndarray,
) -> tuple[Indices, np.ndarray]:
    by_name = {name.casefold(): index for index, name in enumerate(names)}
    nearest, at_station = np.zeros(len(sites), np.intp), np.zeros(len(sites), bool)
    centres = shapely.get_coordinates(shapely.centroid([site.geometry for site in sites]))
    for index, (site, (east, north)) in enumerate(zip(sites, centres, strict=True)):
        if not site.in_degrees and grid.crs:
            east, north = grid.lonlat(east, north)
        across = ((lon - east + 180) % 360 - 180) * np.cos(np.radians(north))
        metres = np.nan_to_num(np.hypot(across, lat - north) * METRES_PER_DEGREE, nan=np.inf)
        own, limit = by_name.get(site.name.casefold()), _AT_NAMESAKE_METRES
        if own is None or metres[own] > limit:
            own, limit = int(metres.argmin()), _AT_STATION_METRES
        at_station[index] = site.is_point and metres[own] <= limit
        nearest[index] = own if at_station[index] else np.where(silent, np.inf, metres).argmin()
    return nearest, at_station
