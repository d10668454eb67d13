"""Forecasts on disk, as CF NetCDF or Zarr."""

import math
import warnings
from collections.abc import Iterable
from pathlib import Path

import xarray as xr

from gustfront.core.arrays import Field, Index
from gustfront.core.errors import GustfrontError
from gustfront.core.forecasts import FORMAT_VERSION, ForecastStream, is_forecast
from gustfront.core.frames import ReadOptions
from gustfront.core.progress import progress_bar
from gustfront.core.tiles import Deflated, Region
from gustfront.io.atomic import PathLike, atomic_output, refuse_to_overwrite
from gustfront.io.file_errors import name_file_in_errors
from gustfront.io.netcdf_files import NETCDF_LOCK, open_raw
from gustfront.io.paths import is_zarr
from gustfront.io.readers import scan
from gustfront.io.writers import netcdf_writer, zarr_writer

_WRITERS = {".nc": netcdf_writer, ".nc4": netcdf_writer, ".zarr": zarr_writer}


def check_forecast_output(path: Path, inputs: Iterable[PathLike]) -> None:
    """Refuse a bad output before any work. An earlier forecast may be replaced; data may not."""
    refuse_to_overwrite(path, inputs)
    if path.suffix.lower() not in _WRITERS:
        raise GustfrontError(f"{path}: a forecast's name ends in .nc or .zarr")
    if not path.exists() or holds_forecast(path):
        return
    if (path.is_dir() and any(path.iterdir())) or _holds_observations(path):
        raise GustfrontError(f"{path} exists and is not a forecast, so it is not overwritten")


def _holds_observations(path: Path) -> bool:
    try:
        return path.is_file() and scan(path, ReadOptions()) is not None
    except GustfrontError as error:
        return error.__cause__ is None  # data that needs options, rather than a damaged file


def holds_forecast(path: Path) -> bool:
    if path.is_dir() and not is_zarr(path):
        return False
    try:
        with name_file_in_errors(path), open_raw(path) as data:
            return is_forecast(data)
    except GustfrontError:
        return False


def write_forecast(stream: ForecastStream, path: Path) -> None:
    """Each lead, or each tile of it, goes to disk as it is computed."""
    outline, stream = stream.outline()
    main, done = stream.quantity.name, 0
    with (
        atomic_output(path) as scratch,
        _WRITERS[path.suffix.lower()](scratch, outline) as write,
        progress_bar("Forecasting", outline.variables[main].size) as show,
    ):

        def counted(name: str, index: Index, plane: Field | Deflated, region: Region) -> None:
            nonlocal done
            write(name, index, plane, region)
            if name == main:
                done += math.prod(plane.shape)
                show(done)

        stream.fill(counted)


def open_forecast(path: PathLike) -> xr.Dataset:
    """A forecast file or store, lazily."""
    path = Path(path).expanduser()
    with name_file_in_errors(path), NETCDF_LOCK, warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*consolidated metadata")
        engine = "zarr" if path.is_dir() else "netcdf4"
        data = xr.open_dataset(path, engine=engine, decode_timedelta=True, cache=False)
        data.close()  # it reopens on demand; until then the file can be replaced
        if not is_forecast(data):
            raise GustfrontError("is not a forecast: it has no lead_time")
        if data.attrs.get("gustfront_forecast", 0) > FORMAT_VERSION:
            raise GustfrontError("was written by a newer gustfront", "upgrade to read it")
    return data
