"""Each reader against its floor: the format's own library, reading the same values as float32.

python -m benchmarks.readers [NAME...]
"""

import logging
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import rasterio

import gustfront
from benchmarks.common import DATA, print_table

_REPEATS = 5


def scaled(codes: np.ndarray, missing: float) -> np.ndarray:
    field = codes.astype(np.float32) * np.float32(0.5)
    field[codes == missing] = np.nan
    return field


def hdf5(array: str, path: Path) -> np.ndarray:
    with h5py.File(path) as file:
        return scaled(file[array][()], 255)


def netcdf(names: str, path: Path) -> list[np.ndarray]:
    with netCDF4.Dataset(path) as file:
        return [file[name][:].astype(np.float32).filled(np.nan) for name in names.split()]


def gdal(path: Path) -> np.ndarray:
    with rasterio.open(path) as raster:
        return scaled(raster.read(1), 255)


def radolan(path: Path) -> np.ndarray:
    import wradlib

    return scaled(wradlib.io.read_radolan_composite(str(path))[0], -9999)


ODIM = partial(hdf5, "dataset1/data1/data")
SAMPLES = {
    "KNMI": ("rain/knmi-2010/*201008260[34]??.h5", partial(hdf5, "image1/image_data")),
    "ODIM, OPERA": ("formats/odim/T_PAAH21*", ODIM),
    "ODIM, RMI": ("formats/odim-variants/2021*", ODIM),
    "ODIM, MeteoSwiss": ("formats/odim-variants/CPC*", ODIM),
    "CF NetCDF, large frames": ("rain/finland/2017*", partial(netcdf, "reflectivity")),
    "CF NetCDF, small frames": ("rain/slovenia/2026-07-17.nc", partial(netcdf, "reflectivity")),
    "NWC SAF": ("formats/saf/*", partial(netcdf, "crr_intensity")),
    "GOES, whole": ("formats/goes/*", partial(netcdf, "AOD DQF")),
    "GOES, cropped": ("aod/goes16-camp-fire/*.nc", partial(netcdf, "AOD DQF")),
    "GOES, cropped, against the AOD alone": ("aod/goes16-camp-fire/*.nc", partial(netcdf, "AOD")),
    "RADOLAN": ("rain/germany-2017/*", radolan),
    "GeoTIFF": ("formats/geotiff/*", gdal),
    "MRMS": ("formats/mrms/*000000.grib2", gdal),
}


def side_by_side(*jobs: Callable[[], object]) -> list[float]:
    """The least CPU seconds of each, taken in turn so that a busy machine slows both."""
    seconds = np.empty((_REPEATS, len(jobs)))
    for repeat, column in np.ndindex(seconds.shape):
        start = time.process_time()
        jobs[column]()
        seconds[repeat, column] = time.process_time() - start
    return list(seconds.min(axis=0))


def ingest(paths: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        gustfront.ingest(paths, Path(folder, "aod.zarr"))


def measure(name: str) -> dict[str, str]:
    pattern, decode = SAMPLES[name.removesuffix(", ingest")]
    paths = sorted(DATA.glob(pattern))
    read = (
        partial(ingest, paths) if name.endswith("ingest") else lambda: gustfront.open(paths).load()
    )
    floor, ours = side_by_side(lambda: [decode(path) for path in paths], read)
    times = {"floor (ms)": f"{1000 * floor:.0f}", "gustfront (ms)": f"{1000 * ours:.0f}"}
    return {"reader": name, "files": str(len(paths)), **times, "ratio": f"{ours / floor:.1f}"}


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    names = sys.argv[1:] or [
        *SAMPLES,
        *(f"{name}, ingest" for name in SAMPLES if "cropped" in name),
    ]
    print_table([measure(name) for name in names])
