"""The inputs that `benchmarks.everything` times, at the usual size and at ten times that."""

import gzip
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

import gustfront
from benchmarks.common import DATA
from gustfront.core.grid import Grid
from gustfront.core.observations import make_observations, times_of
from gustfront.io.writers import write_observations

KNMI = DATA / "rain/knmi-2010"


def long_folder(folder: Path, count: int) -> Path:
    """The KNMI files over and over, with their times rewritten to run on."""
    folder.mkdir()
    originals = sorted(KNMI.iterdir())
    for index, end in enumerate(pd.date_range("2010-09-01", periods=count, freq="5min")):
        path = shutil.copyfile(originals[index % len(originals)], folder / f"{end:%Y%m%d%H%M}.h5")
        with h5py.File(path, "r+") as file:
            for key, time in (("start", end - pd.Timedelta("5min")), ("end", end)):
                text = f"{time:%d-%b-%Y;%H:%M:%S}.000".upper()
                file["overview"].attrs[f"product_datetime_{key}"] = np.bytes_(text)
    return folder


def wide_radar(path: Path, side: int) -> None:
    """An hour and a half of KNMI's covered middle, mirrored out to a square of 1 km pixels."""
    radar = gustfront.open(KNMI).isel(time=slice(40, 58), y=slice(300, 550), x=slice(240, 490))
    rain = radar["rain_rate"]
    values = np.pad(rain.values, ((0, 0), (0, side - 250), (0, side - 250)), "symmetric")
    crs = "+proj=laea +lat_0=52 +lon_0=5 +datum=WGS84"
    grid = Grid.from_corner((side, side), -side * 500, side * 500, 1000, 1000, crs)
    variable = type(rain.variable)(rain.dims, values, rain.attrs)
    write_observations(make_observations({"rain_rate": variable}, times_of(radar), grid, {}), path)


def stations(folder: Path, scale: int) -> None:
    """The Flanders readings, in as many different years."""
    folder.mkdir()
    shutil.copy(DATA / "wind/flanders/stations.csv", folder)
    packed = (DATA / "wind/flanders/readings.csv.gz").read_bytes()
    header, rows = gzip.decompress(packed).decode().split("\n", 1)
    years = [rows.strip().replace("2022-", f"{2022 - back}-") for back in range(scale)]
    (folder / "readings.csv").write_text("\n".join([header, *years, ""]))


def build(folder: Path, scale: int) -> None:
    folder.mkdir(parents=True)
    long_folder(folder / "files", 36 * scale)
    wide_radar(folder / "radar.nc", round(400 * scale**0.5))
    stations(folder / "stations", scale)
    (folder / "goes").mkdir()
    for path in sorted((DATA / "aod/goes16-camp-fire").glob("*.nc"))[: 8 * scale]:
        shutil.copy(path, folder / "goes")
    radar = gustfront.open(folder / "radar.nc")
    gustfront.forecast(radar, "extrapolation", at=times_of(radar)[5], out=folder / "forecast.nc")
    places = np.random.default_rng(0).uniform((51, 3.5), (53, 6.5), (20 * scale, 2))
    sites = pd.DataFrame(places, columns=["lat", "lon"]).assign(threshold=2, radius="5km")
    sites.rename(index="site {}".format).to_csv(folder / "sites.csv", index_label="name")
    for seed in range(5):
        storm = gustfront.simulate_rain(frames=18, size=96, seed=seed)
        write_observations(storm, folder / "storms" / f"{seed}.nc")
    (folder / "experiment.toml").write_text('seeds = [0]\nrecipes = ["stfft", "unet"]\n')
    brief = {"epochs": 1, "steps_per_epoch": 1}
    gustfront.train(
        "stfft", gustfront.open_archive(folder / "storms"), out=folder / "run", overrides=brief
    )
