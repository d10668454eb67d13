"""Radar, AOD, guidance, gauges, sites and forecasts that fit each other in time and place."""

import json
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import rasterio
import shapely
import xarray as xr

import gustfront
from benchmarks.common import DATA
from benchmarks.everything.grid_files import KNMI
from benchmarks.everything.inputs import builds, built, side
from gustfront.core.grid import Grid
from gustfront.core.observations import make_observations, quantity_of, times_of
from gustfront.io.writers import write_observations
from tests.grib_files import message

START = "2010-08-26T03:45"
"""The sixth frame of `radar.nc`, which has an hour of frames after it."""


def _write_mirrored(path: Path, data: xr.Dataset, shape: tuple[int, int, int], km: int) -> None:
    """Real frames, mirrored out to `shape` on a grid around 52 N, 5 E."""
    name = quantity_of(data).name
    padding = [(0, wanted - held) for wanted, held in zip(shape, data[name].shape, strict=True)]
    values = np.pad(data[name].values, padding, "reflect" if padding[0][1] else "symmetric")
    crs, metres = "+proj=laea +lat_0=52 +lon_0=5 +datum=WGS84", 1000 * km
    grid = Grid.from_corner(
        shape[1:], -shape[2] * 500 * km, shape[1] * 500 * km, metres, metres, crs
    )
    times = times_of(data)[0] + np.timedelta64(300, "s") * np.arange(shape[0])
    variable = xr.Variable(data[name].dims, values, data[name].attrs)
    write_observations(make_observations({name: variable}, times, grid, {}), path)


def _knmi(frames: slice) -> xr.Dataset:
    return gustfront.open(KNMI).isel(time=frames, y=slice(300, 550), x=slice(240, 490))


@builds("radar.nc")
def _radar(path: Path, scale: int) -> None:
    _write_mirrored(path, _knmi(slice(40, 58)), (18, side(400, scale), side(400, scale)), 1)


@builds("archive.nc")
def _archive(path: Path, scale: int) -> None:
    _write_mirrored(path, _knmi(slice(40, 76)), (36 * scale, 250, 250), 1)


@builds("aod.nc")
def _aod(path: Path, scale: int) -> None:
    scans = gustfront.open(DATA / "aod/goes16-camp-fire").isel(time=slice(40, 76))
    _write_mirrored(path, scans, (36, side(256, scale), side(256, scale)), 2)


@builds("guidance")
def _guidance(folder: Path, scale: int) -> None:
    """A GRIB run of 3 km pixels. Its rain is the radar's, smoothed, and its wind is uniform."""
    radar, count = gustfront.open(built("radar.nc", scale))["rain_rate"], side(150, scale)
    corner = rasterio.Affine(0.045, 0, 5 - 0.0225 * count, 0, -0.028, 52 + 0.014 * count)
    about = {"grid": ("+proj=longlat +R=6371229", corner), "run": "2010-08-26T02:00:00"}
    for hours in range(1, 10):
        rain = cv2.resize(radar[2 * hours - 1].values, (count, count), interpolation=cv2.INTER_AREA)
        wind = np.full_like(rain, 4 + hours / 4)
        fields = [(rain / 3600, (0, 1, 7), (1, 0)), *((wind, (0, 2, n), (103, 10)) for n in (2, 3))]
        content = b"".join(message(*field, hours=hours, **about) for field in fields)
        (folder / f"run.f{hours:02}.grib2").write_bytes(content)


def _write_gauges(path: Path, radar: xr.Dataset, count: int) -> None:
    """They catch about 30% more rain than the radar sees."""
    rng, grid = np.random.default_rng(0), Grid.of(radar)
    rows, columns = rng.integers(grid.shape[0], size=(2, count))
    lon, lat = grid.lonlat(grid.x[columns], grid.y[rows])
    places = pd.DataFrame({"station": np.arange(count), "lat": lat.round(4), "lon": lon.round(4)})
    table = pd.DataFrame({"time (UTC)": times_of(radar)}).merge(places, how="cross")
    rates = radar["rain_rate"].values[:, rows, columns].ravel()
    table["rain (mm)"] = (rates / 12 * rng.uniform(1.1, 1.5, len(rates))).round(2)
    table.to_csv(path, index=False)


@builds("gauges.csv")
def _gauges(path: Path, scale: int) -> None:
    _write_gauges(path, gustfront.open(built("radar.nc", scale)), 100 * scale)


@builds("archive-gauges.csv")
def _archive_gauges(path: Path, scale: int) -> None:
    _write_gauges(path, gustfront.open(built("archive.nc", scale)), 50)


def _places(count: int) -> np.ndarray:
    return np.random.default_rng(0).uniform((3.6, 51.1), (6.4, 52.9), (count, 2))


def _write_sites(path: Path, count: int, threshold: float) -> None:
    sites = pd.DataFrame(_places(count), columns=["lon", "lat"])
    sites = sites.assign(threshold=threshold, radius="5km").rename(index="site {}".format)
    sites.to_csv(path, index_label="name")


builds("sites.csv")(lambda path, scale: _write_sites(path, 20 * scale, 2))
builds("archive-sites.csv")(lambda path, scale: _write_sites(path, 20, 2))
builds("wind-sites.csv")(lambda path, scale: _write_sites(path, 20 * scale, 10))


@builds("areas.geojson")
def _areas(path: Path, scale: int) -> None:
    features = [
        {"type": "Feature", "properties": {"name": f"area {number}"}}
        | {"geometry": shapely.Point(place).buffer(0.1).__geo_interface__}
        for number, place in enumerate(_places(20 * scale))
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def _forecast_file(name: str, source: str, **options: object) -> None:
    def write(path: Path, scale: int) -> None:
        gustfront.forecast(gustfront.open(built(source, scale)), out=path, **options)

    builds(name)(write)


_forecast_file("extrapolation.nc", "radar.nc", model="extrapolation", at=START)
_forecast_file("drift.nc", "radar.nc", at=START)
_forecast_file("members.nc", "radar.nc", at=START, members=10, step="15min")
_forecast_file("breeze.nc", "wind")


def _write_storms(folder: Path, count: int) -> None:
    for seed in range(count):
        storm = gustfront.simulate_rain(frames=18, size=96, seed=seed)
        write_observations(storm, folder / f"{seed}.nc")


builds("storms")(lambda folder, scale: _write_storms(folder, 5))
builds("events")(lambda folder, scale: _write_storms(folder, 5 * scale))


@builds("experiment.toml")
def _experiment(path: Path, scale: int) -> None:
    path.write_text('seeds = [0]\nrecipes = ["stfft", "unet"]\n')


@builds("run")
def _run(folder: Path, scale: int) -> None:
    storms, brief = (
        gustfront.open_archive(built("storms", scale)),
        {"epochs": 1, "steps_per_epoch": 1},
    )
    gustfront.train("stfft", storms, out=folder, overrides=brief)
