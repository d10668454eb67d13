"""Opening long folders and reading their newest frames: `python -m benchmarks.folders`."""

import logging
import shutil
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import h5py
import numpy as np

import gustfront
from benchmarks.common import DATA, print_table
from benchmarks.readers import side_by_side

_NEWEST = 4


def write_knmi(folder: Path, time: datetime) -> None:
    path = folder / f"RAD_NL25_RAP_5min_{time:%Y%m%d%H%M}.h5"
    shutil.copyfile(min(DATA.glob("rain/knmi-2010/*")), path)
    with h5py.File(path, "r+") as file:
        for end, when in (("start", time - timedelta(minutes=5)), ("end", time)):
            stamp = np.bytes_(f"{when:%d-%b-%Y;%H:%M:%S}.000".upper())
            file["overview"].attrs[f"product_datetime_{end}"] = stamp


def write_goes(folder: Path, time: datetime) -> None:
    stamp = f"{time:%Y%j%H%M%S}0"
    path = folder / f"OR_ABI-L2-AODC-M3_G16_s{stamp}_e{stamp}_c{stamp}.nc"
    shutil.copyfile(min(DATA.glob("aod/goes16-camp-fire/*.nc")), path)
    with h5py.File(path, "r+") as file:
        file.attrs["time_coverage_start"] = np.bytes_(f"{time:%Y-%m-%dT%H:%M:%S}.0Z")


def measure(name: str, write, count: int) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        for index in range(count):
            write(Path(folder), datetime(2020, 1, 1) + timedelta(minutes=5 * index))
        newest = sorted(Path(folder).iterdir())[-_NEWEST:]
        alone, among = side_by_side(
            lambda: gustfront.open(newest).load(),
            lambda: gustfront.open(folder).isel(time=slice(-_NEWEST, None)).load(),
        )
    return {
        "format": name,
        "files": str(count),
        "newest files alone (ms)": f"{1000 * alone:.0f}",
        "in the folder (ms)": f"{1000 * among:.0f}",
        "each further file (ms)": f"{1000 * (among - alone) / (count - _NEWEST):.2f}",
    }


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    formats = {"KNMI": write_knmi, "GOES, cropped": write_goes}
    print_table([measure(*each, count) for each in formats.items() for count in (300, 3000)])
