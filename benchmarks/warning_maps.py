"""Warnings' chances for AOD, and for wind away from stations.

`python -m benchmarks.warning_maps` scores them on the test side. With `fit` it uses the tuning
side, and prints the coefficients for `alerts/chances/maps.py`: the mean of those of each data set.
"""

import logging
import sys
from collections import deque
from collections.abc import Iterator

import numpy as np
import shapely
import xarray as xr
from scipy.optimize import minimize

import gustfront
from benchmarks.breeze_samples import DAY, FIRST_WEEK_ENDS, NETWORKS, Series, stations
from benchmarks.common import DATA, print_table
from gustfront.alerts.chances import maps
from gustfront.alerts.sampling.levels import from_log_odds
from gustfront.alerts.sampling.sampler import SiteSampler
from gustfront.alerts.sites.pixels import SitePixels
from gustfront.alerts.sites.site import Site
from gustfront.core.grid import Grid
from gustfront.core.observations import step_of, times_of
from gustfront.core.roles import ForecastInputs
from gustfront.core.station_forecasts import chance_of
from gustfront.core.times import MINUTE
from gustfront.io.stations.geometry import nearest
from gustfront.models.breeze.model import shipped_weights
from gustfront.models.breeze.points import forecast_points
from gustfront.models.breeze.record import Record
from gustfront.models.stream import ForecastOptions, stream_forecast

AOD_LEVELS = (0.4, 0.8, 1.5, 2.0, 2.5)
SPLIT = np.datetime64("2018-11-15T21:00")
RULE = 0.2
"""The probability of the rule whose `clear` answers are counted."""
# A case is a row: the event, the chance at the likeliest pixel, and the terms of the log odds.


def random_sites(grid: Grid) -> tuple[list[Site], SitePixels]:
    """Half are points, and half are circles with a radius of 1 to 15 pixels."""
    rng, (left, bottom, right, top) = np.random.default_rng(0), grid.bounds
    sites = []
    for index in range(600):
        radius = index % 2 * grid.dx * np.exp(rng.uniform(0, np.log(15)))
        point = shapely.Point(*rng.uniform((left, bottom), (right, top)))
        shape = shapely.MultiPolygon([point.buffer(radius, 9)]) if radius else point
        sites.append(Site(str(index), shape, (), in_degrees=not grid.is_projected))
    return sites, SitePixels(sites, grid)


