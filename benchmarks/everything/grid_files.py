"""Folders in each gridded format: real files with their times rewritten, or else made-up files."""

import gzip
import itertools
import shutil
import struct
from collections.abc import Iterator
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pyproj
import xarray as xr

from benchmarks.common import DATA
from benchmarks.everything.inputs import builds
from tests.dust_files import write_fy4b

KNMI = DATA / "rain/knmi-2010"
_ARSO = "085afe 008cfe 00aefd 00c8fe 04d883 42eb42 6cf900 b8fa00 f9fa00 fec600 fe8400 ff3e01 d30000"
_ARSO += " b50303 cb00cc"
_PACKED = {"zlib": True, "complevel": 4}


def _times(count: int, step: str = "5min") -> pd.DatetimeIndex:
    return pd.date_range("2010-09-01", periods=count, freq=step)


def _repeated(pattern: str, count: int, step: str = "5min") -> Iterator[tuple[Path, pd.Timestamp]]:
    return zip(itertools.cycle(sorted(DATA.glob(pattern))), _times(count, step))


def knmi_files(folder: Path, count: int) -> Path:
    folder.mkdir(exist_ok=True)
    for original, end in _repeated("rain/knmi-2010/*", count):
        with h5py.File(shutil.copyfile(original, folder / f"{end:%Y%m%d%H%M}.h5"), "r+") as file:
            for key, time in (("start", end - pd.Timedelta("5min")), ("end", end)):
                text = f"{time:%d-%b-%Y;%H:%M:%S}.000".upper()
                file["overview"].attrs[f"product_datetime_{key}"] = np.bytes_(text)
    return folder


def _odim_files(folder: Path, pattern: str, count: int) -> None:
    for original, time in _repeated(pattern, count):
        with h5py.File(shutil.copyfile(original, folder / f"{time:%Y%m%d%H%M}.h5"), "r+") as file:
            for what in (file["what"], *(file[n]["what"] for n in file if "dataset" in n)):
                for key in what.attrs:
                    if form := {"date": "%Y%m%d", "time": "%H%M%S"}.get(key[-4:]):
                        what.attrs[key] = np.bytes_(time.strftime(form))


builds("knmi")(lambda folder, scale: knmi_files(folder, 36 * scale))
builds("odim")(lambda folder, scale: _odim_files(folder, "formats/odim-variants/2021*", 12 * scale))
builds("volumes")(lambda folder, scale: _odim_files(folder, "rain/helchteren-polar/*", 4 * scale))


@builds("radolan")
def _radolan(folder: Path, scale: int) -> None:
    for original, time in _repeated("rain/germany-2017/*", 6 * scale):
        content = f"YW{time:%d%H%M}10000{time:%m%y}".encode()
        content += gzip.decompress(original.read_bytes())[len(content) :]
        name = f"raa01-yw2017.002_10000-{time:%y%m%d%H%M}-dwd---bin.gz"
        (folder / name).write_bytes(gzip.compress(content, 6))


@builds("mrms")
def _mrms(folder: Path, scale: int) -> None:
    for original, time in _repeated("formats/mrms/*", scale):
        content = bytearray(original.read_bytes())
        struct.pack_into(">H5B", content, 28, *time.timetuple()[:6])
        (folder / f"PrecipRate_00.00_{time:%Y%m%d-%H%M%S}.grib2").write_bytes(content)


@builds("geotiff")
def _geotiff(folder: Path, scale: int) -> None:
    for original, time in _repeated("formats/geotiff/*", 2 * scale):
        old, new = original.name[:12], f"{time:%Y%m%d%H%M}"
        content = original.read_bytes().replace(old.encode(), new.encode())
        (folder / original.name.replace(old, new)).write_bytes(content)


@builds("pictures")
def _pictures(folder: Path, scale: int) -> None:
    for original, time in _repeated("formats/pictures/*", 12 * scale):
        shutil.copyfile(original, folder / f"{time:%Y%m%d_%H%M}.webp")


@builds("legend.csv")
def _legend(path: Path, scale: int) -> None:
    rows = (f"{colour},{15 + 3 * index}" for index, colour in enumerate(_ARSO.split()))
    path.write_text("\n".join(["colour,dBZ", *rows]))


