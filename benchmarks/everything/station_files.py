"""Wind readings in each layout of stations. All but those of Flanders are simulated."""

import gzip
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.common import DATA
from benchmarks.everything.inputs import builds
from tests.dust_files import aeronet_text


@builds("flanders")
def _flanders(folder: Path, scale: int) -> None:
    """The same readings, in as many different years."""
    shutil.copy(DATA / "wind/flanders/stations.csv", folder)
    packed = (DATA / "wind/flanders/readings.csv.gz").read_bytes()
    header, rows = gzip.decompress(packed).decode().split("\n", 1)
    years = [rows.strip().replace("2022-", f"{2022 - back}-") for back in range(scale)]
    (folder / "readings.csv").write_text("\n".join([header, *years, ""]))


def network(stations: int, times: int, step: str = "10min") -> pd.DataFrame:
    """Readings up to 2010-08-26 06:00, from stations around the middle of `radar.nc`."""
    rng = np.random.default_rng(0)
    places = pd.DataFrame({"station": np.arange(stations) + 1001})
    places[["lat", "lon"]] = rng.uniform((51, 3.5), (53, 6.5), (stations, 2)).round(4)
    clock = pd.date_range(end="2010-08-26 06:00", periods=times, freq=step)
    table = pd.DataFrame({"time": clock}).merge(places, how="cross")
    shocks = rng.normal(0, 0.3, (2, times, stations)) + rng.normal(0, 0.3, (2, times, 1))
    east, north = lfilter([1], [1, -0.97], shocks, axis=1).reshape(2, -1) + 4
    speed = np.hypot(east, north)
    return table.assign(
        speed=speed.round(1),
        gust=(speed * rng.uniform(1.2, 1.7, len(speed))).round(1),
        direction=np.degrees(np.arctan2(-east, -north)).astype(int) % 360,
    )


def _plain(table: pd.DataFrame, folder: Path) -> None:
    headers = {"time": "time (UTC)", "speed": "speed (m/s)", "gust": "gust (m/s)"}
    table.drop(columns=["lat", "lon"]).rename(columns=headers).to_csv(folder / "a.csv", index=False)


def _dwd(table: pd.DataFrame, folder: Path) -> None:
    for name, own in table.groupby("station"):
        columns = {"STATIONS_ID": name, "MESS_DATUM": own.time.dt.strftime("%Y%m%d%H%M"), "  QN": 3}
        columns |= {"FF_10": own.speed, "DD_10": own.direction, "eor": "eor"}
        path = folder / f"produkt_zehn_min_ff_{name}.txt"
        pd.DataFrame(columns).to_csv(path, sep=";", index=False)


def _knmi(table: pd.DataFrame, folder: Path) -> None:
    start = table.time - pd.Timedelta("1h")
    columns = {"# STN": table.station, "YYYYMMDD": start.dt.strftime("%Y%m%d")}
    columns |= {"HH": start.dt.hour + 1, "DD": table.direction}
    columns |= {"FF": (10 * table.speed).astype(int), "FX": (10 * table.gust).astype(int)}
    text = pd.DataFrame(columns).to_csv(index=False)
    (folder / "uurgeg.txt").write_text(f"# FF : wind speed (in 0.1 m/s)\n{text}")


def _ndbc(table: pd.DataFrame, folder: Path) -> None:
    header = "#YY  MM DD hh mm WDIR WSPD GST\n#yr  mo dy hr mn degT m/s  m/s\n"
    for name, own in table.groupby("station"):
        rows = (
            f"{r.time:%Y %m %d %H %M} {r.direction} {r.speed} {r.gust}" for r in own.itertuples()
        )
        (folder / f"{name}.txt").write_text(header + "\n".join(rows))


def _toa5(table: pd.DataFrame, folder: Path) -> None:
    for name, own in table.groupby("station"):
        header = f'"TOA5","{name}","CR1000"\n"TIMESTAMP","RECORD","WS_ms_Avg"\n'
        header += '"UTC","RN","meters/second"\n"","","Avg"\n'
        rows = (f'"{row.time}",{row.Index},{row.speed}' for row in own.itertuples())
        (folder / f"{name}.dat").write_text(header + "\n".join(rows))


def _isd(table: pd.DataFrame, folder: Path) -> None:
    wind = [f"{row.direction:03},1,N,{round(10 * row.speed):04},1" for row in table.itertuples()]
    columns = {"STATION": table.station, "DATE": table.time.dt.strftime("%Y-%m-%dT%H:%M:%S")}
    columns |= {"LATITUDE": table.lat, "LONGITUDE": table.lon, "WND": wind}
    pd.DataFrame(columns).to_csv(folder / "isd.csv", index=False)


def _metar(table: pd.DataFrame, folder: Path) -> None:
    reports = (
        f"{r.time:%Y/%m/%d %H:%M}\n{r.station} {r.time:%d%H%M}Z {r.direction // 10 * 10:03}"
        f"{round(2 * r.speed):02}G{round(2 * r.gust):02}KT 9999 FEW020 12/08 Q1015\n"
        for r in table.itertuples()
    )
    (folder / "reports.txt").write_text("".join(reports))


def _netcdf(table: pd.DataFrame, folder: Path) -> None:
    data = table.set_index(["time", "station"])[["speed"]].to_xarray().rename(speed="wind_speed")
    data["wind_speed"].attrs["units"] = "m/s"
    places = table.groupby("station")[["lat", "lon"]].first().to_xarray()
    data.assign_coords(places).to_netcdf(folder / "stations.nc")


def _in_layout(write: Callable, step: str, folder: Path, scale: int) -> None:
    table = network(26, 1000 * scale, step)
    if write is _metar:
        table["station"] = ["EHA" + chr(ord("A") + number % 26) for number in table.station]
    write(table, folder)
    if write not in (_isd, _netcdf):
        table.groupby("station")[["lat", "lon"]].first().to_csv(folder / "positions.csv")


for name, write, step in (
    ("dwd", _dwd, "10min"),
    ("knmi-hourly", _knmi, "1h"),
    ("ndbc", _ndbc, "10min"),
    ("toa5", _toa5, "10min"),
    ("isd", _isd, "1h"),
    ("metar", _metar, "30min"),
    ("stations-netcdf", _netcdf, "10min"),
):
    builds(name)(partial(_in_layout, write, step))


@builds("wind")
def _wind(folder: Path, scale: int) -> None:
    table = network(50 * scale, 288)
    _plain(table, folder)
    table.groupby("station")[["lat", "lon"]].first().to_csv(folder / "positions.csv")


@builds("aeronet")
def _aeronet(folder: Path, scale: int) -> None:
    times = pd.date_range("2010-01-01", periods=26_000 * scale, freq="15min").to_numpy("M8[s]")
    values = np.random.default_rng(0).uniform(0.1, 0.5, len(times)).round(4)
    rows = ((time, aod, aod, 1.0) for time, aod in zip(times, values, strict=True))
    (folder / "site.txt").write_text(aeronet_text(rows))
