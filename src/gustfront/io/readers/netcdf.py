"""CF datasets in NetCDF files and Zarr stores, and products that depart from CF."""

from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

import xarray as xr

from gustfront.core.cf.forecasts import split_runs
from gustfront.core.cf.layout import polar_scan
from gustfront.core.cf.variables import holds_quantity
from gustfront.core.errors import NotObservations
from gustfront.core.forecasts import is_pysteps
from gustfront.core.frames import Frame, ReadOptions
from gustfront.io.netcdf_files import group_names
from gustfront.io.readers.netcdf_headers import open_header
from gustfront.io.readers.netcdf_values import FileValues
from gustfront.io.readers.products import Fetch, fetch_held, pinned
from gustfront.io.readers.registry import NETCDF_PRODUCTS


def scan(path: Path, options: ReadOptions) -> list[Frame]:
    with open_header(path) as data:
        if {"sweep_start_ray_index", "sweep_group_name"} & data.variables.keys():  # CfRadial
            raise polar_scan()
        if is_nowcast(data):
            raise NotObservations("is a forecast, not observations")
        # A store holds no file open, so its frames can share one dataset.
        if path.is_dir():
            return scan_held(data, options)
        if not holds_quantity(data, options.variable) and (found := _scan_groups(path, options)):
            return found
        return _scan_dataset(data, options, FileValues(path, "", data))


def is_nowcast(data: xr.Dataset) -> bool:
    """Whether it is one of our forecast files, or one of pysteps'."""
    return "gustfront_forecast" in data.attrs or is_pysteps(data)


def scan_held(data: xr.Dataset, options: ReadOptions) -> list[Frame]:
    """The frames of a dataset that stays open."""
    return _scan_dataset(data, options, partial(fetch_held, data))


def _scan_groups(path: Path, options: ReadOptions) -> list[Frame] | None:
    """Those of the first group that holds a quantity. `variable` may name it, as Grid/rain."""
    named, _, variable = (options.variable or "").rpartition("/")
    options = replace(options, variable=variable or None)
    for group in (name for name in group_names(path) if name.endswith(named)):
        with open_header(path, group) as own:
            if holds_quantity(own, options.variable):
                return _scan_dataset(
                    _with_parents(path, group, own), options, FileValues(path, group, own)
                )
    return None


def _with_parents(path: Path, group: str, data: xr.Dataset) -> xr.Dataset:
    """A group inherits the coordinates and attributes of those above it."""
    for parent in PurePosixPath(group).parents:
        with open_header(path, str(parent)) as above:
            inherited = {
                name: variable.compute()
                for name, variable in above.variables.items()
                if name not in data.variables
                and variable.ndim < 2
                and variable.sizes.items() <= data.sizes.items()
            }
            data = data.assign_coords(inherited).assign_attrs(above.attrs | data.attrs)
    return data


def _scan_dataset(data: xr.Dataset, options: ReadOptions, fetch: Fetch) -> list[Frame]:
    frames: list[Frame] = []
    for pins, run in split_runs(data):
        own = partial(pinned, fetch, pins) if pins else fetch
        for product in NETCDF_PRODUCTS:
            if (found := product.load().scan_dataset(run, options, own)) is not None:
                frames += [f.using(*product.uses.split()) for f in found] if product.uses else found
                break
    return frames
