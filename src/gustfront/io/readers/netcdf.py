"""CF datasets in NetCDF files and Zarr stores."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import xarray as xr

from gustfront.core.cf import Layout
from gustfront.core.errors import NotObservations
from gustfront.core.forecasts import is_forecast, is_pysteps
from gustfront.core.frames import Frame, ReadOptions, frames_of_dataset

NETCDF_LOCK = threading.RLock()
"""netCDF4 is not thread-safe, even on different files, and xarray locks only its data reads."""


def scan(path: Path, options: ReadOptions) -> list[Frame]:
    with open_raw(path) as data:
        if is_forecast(data) or is_pysteps(data):
            raise NotObservations("is a forecast, not observations")
        # A store holds no file open, so its frames can share one dataset.
        return frames_of_dataset(data, options, None if path.is_dir() else partial(_read, path))


@contextmanager
def open_raw(path: Path) -> Iterator[xr.Dataset]:
    """The dataset as stored, with nothing decoded or loaded."""
    with NETCDF_LOCK, warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*consolidated metadata")
        with xr.open_dataset(
            path, engine=_engine(path), decode_cf=False, cache=False, create_default_indexes=False
        ) as data:
            yield data


def _engine(path: Path) -> str:
    if path.is_dir():
        return "zarr"
    with path.open("rb") as file:
        # netCDF4 reads the missing end of a truncated classic file as zeros: as no rain.
        return "scipy" if file.read(4) in (b"CDF\x01", b"CDF\x02") else "netcdf4"


def _read(path: Path, layout: Layout, index: int) -> xr.Variable:
    with open_raw(path) as data:
        return layout.frame(data.variables[layout.variable], index).compute()