@builds("saf")
def _saf(folder: Path, scale: int) -> None:
    for original, time in _repeated("formats/saf/*", 2 * scale, "15min"):
        path = folder / f"S_NWC_CRR_MSG4_Europe-VISIR_{time:%Y%m%dT%H%M%S}Z.nc"
        with netCDF4.Dataset(shutil.copyfile(original, path), "r+") as file:
            for name in ("nominal_product_time", "time_coverage_start", "time_coverage_end"):
                file.setncattr(name, f"{time:%Y-%m-%dT%H:%M:%S}Z")


@builds("goes")
def _goes(folder: Path, scale: int) -> None:
    for path in sorted((DATA / "aod/goes16-camp-fire").glob("*.nc"))[: 8 * scale]:
        shutil.copy(path, folder)


def _rain(seed: int) -> np.ndarray:
    """`(500, 500)`, in mm/h."""
    with h5py.File(sorted(KNMI.iterdir())[seed]) as file:
        return np.tile(file["image1/image_data"][300:550, 240:490] * np.float32(0.12), (2, 2))


@builds("fy4b")
def _fy4b(folder: Path, scale: int) -> None:
    for time in _times(6 * scale, "15min").to_numpy("datetime64[s]"):
        write_fy4b(folder, time)


@builds("himawari")
def _himawari(folder: Path, scale: int) -> None:
    axes = {"latitude": 50 - 0.05 * np.arange(500), "longitude": 100 + 0.05 * np.arange(500)}
    for seed, time in enumerate(_times(6 * scale, "10min")):
        codes = (_rain(seed).clip(0, 3) * 5000).astype(np.int16)
        packing = {"scale_factor": 0.0002, "missing_value": np.int16(-32768)}
        fields = {name: (tuple(axes), codes, packing) for name in ("AOT", "AE")}
        fields["QA_flag"] = tuple(axes), np.full_like(codes, 2), {}
        xr.Dataset(fields, {n: (n, v, {"units": "degree"}) for n, v in axes.items()}).to_netcdf(
            folder / f"NC_H09_{time:%Y%m%d_%H%M}_L2ARP031_FLDK.02401_02401.nc",
            encoding=dict.fromkeys(fields, _PACKED),
        )


@builds("imerg")
def _imerg(folder: Path, scale: int) -> None:
    steps = 0.05 + 0.1 * np.arange(500)
    for seed, time in enumerate(_times(6 * scale, "30min")):
        name = f"{time:%Y%m%d-S%H%M%S}-E{time + pd.Timedelta('1799s'):%H%M%S}"
        xr.Dataset(
            {"precipitation": (("time", "lon", "lat"), _rain(seed)[None], {"units": "mm/hr"})},
            {
                "time": [time],
                "lon": ("lon", 100 + steps, {"units": "degrees_east"}),
                "lat": ("lat", steps, {"units": "degrees_north"}),
            },
        ).to_netcdf(
            folder / f"3B-HHR.MS.MRG.3IMERG.{name}.0000.V07B.HDF5",
            group="Grid",
            encoding={"precipitation": _PACKED},
        )


@builds("wrf")
def _wrf(folder: Path, scale: int) -> None:
    lambert = pyproj.Proj("+proj=lcc +lat_1=30 +lat_2=60 +lat_0=40 +lon_0=-97 +R=6370000")
    metres = 3000 * (np.arange(500) - 249.5)
    lon, lat = lambert(*np.meshgrid(metres, metres), inverse=True)
    with xr.open_dataset(next((DATA / "awkward/wrf").iterdir())) as sample:
        attributes = sample.attrs
    for seed, time in enumerate(_times(6 * scale, "10min")):
        planes = {"XLONG": lon, "XLAT": lat, "REFD_COM": 5 * _rain(seed)}
        fields = {
            name: (("Time", "south_north", "west_east"), np.float32(plane[None]))
            for name, plane in planes.items()
        }
        xr.Dataset(fields | {"XTIME": ("Time", [time])}, attrs=attributes).to_netcdf(
            folder / f"wrfout_d01_{time:%Y-%m-%d_%H_%M_%S}", encoding=dict.fromkeys(planes, _PACKED)
        )
