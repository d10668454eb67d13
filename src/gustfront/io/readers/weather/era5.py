"""Weather in NetCDF under ERA5's names: the old and the new layout, single and model levels."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import xarray as xr

from gustfront.core.arrays import Field
from gustfront.core.cf.frames import frames_of_variable, report_left_out
from gustfront.core.cf.layout import Layout, read_layout
from gustfront.core.cf.packing import unpack
from gustfront.core.cf.times import read_times
from gustfront.core.cf.variables import GRID_RELATIVE, is_field
from gustfront.core.errors import GustfrontError, NotObservations
from gustfront.core.frames import Frame, ReadOptions
from gustfront.core.quantities import find_quantity, normalise_unit
from gustfront.core.weather import WEATHER, weather_factor, weather_values
from gustfront.io.readers import cf
from gustfront.io.readers.products import Fetch
from gustfront.io.readers.weather.levels import ON_LEVELS, level_frames

_LEVELS = ("model_level", "hybrid", "level")
_RELEASES = "expver"
"""Old files that span the final and the preliminary release hold each time in one of the two."""


def scan_dataset(data: xr.Dataset, options: ReadOptions, fetch: Fetch) -> list[Frame] | None:
    """The weather, after the rain or gusts that the file may hold too."""
    is_ecmwf = _is_from_ecmwf(data)
    if _RELEASES in data.dims:
        data, fetch = data.isel({_RELEASES: 0}), partial(_merge_releases, fetch)
    if cf.aerosol_variables(data):  # an aerosol model's own AOD, as from CAMS
        found = cf.scan_dataset(data, options, fetch) if is_ecmwf else None
        return found and [replace(frame, modelled=True) for frame in found]
    weather = _weather_frames(data, fetch)
    if not (weather or is_ecmwf):
        return None
    # Such files hold whatever was requested, and options may be meant for the AOD beside them.
    asked = find_quantity(options.quantity or "")
    for_others = (not asked or asked.companions == "weather") and options.variable not in data
    try:
        own = replace(options, variable=None, quantity=None) if for_others else options
        found = cf.scan_dataset(data, own, fetch)
    except GustfrontError as error:
        if not for_others:
            raise
        if not weather:
            held = ", ".join(str(name) for name in data.data_vars if data[name].ndim > 1)
            raise NotObservations(
                f"has no weather that gustfront uses, only {held} ({error.cause})"
            ) from None
        found = []
    _report_unused(data, found + weather)
    return [replace(frame, modelled=frame.issued is None) for frame in found] + weather


def _report_unused(data: xr.Dataset, frames: list[Frame]) -> None:
    read = {frame.quantity.name for frame in frames}
    names = (str(name) for name, array in data.items() if is_field(data, array))
    known = (*WEATHER, *ON_LEVELS)
    if unused := [
        n for n in names if n not in known and getattr(find_quantity(n), "name", 0) not in read
    ]:
        report_left_out(", ".join(unused), "gustfront")


def _is_from_ecmwf(data: xr.Dataset) -> bool:
    converted = "GRIB_centre" in data.attrs or "grib_to_netcdf" in str(data.attrs.get("history"))
    return converted or _RELEASES in data.dims


def _merge_releases(fetch: Fetch, wanted: Mapping[str, Mapping[Any, Any]]) -> list[xr.Variable]:
    merged = []
    for values in map(unpack, fetch(wanted)):
        count = values.sizes.get(_RELEASES, 1)
        releases = (values.isel({_RELEASES: i}, missing_dims="ignore") for i in range(count))
        merged.append(reduce(xr.Variable.fillna, releases))
    return merged


def _weather_frames(data: xr.Dataset, fetch: Fetch) -> list[Frame]:
    """Those of the weather variables, if it has any."""
    found = []
    for name in (name for name in WEATHER if name in data.data_vars and data[name].ndim >= 2):
        attributes, field = data.variables[name].attrs, WEATHER[name]
        factor = weather_factor(name, attributes.get("units"))
        along_grid = attributes.get("standard_name") in ("x_wind", "y_wind")
        along_grid = along_grid or attributes.get("GRIB_uvRelativeToGrid") == 1
        read, decode = (
            partial(cf.read_frame, fetch, {}),
            partial(weather_values, name, factor=factor),
        )
        for frame in frames_of_variable(
            data, name, field, ReadOptions(unit=field.unit), read, decode
        ):
            if frame.time is None:
                raise GustfrontError(f"its weather variable {name} states no time")
            marks = frame.marks.union(
                [GRID_RELATIVE] * bool(along_grid and frame.grid.is_projected)
            )
            found.append(replace(frame, marks=marks, modelled=False, used_options=frozenset()))
    level = next((dim for dim in _LEVELS if dim in data.dims and _counts_levels(data[dim])), None)
    names = [name for name in ON_LEVELS if name in data.data_vars and level in data[name].dims]
    if names:
        layout, times = _axes(data.isel({level: 0}), names[0])
        for index, time in enumerate(times):
            columns = {
                name: {
                    int(number): partial(
                        _read, fetch, name, layout, {layout.along: index, level: k}
                    )
                    for k, number in enumerate(data[level].values)
                }
                for name in names
            }
            found += level_frames(time, layout.grid, columns)
    return found


def _counts_levels(axis: xr.DataArray) -> bool:
    return normalise_unit(str(axis.attrs.get("units", "1"))) in ("1", "", "level")


def _axes(data: xr.Dataset, name: str) -> tuple[Layout, list[np.datetime64]]:
    times = read_times(data, name)[0]
    if times is None:
        raise GustfrontError(f"its weather variable {name} states no time")
    return read_layout(data, name), list(times)


def _read(fetch: Fetch, name: str, layout: Layout, place: dict[Hashable, int]) -> Field:
    return layout.orient(layout.frame(unpack(fetch({name: place})[0]), 0)).astype(np.float32)
