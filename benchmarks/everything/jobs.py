"""Each job as a command, as a Python call, and as its floor.

A job runs in the folder of its inputs, and the folder `out` is empty at its start.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import gustfront
from benchmarks.everything import floors, station_files, weather  # noqa: F401 (they list inputs)
from benchmarks.everything.floors import Floor, Work, decoding, netcdf, rewriting, table
from benchmarks.everything.inputs import BUILDERS, side

_NEWEST = {"radar.nc": netcdf(part=slice(-4, None))}
_WIND = {"wind": table()}
_BRIEF = ["epochs=1", "validation_windows=1"]


@dataclass(frozen=True)
class Job:
    name: str
    size: str
    """The usual size. The large input has ten times as much."""
    command: str
    call: Work
    floor: Floor | None = None
    uses: str = ""
    """The inputs that the command does not name."""
    warm_up: bool = False
    """Whether a first call goes untimed at the large size, as it always does at the usual one."""

    @property
    def inputs(self) -> list[str]:
        return [word for word in f"{self.command} {self.uses}".split() if word in BUILDERS]


def _flags(options: dict[str, object]) -> str:
    def flag(name: str, value: object) -> str:
        text = ",".join(map(str, value)) if isinstance(value, tuple) else value
        return f"--{name.replace('_', '-')} {'' if value is True else text}"

    return " ".join(flag(*option) for option in options.items())


def _ingest(name: str, size: str, source: str, decode: floors.Decoder, **options: object) -> Job:
    command = f"ingest {source} {_flags(options)} -o out/a.zarr"
    call = partial(gustfront.ingest, source, "out/a.zarr", **options)
    return Job(f"`ingest` {name}", size, command, call, floors.compressing(source, decode))


def _reading(scale: int) -> Iterator[Job]:
    headers = floors.plain("read the headers", floors.knmi_headers)
    yield Job("`info` KNMI", "36 files", "info knmi", partial(gustfront.info, "knmi"), headers)
    yield _ingest("KNMI", "36 files", "knmi", floors.hdf5("image1/image_data"))
    yield _ingest("ODIM", "12 files", "odim", floors.hdf5("dataset1/data1/data"))
    yield _ingest("polar volumes", "4 files", "volumes", floors.sweeps)
    yield _ingest("RADOLAN", "6 files", "radolan", floors.radolan)
    yield _ingest("MRMS GRIB", "1 file", "mrms", floors.mrms)
    yield _ingest("GeoTIFF", "2 files", "geotiff", floors.gdal)
    colours = {"palette": "legend.csv", "crop": "9,50,811,650", "coverage": "all"}
    yield _ingest("pictures", "12 files", "pictures", floors.picture, **colours)
    yield _ingest("CF NetCDF", "36 frames", "archive.nc", netcdf())
    yield _ingest("NWC SAF", "2 files", "saf", netcdf("crr_intensity"))
    yield _ingest("IMERG", "6 files", "imerg", netcdf("Grid/precipitation"))
    yield _ingest("WRF", "6 files", "wrf", netcdf("REFD_COM XLONG XLAT"))
    yield _ingest("GOES AOD", "8 files", "goes", netcdf("AOD DQF"))
    yield _ingest("FY-4B AOD", "6 files", "fy4b", netcdf("AOD"))
    yield _ingest("Himawari AOD", "6 files", "himawari", netcdf("AOT AE QA_flag"))
    yield _ingest("--resolution", "400 x 400", "radar.nc", netcdf(), resolution="2km")


def _info(name: str, source: str, decode: floors.Decoder, size: str = "26,000 rows", **options):
    command, call = f"info {source} {_flags(options)}", partial(gustfront.info, source, **options)
    return Job(f"`info` {name}", size, command, call, decoding({source: decode}, "parse"))


def _stations(scale: int) -> Iterator[Job]:
    yield _info("Flanders", "flanders", table(";"), "121,000 rows", unit="km/h")
    yield _info("DWD", "dwd", table(";"))
    yield _info("KNMI hourly", "knmi-hourly", table(skiprows=1))
    yield _info("NDBC", "ndbc", table(r"\s+", skiprows=[1]))
    yield _info("TOA5", "toa5", table(skiprows=[0, 2, 3]))
    yield _info("ISD", "isd", table())
    yield _info("METAR", "metar", table(" ", names=range(8)))
    call, floor = partial(gustfront.open_stations, "aeronet"), {"aeronet": table(skiprows=2)}
    yield Job(
        "`open_stations` AERONET", "26,000 rows", "", call, decoding(floor, "parse"), "aeronet"
    )
    yield _info("station NetCDF", "stations-netcdf", netcdf("wind_speed time"))


def _forecast(name: str, size: str, source: str, reads: dict, **options: object) -> Job:
    return Job(
        f"`forecast` {name}",
        size,
        f"forecast {source} {_flags(options)} -o out/a.nc",
        lambda: gustfront.forecast(gustfront.open(source), out="out/a.nc", **options),
        rewriting(reads),
    )


def _forecasting(scale: int) -> Iterator[Job]:
    rain = partial(_forecast, size="400 x 400", source="radar.nc", reads=_NEWEST)
    yield rain("extrapolation", model="extrapolation")
    yield rain("pysteps:extrapolation", model="pysteps:extrapolation", lead="20min")
    yield rain("drift")
    yield rain("drift --bbox", bbox=(4.3, 51.5, 5.7, 52.5))
    yield rain("drift --lead 6h", lead="6h", step="30min")
    yield rain("drift --members 10", members=10, step="15min")
    yield rain("drift --totals", totals="1h", step="15min")
    yield rain("drift --gauges", reads=_NEWEST | {"gauges.csv": table()}, gauges="gauges.csv")
    guided = {"guidance": "guidance", "lead": "3h", "step": "30min"}
    yield rain("drift --guidance", reads=_NEWEST | {"guidance": floors.gdal}, **guided)
    wind = partial(_forecast, size="50 stations", source="wind", reads=_WIND)
    yield wind("breeze")
    yield wind("breeze --members 10", members=10)
    yield wind("breeze --guidance", reads=_WIND | {"guidance": floors.gdal}, **guided)
    scans = {"aod.nc": netcdf("aod", slice(-24, None))}
    yield _forecast("haze", "256 x 256", "aod.nc", scans)


def _warn(name: str, size: str, forecast: str, sites: str, maps: str) -> Job:
    command = f"warn {forecast} --sites {sites} -o out"
    call = partial(gustfront.warn, forecast, sites, out="out")
    return Job(f"`warn` {name}", size, command, call, decoding({forecast: netcdf(maps)}))


def _pysteps_import() -> object:
    (frames,) = netcdf()(Path("radar.nc"))
    half = 500.0 * len(frames[0])
    metadata = {"projection": "+proj=laea +lat_0=52 +lon_0=5", "unit": "mm/h", "transform": None}
    metadata |= {"x1": -half, "x2": half, "y1": -half, "y2": half, "yorigin": "upper"}
    metadata |= {"xpixelsize": 1000.0, "ypixelsize": 1000.0, "accutime": 5.0}
    return gustfront.from_pysteps(frames, metadata).load()


def _products(scale: int) -> Iterator[Job]:
    yield Job(
        "`adjust`",
        "400 x 400, 100 gauges",
        "adjust radar.nc --gauges gauges.csv --period 30min -o out/a.nc",
        lambda: gustfront.adjust(
            gustfront.open("radar.nc"), "gauges.csv", period="30min", out="out/a.nc"
        ),
        rewriting({"radar.nc": netcdf(), "gauges.csv": table()}),
    )
    size = "400 x 400, 20 sites"
    yield _warn("extrapolation", size, "extrapolation.nc", "sites.csv", "rain_rate")
    yield _warn("drift", size, "drift.nc", "sites.csv", "rain_rate probability")
    size = "50 stations, 20 sites"
    yield _warn("breeze", size, "breeze.nc", "wind-sites.csv", "wind_speed probability")
    members = {"members": 10, "step": "15min"}
    yield Job(
        "`catchments`",
        "400 x 400, 20 areas",
        f"catchments radar.nc --sites areas.geojson {_flags(members)} -o out/a.csv",
        lambda: gustfront.catchments(
            gustfront.open("radar.nc"), "areas.geojson", out="out/a.csv", **members
        ),
        floors.plain(
            "decode and forecast",
            lambda: gustfront.forecast(
                gustfront.open("radar.nc"), bbox=(3.4, 51, 6.6, 53), **members
            ),
        ),
    )
    yield Job(
        "`to-pysteps`",
        "400 x 400",
        "to-pysteps extrapolation.nc -o out/a.nc",
        lambda: gustfront.to_pysteps(gustfront.open_forecast("extrapolation.nc"), "out/a.nc"),
        rewriting({"extrapolation.nc": netcdf()}),
    )
    radar = decoding({"radar.nc": netcdf()})
    yield Job("`from_pysteps`", "400 x 400", "", _pysteps_import, radar, "radar.nc")


def _plot(name: str, size: str, source: str, out: str, floor: Floor | None, **options) -> Job:
    return Job(
        f"`plot` {name}",
        size,
        f"plot {source} {_flags(options)} -o {out}",
        lambda: gustfront.plot(gustfront.open_forecast(source), out, **options),
        floor,
    )


def _plotting(scale: int) -> Iterator[Job]:
    gif, shown = floors.plain("decode and write a bare GIF", floors.bare_gif), slice(1, None, 2)
    yield _plot("a GIF", "400 x 400", "extrapolation.nc", "out/a.gif", gif)
    for name, size, source, decode, options in (
        ("a PNG", "400 x 400", "extrapolation.nc", netcdf(part=shown), {}),
        ("wind", "50 stations", "breeze.nc", netcdf("wind_speed"), {}),
        ("--variable", "400 x 400", "drift.nc", netcdf(part=shown), {"variable": "probability"}),
        (
            "--site",
            "400 x 400",
            "drift.nc",
            netcdf("rain_rate probability", np.s_[..., 9, 9]),
            {"site": (5, 52)},
        ),
    ):
        yield _plot(name, size, source, "out/a.png", floors.bare_png(source, decode), **options)


def _forecasts(source: str, **options: object) -> Floor:
    """Decoding the archive, and a forecast from each hour that `verify --every 1h` starts from."""

    def work() -> None:
        data = gustfront.open(source).load()
        first, last = data["time"].values[[3, -1]]
        for time in pd.date_range(first, last - np.timedelta64(1, "h"), freq="1h"):
            gustfront.forecast(data, at=time, **options)

    return floors.plain("decode and forecast", work)


def _verify(name: str, size: str, source: str, floor: Floor | None, model=(), **options) -> Job:
    options["every"] = "1h"
    return Job(
        f"`verify` {name}",
        size,
        f"verify {source} {_flags(options | ({'model': model} if model else {}))} -o out",
        lambda: gustfront.verify(gustfront.open_archive(source), model, **options),
        floor,
    )


def _scores(forecast: str) -> object:
    return gustfront.score(gustfront.open_forecast(forecast), gustfront.open("radar.nc"))


def _verifying(scale: int) -> Iterator[Job]:
    knmi = decoding({"knmi": floors.hdf5("image1/image_data")})
    yield replace(_verify("extrapolation", "36 files", "knmi", knmi, "extrapolation"), warm_up=True)
    for name, options, scoring in (
        ("drift", {}, {}),
        ("--members 10", {"members": 10, "step": "15min"}, {}),
        ("--totals", {"totals": "1h"}, {"area": "10km"}),
        ("--gauges", {"gauges": "archive-gauges.csv"}, {"withhold": "20%"}),
        ("--sites", {}, {"sites": "archive-sites.csv"}),
    ):
        floor = _forecasts("archive.nc", **options)
        yield _verify(name, "36 frames", "archive.nc", floor, **options, **scoring)
    yield _verify("breeze --stations", "50 stations", "wind", _forecasts("wind"), stations=True)
    yield _verify("haze", "256 x 256", "aod.nc", _forecasts("aod.nc"))
    for name, maps in (
        ("extrapolation", "rain_rate"),
        ("drift", "rain_rate probability"),
        ("members", "rain_rate probability members"),
    ):
        floor = decoding({f"{name}.nc": netcdf(maps), "radar.nc": netcdf()})
        call = partial(_scores, f"{name}.nc")
        yield Job(
            f"`score` {name}", "400 x 400", "", call, floor, f"{name}.nc radar.nc", warm_up=True
        )
    yield Job(
        "`score` with `report`",
        "400 x 400",
        "score extrapolation.nc --observed radar.nc -o out",
        lambda: gustfront.report(_scores("extrapolation.nc"), "out"),
    )


def _research(scale: int) -> Iterator[Job]:
    for hazard, frames in (("rain", 6), ("wind", 12), ("dust", 12)):
        simulate = getattr(gustfront, f"simulate_{hazard}")
        yield Job(
            f"`simulate` {hazard}",
            f"{frames} frames",
            f"simulate {hazard} --events 1 --frames {frames * scale} -o out",
            lambda simulate=simulate, frames=frames: simulate(frames=frames * scale).load(),
        )
    yield Job(
        "`samples`",
        "5 events",
        "",
        lambda: list(map(len, gustfront.samples(gustfront.open_archive("events"), "stfft"))),
        decoding({"events": netcdf()}),
        "events",
    )
    brief = [*_BRIEF, f"steps_per_epoch={4 * scale}"]
    sets, pixels = " ".join(f"--set {each}" for each in brief), side(128, scale)
    for name, size, what in (
        ("train", "4 steps", "stfft"),
        ("compare", "2 runs", "experiment.toml"),
    ):
        yield Job(
            f"`{name}`",
            size,
            f"{name} {what} storms {sets} -o out/a",
            lambda name=name, what=what: getattr(gustfront, name)(
                what, gustfront.open_archive("storms"), out="out/a", overrides=brief
            ),
        )
    yield Job(
        "`export`",
        "128 x 128",
        f"export run --shape {pixels}x{pixels} -o out/a.onnx",
        lambda: gustfront.export("run", "out/a.onnx", shape=(pixels, pixels)),
    )


PARTS = {
    "grids": _reading,
    "stations": _stations,
    "forecasts": _forecasting,
    "products": _products,
    "pictures": _plotting,
    "scores": _verifying,
    "research": _research,
}
"""Each gives its jobs at a scale."""