def aod_cases(scans: xr.Dataset, starts: np.ndarray, hours: int) -> Iterator[np.ndarray]:
    sites, pixels = random_sites(Grid.of(scans))
    lead, every = 60 * hours * MINUTE, np.arange(len(sites))
    for start in starts:
        options = ForecastOptions(at=start, lead=lead, thresholds=AOD_LEVELS)
        stream = stream_forecast(ForecastInputs(scans), gustfront.load_model("haze"), options)
        sampler = SiteSampler(stream, sites, pixels, draw=False)
        deque(sampler.stream.leads, maxlen=0)
        series, count = sampler.series, len(stream.lead_times)
        later = scans["aod"].reindex(
            time=sampler.times, method="nearest", tolerance=step_of(scans) / 2
        )
        observed = pixels.highest(later.values)
        for level in AOD_LEVELS:
            levels = np.full((count, len(sites)), level, np.float32)
            terms, bound = maps.aod_features(series, every, levels, slice(1, count + 1))
            for last in (count // 4, count):
                seen = (~np.isnan(observed[1 : last + 1])).mean(axis=0) >= 0.75
                seen &= ~np.isnan(series.probability.mean[1:, 0]).any(axis=0)
                event = np.fmax.reduce(observed[1 : last + 1]) >= level
                rows = np.c_[event, bound[last - 1], terms[last - 1]]
                yield rows[seen & ~(observed[0] >= level)]


def aod_sets(fitting: bool) -> dict[str, np.ndarray]:
    day = gustfront.open(DATA / "aod/goes16-camp-fire").load()
    times, hour = times_of(day), 60 * MINUTE
    own = times + hour < SPLIT if fitting else (times >= SPLIT) & (times + hour <= times[-1])
    days = [gustfront.simulate_dust(seed=seed + 1000 * (not fitting)) for seed in range(8)]
    dust = (rows for each in days for rows in aod_cases(each, times_of(each)[8:31:7], 2))
    smoke = aod_cases(day, times[own][3 * fitting :: 2], 1)
    return {"Smoke": np.vstack(list(smoke)), "Simulated dust": np.vstack(list(dust))}


def wind_cases(series: Series, gusts: bool, fitting: bool) -> Iterator[np.ndarray]:
    """Each station in turn is a place with no station, under the map of the others."""
    cut, count = int((FIRST_WEEK_ENDS - series.start) / MINUTE / series.step), 120 // series.step
    first, end = (DAY // series.step, cut) if fitting else (cut, series.tables.shape[1])
    minutes = series.step * np.arange(1.0, count + 1)
    for start in range(first, end - count, 110 // series.step if series.has_gusts else 5):
        rows = np.arange(-min(start, 7 * DAY // series.step), 1)
        past, later = series.tables[:, start + rows], series.tables[int(gusts), start + 1 :][:count]
        if np.isnan(past[int(gusts), -1]).mean() > 0.5:
            continue
        other = past[1 - gusts] if series.has_gusts else None
        time = np.array([series.start + start * series.step * MINUTE])
        places = {"time": time, "lon": series.lon, "lat": series.lat}
        record = Record(
            -rows * float(series.step), past[int(gusts)], gusts, other, past[2], **places
        )
        points = forecast_points(shipped_weights(), record, 120, True).at(minutes)
        known = np.flatnonzero(~np.isnan(points.mean[0]))
        lon, lat = series.lon[known], series.lat[known]
        metres, found = (each[:, 1:] for each in nearest(lon, lat, lon, lat, 10, np.inf))
        weights = np.square(1 / metres[:, :8].clip(1) - 1 / metres[:, 8:])
        weights, around = weights / weights.sum(axis=1, keepdims=True), known[found[:, :8]]
        speeds = (points.mean[:, around] * weights).sum(-1)
        for level in (3, 4.5, 6, 8, 11):
            single = np.float32(
                (chance_of(points.distribution, level)[:, around] * weights).sum(-1)
            )
            terms = maps.unmeasured_features(speeds, np.float32([[level]]), minutes)
            for last in (count // 6, count // 2, count):
                event = np.fmax.reduce(later[:last, known]) >= level
                rows = np.c_[event, single[:last].max(axis=0), terms[last - 1]]
                yield rows[(~np.isnan(later[:last, known])).mean(axis=0) >= 0.4]


def wind_sets(fitting: bool) -> dict[str, np.ndarray]:
    networks = {name: Series.of(stations(name)) for name in NETWORKS}
    return {
        name.title() + " gusts" * gusts: np.vstack(list(wind_cases(series, gusts, fitting)))
        for name, series in networks.items()
        for gusts in [False, True][: 1 + series.has_gusts]
    }


def fitted(rows: np.ndarray) -> np.ndarray:
    """By the logarithmic score."""

    def loss(weights: np.ndarray) -> float:
        odds = rows[:, 2:] @ weights
        return (np.logaddexp(0, odds) - rows[:, 0] * odds).mean()

    return minimize(loss, np.zeros(rows.shape[1] - 2)).x


def scored(event: np.ndarray, chance: np.ndarray) -> dict[str, str]:
    clear = chance < RULE
    return {
        "Brier score": f"{np.square(chance - event).mean():.4f}",
        "clear: mean chance": f"{chance[clear].mean():.1%}",
        "clear: hit": f"{event[clear].mean():.1%}",
        "events called clear": f"{event[clear].sum() / event.sum():.0%}",
        "warned: mean chance": f"{chance[~clear].mean():.0%}",
        "warned: hit": f"{event[~clear].mean():.0%}",
    }


def main(fitting: bool) -> None:
    logging.disable()
    table = []
    for make, weights in (aod_sets, maps.AOD_WEIGHTS), (wind_sets, maps.UNMEASURED_WEIGHTS):
        sets = make(fitting)
        if fitting:
            weights = np.mean([fitted(rows) for rows in sets.values()], axis=0).round(2)
            print(weights)
        for name, rows in sets.items():
            chance = np.maximum(from_log_odds(rows[:, 2:] @ weights), rows[:, 1])
            for kind, each in ("likeliest pixel", rows[:, 1]), ("warnings", chance):
                described = {"data": name, "events": f"{rows[:, 0].sum():.0f}", "chance": kind}
                table.append(described | scored(rows[:, 0], each))
    print_table(table)


if __name__ == "__main__":
    main(sys.argv[1:] == ["fit"])
