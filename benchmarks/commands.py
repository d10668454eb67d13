"""Time and peak memory of whole commands, from small inputs to the continental grid."""

import shutil
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from benchmarks.common import DATA, command, print_table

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


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        two_hours = ("--lead", "2h", "-o", out / "a.nc")
        mrms = ("forecast", DATA / "formats/mrms", "--lead", "5h", "-o")
        many = long_folder(out / "many", 3000)
        jobs = {
            "KNMI, 92 files, 24 leads": ("forecast", KNMI, *two_hours),
            "the same with a GIF": ("forecast", KNMI, *two_hours, "--plot", out / "a.gif"),
            "KNMI, 3000 files, 24 leads": ("forecast", many, *two_hours),
            "`ingest` 92 files": ("ingest", KNMI, "-o", out / "few.zarr"),
            "`ingest` 3000 files": ("ingest", many, "-o", out / "many.zarr"),
            "24 leads from that store": ("forecast", out / "many.zarr", *two_hours),
            "MRMS, 3500 x 7000, 30 leads, NetCDF": (*mrms, out / "b.nc"),
            "the same to Zarr": (*mrms, out / "b.zarr"),
        }
        rows = []
        for name, arguments in jobs.items():
            seconds, gigabytes = command(*arguments)
            rows.append({"Job": name, "Seconds": f"{seconds:.2f}", "Peak GB": f"{gigabytes:.2f}"})
    print_table(rows)


if __name__ == "__main__":
    main()
